"""Whose fault a minimal finding is: which modes, which node, and which pass."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.printer import statement
from fuzzer.graph.types import Array
from fuzzer.targets.listing import generated_code
from fuzzer.targets.runner import OutOfTime
from mutators.editing import with_plain_names
from oracles.envelope.span import UNDEFINED, Span
from oracles.examiner import Examiner, Result
from oracles.nearest import nearest_passing
from oracles.verdicts import FAILED_TO_RUN

_MOST_NODES = 24
_HARMLESS = ("ok", "undefined")


@dataclass
class Blame:
    """docs/corpus.md describes each field. What there was no time for stays empty."""

    switch: str = ""
    switches_tried: list[str] = field(default_factory=list)
    first_node: str = ""
    survives_exposure: bool | None = None
    nodes: list[dict[str, Any]] = field(default_factory=list)
    under_other_names: str = ""
    on_cpu: str = ""
    other_frameworks: dict[str, str] = field(default_factory=dict)
    nearest_passing: str = ""
    kernel: str = ""


def blame(examiner: Examiner, result: Result, others: Iterable[Examiner] = ()) -> Blame:
    """`others` is gone through only if the baseline is wrong too, so it may start frameworks on demand."""
    found = Blame()
    with suppress(OutOfTime):
        if result.judgement.verdict != "hang":  # where each trial would take the whole time limit
            _find_switch(examiner, result, found)
            found.nearest_passing = nearest_passing(examiner, result)
            found.kernel = generated_code(examiner.session, result.subject.graph, result.mode)
        if result.judgement.verdict not in (*FAILED_TO_RUN, "name-dependent"):
            _find_node(examiner, result, found)
        found.under_other_names = _under_other_names(examiner, result)
        if (on_cpu := examiner.session.on_cpu) and "cpu" in result.mode.devices:
            on_cpu.deadline = examiner.session.deadline
            found.on_cpu = Examiner(on_cpu).examine(result.subject.graph, result.mode).judgement.verdict
        for other in others if result.subject.judgement.is_finding else ():
            with suppress(InputError):  # another framework that does not start is no reason to lose this finding
                verdict = other.subject(result.subject.graph).judgement.verdict
                found.other_frameworks[other.session.target.label] = verdict
    return found


def _under_other_names(examiner: Examiner, result: Result) -> str:
    """Other names may fail too by chance. A graph that has kept odd names through shrinking gets a second trial."""
    verdict = (result.renamed or examiner.renamed([result.subject], result.mode)[0]).judgement.verdict
    plain = with_plain_names(result.subject.graph)
    if verdict == result.judgement.verdict and plain.digest != result.subject.graph.digest:
        return examiner.examine(plain, result.mode).judgement.verdict
    return verdict


def _find_switch(examiner: Examiner, result: Result, found: Blame) -> None:
    for switch in () if result.subject.judgement.is_finding else result.mode.switches:
        verdict = examiner.alone(result.subject, switch, rename=result.renamed is not None).judgement.verdict
        found.switches_tried.append(switch.name)
        if verdict in _HARMLESS or (verdict == "drift" and result.judgement.is_finding):
            found.switch = switch.name
            return


def _find_node(examiner: Examiner, result: Result, found: Blame) -> None:
    """Exposing a value keeps it from being fused away, which may cure the failure. Then only outputs can be blamed."""
    graph = result.subject.graph
    hidden = [node.name for node in graph.ops if not node.is_write and node.name not in graph.outputs]
    if len(hidden) > _MOST_NODES:
        return
    exposed = result
    if hidden:
        exposed = examiner.examine(Graph(graph.nodes, (*graph.outputs, *hidden), graph.further_calls), result.mode)
    found.survives_exposure = exposed.judgement.is_reported and exposed.outcome.status == "ran"
    shown = exposed if found.survives_exposure else result
    found.nodes = _node_rows(shown)
    is_drift = result.judgement.verdict == "drift"
    wrong = (row for row in found.nodes if not row["inside"] or (is_drift and row["differs"]))
    found.first_node = next((row["statement"] for row in wrong), "")


def _node_rows(result: Result) -> list[dict[str, Any]]:
    """For each op whose value came back, in program order. A write is seen in the input that it changes."""
    reference, graph, place = result.subject.reference, result.subject.graph, result.judgement.place
    assert place is not None
    spans, actual = reference.rewritten(place.call).spans, result.outcome.calls[place.call]
    baseline = result.subject.outcome.calls[place.call] if result.subject.outcome.calls else actual
    rows = []
    for node in graph.ops:
        at = _position(graph, node)
        if at is not None and (span := spans[at]) is not None:
            differs = baseline[at].tobytes() != actual[at].tobytes()
            rows.append({"statement": statement(node), **_error_against_bound(span, actual[at]), "differs": differs})
    return rows


def _position(graph: Graph, node: Node) -> int | None:
    memory = Memory(graph.nodes)
    owner = memory.owner[node.reads[0]] if node.is_write else node.name
    if not node.is_write and memory.is_written(owner):
        return None  # what came back shows a later write, and not this op
    return graph.observed.index(owner) if owner in graph.observed else None


def _error_against_bound(span: Span, actual: Array) -> dict[str, Any]:
    """At the element that is furthest out: its distance from the middle of its interval, and the half-width."""
    if actual.shape != span.shape or actual.dtype.name != span.dtype:
        return {"error": None, "bound": None, "inside": False}
    inside = span.admits(actual)
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.float64) - (span.lo / 2 + span.hi / 2))
        bound = span.hi / 2 - span.lo / 2
        share = np.where((span.flags & UNDEFINED) != 0, -1, np.nan_to_num(error / bound, nan=0, posinf=1e300))
    if not share.size:
        return {"error": 0.0, "bound": 0.0, "inside": True}
    at = np.unravel_index(np.argmax(np.where(inside, np.minimum(share, 1), 2 + share)), share.shape)
    numbers = {"error": float(error[at]), "bound": float(bound[at])}
    return {
        **{name: value if np.isfinite(value) else None for name, value in numbers.items()},
        "inside": bool(inside.all()),
    }
