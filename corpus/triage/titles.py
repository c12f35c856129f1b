"""A finding's title: its symptom, in the framework's own names."""

import re
import textwrap
from string import Template

from corpus.store.finding import Finding
from fuzzer.graph.graph import Node
from fuzzer.graph.objects.dialect import Use, kind_of, uses_in
from fuzzer.graph.ops import OPS
from fuzzer.targets.frameworks import frameworks
from fuzzer.targets.run.signature import telling_line
from oracles.investigate.records import LOST_WRITE, MISREAD, UNSEEN_CHANGE

SYMPTOMS = {
    "wrong-value": "Wrong values",
    "wrong-gradient": "Wrong gradient",
    "wrong-shape": "Wrong shape",
    "wrong-dtype": "Wrong dtype",
    "clobbered-input": "Overwritten input",
    "nonfinite": "Wrong NaN or infinity",
    "nondeterministic": "Results that vary",
    "name-dependent": "Results that depend on names",
    "missing-error": "Missing error",
    "error": "Error",
    "crash": "Crash",
    "hang": "Hang",
    "drift": "Drift",
}
_STALENESS = {UNSEEN_CHANGE: "Unseen change to", LOST_WRITE: "Lost write to", MISREAD: "Wrong read of"}
_MOST_OPS = 4
_ERROR_CHARACTERS = 110
_SOURCE_FOLDER = r"(?<![\w/])/(?:[\w.-]+/)+(?:[a-z0-9]{40,}\.)?"  # and the digest that names a generated file
# What these are written with says less than these words do.
PLAIN_WORDS = {
    "returned": "the caller's use of a result",
    "getitem": "indexing",
    "setitem": "assignment",
    "argument": "a view as input",
    "grad": "its gradient",
}


def title_of(finding: Finding) -> str:
    what = _of_objects(finding) if finding.parsed.objects else _of_tensors(finding)
    title = f"[{finding.mode}] {what}{_blamed(finding)}"
    if not finding.signature:
        return f"{title}: {difference}" if (difference := difference_of(finding)) else title
    error = re.sub(_SOURCE_FOLDER, "", telling_line(finding.detail, finding.log)).rstrip(": ")
    return f"{title}: {textwrap.shorten(error, _ERROR_CHARACTERS, placeholder=' ...')}"


def _of_tensors(finding: Finding) -> str:
    graph = finding.parsed
    first = graph.ops[0] if graph.ops else graph.nodes[0]
    dtype = f"empty {first.dtype}" if graph.has_empty_value else first.dtype
    return f"{SYMPTOMS.get(finding.verdict, finding.verdict)} from {_op_names(finding)} on {dtype}"


def _of_objects(finding: Finding) -> str:
    """Names the fault and the objects, and quotes the function's statements and then the caller's."""
    graph, fault = finding.parsed, f"{SYMPTOMS.get(finding.verdict, finding.verdict)} from"
    kinds = dict.fromkeys(kind_of(graph.by_name[name]).about for name in graph.objects)
    title = f"{_STALENESS.get(finding.blame.staleness, fault)} {' and '.join(kinds)}"
    uses = uses_in(graph)
    if not 0 < len(uses) <= _MOST_OPS:
        return title
    inside = [_quoted(node, use) for node, use in uses if not use.is_callers]
    between = [_quoted(node, use) for node, use in uses if use.is_callers]
    changes = f" after the caller's {' and '.join(between)}" if between else ""
    return f"{title}, in {' and '.join(inside) or 'a call'}{changes}"


def _quoted(node: Node, use: Use) -> str:
    number = next(iter(node.operation.args), 0)
    return f"`{Template(use.action.text).substitute(o=use.kind.variable, x='x', v=number)}`"


def _blamed(finding: Finding) -> str:
    """Names the narrowest thing without which the failure vanishes."""
    blame = finding.blame
    if len(blame.parts) == 1:
        # An op without its lowering is not vectorized or fused either, so a switch for those says more.
        is_side_effect = blame.parts[0].startswith("lowering") and "lowering" not in blame.switch_id
        if not is_side_effect:
            return f", in the {blame.parts[0]}"
    # The brackets of a label hold the names of its options.
    return f", in {blame.switch.partition(' (')[0]}" if blame.switch else ""


def difference_of(finding: Finding) -> str:
    """Says what came in place of what, if a few words can."""
    if not (finding.actual and finding.expected):
        return ""
    actual, expected = finding.actual[0], finding.expected[0]
    if finding.verdict == "wrong-shape":
        return f"{tuple(actual['shape'])} instead of {tuple(expected['shape'])}"
    if finding.verdict == "wrong-dtype" and finding.position is not None:
        graph = finding.parsed
        return f"{actual['dtype']} instead of {graph.type_of(graph.observed[finding.position]).dtype}"
    return ""


def op_names(finding: Finding) -> list[str]:
    return list(dict.fromkeys(_name_of(node, finding) for node in finding.parsed.ops if not node.is_parameter))


def _op_names(finding: Finding) -> str:
    ops = [node for node in finding.parsed.ops if not (node.is_gradient and finding.verdict == "wrong-gradient")]
    names = list(dict.fromkeys(_described(node, finding) for node in ops if not node.is_parameter))
    more = f" and {len(names) - _MOST_OPS} more" if len(names) > _MOST_OPS else ""
    return (", ".join(names[:_MOST_OPS]) or "no op") + more


def _described(node: Node, finding: Finding) -> str:
    in_place = ["in-place"] if node.is_write and node.op != "setitem" and node.op in OPS else []
    return " ".join([*in_place, *node.dialect.variants(node), _name_of(node, finding)])


def _name_of(node: Node, finding: Finding) -> str:
    return name_in(finding.framework, node.op, finding.mode)


def name_in(framework_name: str, op: str, mode_name: str = "") -> str:
    """What a title calls an op. Any word that is no portable op stays as it is."""
    if op in PLAIN_WORDS or op not in OPS or (framework := frameworks().get(framework_name)) is None:
        return PLAIN_WORDS.get(op, op)
    mode = framework.mode_named(mode_name) or framework.baseline
    name = (mode.api or framework).name_of(op) or ""
    return name if name.replace(".", "").isidentifier() else op
