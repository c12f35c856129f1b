"""Whose fault a minimal finding is: which modes, which node, and which pass."""

from contextlib import suppress
from typing import Any

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.text.printer import statement
from fuzzer.graph.types import Array
from fuzzer.targets.run.generated_code import generated_code
from fuzzer.targets.run.runner import OutOfTime
from oracles.envelope.interval import UNDEFINED, Interval
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import OnBase, base_of, on_base
from oracles.investigate.nearest import nearest_passing
from oracles.investigate.parts import find_parts
from oracles.investigate.records import Blame
from oracles.investigate.staleness import find_staleness
from oracles.investigate.switches import find_switch
from oracles.investigate.witnesses import witnesses
from oracles.judge import permitted_at
from oracles.names import renamed, suited_to
from oracles.verdicts import FAILED_TO_RUN, MISSING_ERROR, Place

_MOST_NODES = 24


def blame(examiner: Examiner, result: JudgedRun) -> Blame:
    """Pass a screening examiner if the failure survives short cuts. Most trials then need no C++ compile."""
    found, stock = Blame(), examiner.screening(False)
    if result.judgement.verdict == MISSING_ERROR and not base_of(examiner):
        return found  # no pass is at fault for a check that was never written, and there is no wrong value to trace
    with suppress(OutOfTime):
        if (base := base_of(examiner)) and on_base(stock, result) is OnBase.PASSES:
            found.passes_on = base.session.target.label
        if result.judgement.verdict != "hang":  # where each trial would take the whole time limit
            find_switch(examiner, result, found)
            find_parts(examiner, result, found)
            found.nearest_passing = nearest_passing(examiner, result)
            found.kernel = generated_code(stock.session, result.baseline_run.graph, result.mode)
        if result.baseline_run.graph.objects:
            find_staleness(examiner, result, found)
        elif result.judgement.verdict not in (*FAILED_TO_RUN, "name-dependent", MISSING_ERROR):
            _find_node(examiner, result, found)
        found.under_other_names = _under_other_names(examiner, result)
        if twin := examiner.session.cpu_twin(result.mode):
            on_cpu = suited_to(Examiner(twin), result).examine(result.baseline_run.graph, result.mode)
            found.on_cpu = on_cpu.judgement.verdict
        is_portable = result.baseline_run.graph.is_portable
        for other in witnesses(examiner) if result.baseline_run.judgement.is_finding and is_portable else ():
            with suppress(InputError):  # another framework that does not start is no reason to lose this finding
                verdict = other.run_baseline(result.baseline_run.graph).judgement.verdict
                found.other_frameworks[other.session.target.label] = verdict
    return found


def _under_other_names(examiner: Examiner, result: JudgedRun) -> str:
    """Other names may fail too by chance. A graph that has kept odd names through shrinking gets a second trial."""
    verdict = (result.renamed or renamed(examiner, [result.baseline_run], result.mode)[0]).judgement.verdict
    plain = with_plain_names(result.baseline_run.graph)
    if verdict == result.judgement.verdict and plain.digest != result.baseline_run.graph.digest:
        return examiner.examine(plain, result.mode).judgement.verdict
    return verdict


def _find_node(examiner: Examiner, result: JudgedRun, found: Blame) -> None:
    """Exposing a value keeps it from being fused away, which may cure the failure. Then only outputs can be blamed."""
    graph = result.baseline_run.graph
    hidden = [
        name
        for node in graph.ops
        if not (node.is_write or node.within)
        for name in node.names
        if name not in graph.outputs
    ]
    if len(hidden) > _MOST_NODES:
        return
    exposed = result
    if hidden:
        exposed = examiner.examine(Graph(graph.nodes, (*graph.outputs, *hidden), graph.steps), result.mode)
    if exposed.outcome.status != "ran":
        found.nodes = _node_rows(result)
        return
    found.survives_exposure = exposed.judgement.is_reported
    shown = exposed if found.survives_exposure else result
    found.nodes = _node_rows(shown)
    is_drift = result.judgement.verdict == "drift"
    wrong = (row for row in found.nodes if not row["inside"] or (is_drift and row["differs"]))
    found.first_node = next((row["statement"] for row in wrong), "")


def _node_rows(result: JudgedRun) -> list[dict[str, Any]]:
    """For each op whose value came back, in program order. A write is seen in the input that it changes."""
    reference, graph, place = result.reference, result.baseline_run.graph, result.judgement.place
    assert place is not None
    actual, is_statistical = result.outcome.calls[place.call], result.judgement.is_statistical
    baseline = result.baseline_run.outcome.calls[place.call] if result.baseline_run.outcome.calls else actual
    rows = []
    for node, part in [(whole, part) for whole in graph.ops for part in whole.parts]:
        at = _position(graph, part)
        if at is None:
            continue
        if interval := permitted_at(reference, Place(place.call, at), is_statistical=is_statistical):
            differs = baseline[at].tobytes() != actual[at].tobytes()
            rows.append(
                {"statement": statement(node), **_error_against_bound(interval, actual[at]), "differs": differs}
            )
    return rows


def _position(graph: Graph, node: Node) -> int | None:
    memory = Memory(graph.nodes)
    owner = memory.owner[node.reads[0]] if node.is_write else node.name
    if not node.is_write and memory.is_written(owner):
        return None  # what came back shows a later write, and not this op
    return graph.observed.index(owner) if owner in graph.observed else None


def _error_against_bound(interval: Interval, actual: Array) -> dict[str, Any]:
    """At the element that is furthest out: its distance from the middle of its interval, and the half-width."""
    if actual.shape != interval.shape or actual.dtype.name != interval.dtype:
        return {"error": None, "bound": None, "inside": False}
    inside = interval.admits(actual)
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.float64) - (interval.lo / 2 + interval.hi / 2))
        bound = interval.hi / 2 - interval.lo / 2
        share = np.where((interval.flags & UNDEFINED) != 0, -1, np.nan_to_num(error / bound, nan=0, posinf=1e300))
    if not share.size:
        return {"error": 0.0, "bound": 0.0, "inside": True}
    at = np.unravel_index(np.argmax(np.where(inside, np.minimum(share, 1), 2 + share)), share.shape)
    numbers = {"error": float(error[at]), "bound": float(bound[at])}
    return {
        **{name: value if np.isfinite(value) else None for name, value in numbers.items()},
        "inside": bool(inside.all()),
    }
