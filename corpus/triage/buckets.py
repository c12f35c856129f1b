"""One bucket for each bug. Its key leaves out modes and most of the dtype, since one cause shows in several of each."""

import hashlib
import tomllib
from dataclasses import replace
from functools import cache
from importlib.resources import files

from corpus.store.finding import Finding
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.patterns import bug_group_of
from fuzzer.graph.types import FLOATS
from fuzzer.targets.custom import CUSTOM_SWITCH
from oracles.verdicts import NOT_WRONG

_TITLE_OPS = 5
_TITLE_ERROR_CHARACTERS = 100


def with_bucket(finding: Finding) -> Finding:
    """With its bucket and title. They follow from stored fields alone, so an old corpus can be regrouped."""
    bucket, in_format_1 = _bucket_id(finding, finding.signature), _bucket_id(finding, finding.format_1_signature)
    return replace(
        finding, bucket=bucket, title=_title(finding), format_1_bucket="" if in_format_1 == bucket else in_format_1
    )


def _bucket_id(finding: Finding, signature: str) -> str:
    # Whether such a bug shows under a graph's own names or under the others is chance.
    verdict = "name-dependent" if finding.blame.under_other_names in NOT_WRONG else finding.verdict
    # One check fails in the same words whichever op or mode leads to it.
    cause = [signature] if signature else [_stage(finding), *sorted(_essence(finding))]
    return "b" + hashlib.sha256("\n".join([finding.framework, verdict, *cause]).encode()).hexdigest()[:8]


def _stage(finding: Finding) -> str:
    if finding.in_baseline:
        return "baseline"
    if switch_id := finding.blame.switch_id:
        return switch_key(finding.framework, switch_id)
    # A row of format 1 has no id, and its label is the key.
    return finding.blame.switch or "optimised"


def switch_key(framework: str, switch_id: str) -> str:
    """What a bucket id hashes for a switch. It follows from the id alone, so a label can be reworded."""
    if switch_id.startswith(CUSTOM_SWITCH):
        return f"the settings of {switch_id.removeprefix(CUSTOM_SWITCH)}"
    return _format_1_keys().get(framework, {}).get(switch_id, switch_id)


@cache
def _format_1_keys() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("format_1_switches.toml").read_text(encoding="utf-8"))


def _essence(finding: Finding) -> set[str]:
    """What the shrinker could not take away."""
    graph = finding.parsed
    essential = [node for node in graph.ops if node.name not in finding.incidental and not node.is_gradient]
    if finding.verdict == "wrong-dtype":  # the ops of a family share their rule for the result's type
        return {bug_group_of(node) if node.native else node.record.family for node in essential or graph.ops}
    names = {bug_group_of(node) for node in essential} or {node.record.family for node in graph.ops}
    has_floats = any(node.type.dtype in FLOATS for node in graph.nodes)
    circumstances = {"empty": graph.has_empty_value, "no floats": not has_floats}
    return names.union(*map(_variants, essential), (name for name, holds in circumstances.items() if holds))


def _variants(node: Node) -> list[str]:
    """The attributes that send an op down another path. Sizes and axes are left out: many values show one bug."""
    if node.native:
        return [value for name, value in node.native.keywords if isinstance(value, str) and name != "reduction"]
    flags = [name for name, value in node.attrs.items() if value is True and name != "keepdims"]
    entries = [one for value in node.attrs.values() for one in (value if isinstance(value, tuple) else [value])]
    steps = [entry.step for entry in entries if isinstance(entry, slice)] + [node.attrs.get("step")]
    if any(isinstance(step, int) and step < 0 for step in steps):
        flags.append("reversed")
    return flags


def _title(finding: Finding) -> str:
    graph = finding.parsed
    first = graph.ops[0] if graph.ops else graph.nodes[0]
    dtype = f"empty {first.dtype}" if graph.has_empty_value else first.dtype
    title = f"{finding.verdict} in {finding.mode}: {_op_names(graph)} on {dtype}"
    return f"{title}: {finding.signature[:_TITLE_ERROR_CHARACTERS].rstrip()}" if finding.signature else title


def _op_names(graph: Graph) -> str:
    names = list(dict.fromkeys(map(_op_name, graph.ops)))
    more = f" and {len(names) - _TITLE_OPS} more ops" if len(names) > _TITLE_OPS else ""
    return (", ".join(names[:_TITLE_OPS]) or "no op") + more


def _op_name(node: Node) -> str:
    in_place = ["in-place"] if node.is_write and node.op != "setitem" and not node.native else []
    return " ".join([*in_place, *_variants(node), node.op])
