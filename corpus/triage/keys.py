"""One bucket for each bug. Its key leaves out modes and most of the dtype, since one cause shows in several of each."""

import hashlib
import tomllib
from dataclasses import replace
from functools import cache
from importlib.resources import files

from corpus.store.finding import Finding
from corpus.triage.causes import cause_of, likeness_of
from corpus.triage.caveats import caveats_of
from corpus.triage.titles import title_of
from fuzzer.targets.custom import CUSTOM_SWITCH

# A bucket's id must never change, so this list stays as it was released, though `inconclusive` is no pass.
_GONE_UNDER_OTHER_NAMES = ("ok", "inconclusive")
_OF_A_CACHE = "caches."  # the start of the id of a switch that turns one off


def with_bucket(finding: Finding) -> Finding:
    """Adds what groups and describes a finding. It follows from stored fields, so an old corpus can be regrouped."""
    essence = _essence(finding)
    return replace(
        finding,
        bucket=finding.blame.known_bug or bucket_id(finding, finding.signature),
        title=title_of(finding),
        caveats=" ".join(caveats_of(finding)),
        cause=cause_of(finding, essence),
        likeness=likeness_of(finding, essence),
    )


def bucket_id(finding: Finding, signature: str) -> str:
    # Whether such a bug shows under a graph's own names or under the others is chance.
    verdict = "name-dependent" if finding.blame.under_other_names in _GONE_UNDER_OTHER_NAMES else finding.verdict
    # One check fails in the same words whichever op or mode leads to it.
    cause = [signature] if signature else [_stage(finding), *sorted(_essence(finding))]
    cause += finding.blame.ruled_out  # the known bug that has this id is proved to be another
    return "b" + hashlib.sha256("\n".join([finding.framework, verdict, *cause]).encode()).hexdigest()[:8]


def _stage(finding: Finding) -> str:
    if finding.in_baseline:
        return "baseline"
    if switch_id := finding.blame.switch_id:
        return switch_key(finding.framework, switch_id)
    # A row of format 1 has no id, and its label is the key.
    return finding.blame.switch or finding.blame.staleness or "optimised"


def switch_key(framework: str, switch_id: str) -> str:
    """What a bucket id hashes for a switch. It follows from the id alone, so a label can be reworded."""
    if switch_id.startswith(CUSTOM_SWITCH):
        return f"the settings of {switch_id.removeprefix(CUSTOM_SWITCH)}"
    return _released_keys().get(framework, {}).get(switch_id, switch_id)


@cache
def _released_keys() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("switch_keys.toml").read_text(encoding="utf-8"))


def _essence(finding: Finding) -> set[str]:
    """Gives the ops and circumstances that the shrinker could not take away."""
    graph = finding.parsed
    if finding.blame.switch_id.startswith(_OF_A_CACHE):
        # A cache's key or guards miss some difference between two compiles, and nearly any op can show that.
        numbers = {f"Python {node.type.dtype.kind}" for node in graph.inputs if node.type.is_python}
        return numbers | {node.op for node in graph.ops if node.family == "boundary"}
    ops = [node for node in graph.ops if not (node.is_gradient or node.is_parameter)]
    essential = [node for node in ops if node.name not in finding.incidental]
    if finding.verdict == "wrong-dtype":  # the ops of a family share their rule for the result's type
        return {node.dialect.type_group(node) for node in essential or graph.ops}
    names = {node.dialect.bug_group(node) for node in essential} or {node.family for node in graph.ops}
    has_floats = any(node.type.dtype.is_float for node in graph.nodes)
    circumstances = {"empty": graph.has_empty_value, "no floats": not has_floats}
    variants = [node.dialect.variants(node) for node in essential]
    return names.union(*variants, (name for name, holds in circumstances.items() if holds))
