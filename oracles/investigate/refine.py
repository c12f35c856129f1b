"""Steps that follow shrinking, and make a minimal failure easier to understand and to group."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from fuzzer.graph.graph import Graph
from fuzzer.targets.run.runner import OutOfTime
from mutators.shrink.details import scaled, stand_ins, without_infinities
from mutators.shrink.structure import last_ops, prefixes
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import ConfirmedFailure, confirm
from oracles.investigate.trials import failing_runs

_SPREADING = ("wrong-shape", "wrong-dtype", "clobbered-input")
# These steps take a compile or more for each op, so a longer graph goes without them.
_MOST_OPS = 6


def root_cause(examiner: Examiner, failure: ConfirmedFailure) -> ConfirmedFailure | None:
    """A graver fault that this one only follows from, if there is one.

    A value of the wrong type, or an overwritten input, makes later ops fail in many ways. A wrong value makes a wrong
    gradient. And an op that fails on an infinity often fails on a large number too.
    """
    verdict = failure.result.judgement.verdict
    if (
        verdict in ("wrong-shape", "clobbered-input", "hang", "name-dependent", "missing-error")
        or len(failure.graph.ops) > _MOST_OPS
        or failure.graph.objects  # whose earliest wrong value is the one that was reported
    ):
        return None
    trials: list[tuple[Graph, Sequence[str]]] = [(graph, _SPREADING) for graph in list(prefixes(failure.graph))[:-1]]
    if any(node.is_write for node in failure.graph.ops):  # which can hide that an input is overwritten
        trials += [(graph, _SPREADING) for graph in last_ops(failure.graph, 1)]
    if verdict == "wrong-gradient":
        trials = [(graph, (*_SPREADING, "wrong-value")) for graph, _ in trials]
    # A native call's baseline may itself overflow on the largest number, so nothing is known of what is right there.
    is_portable = failure.graph.is_portable
    if (
        verdict == "nonfinite"
        and is_portable
        and (finite := without_infinities(failure.graph)).digest != failure.graph.digest
    ):
        trials.append((finite, ("wrong-value",)))
    for graph, verdicts in trials:
        result = examiner.examine(graph, failure.result.mode)
        if result.judgement.verdict in verdicts:
            return confirm(examiner, result)
    return None


def amplify_error(examiner: Examiner, failure: ConfirmedFailure) -> ConfirmedFailure:
    """The same graph on smaller or larger values, if a slight error is far plainer there. Nobody argues with 100%."""
    if not failure.graph.is_portable:  # a native call's operands may have to stay as they are
        return failure
    if failure.result.judgement.verdict != "wrong-value" or not 0 < (error := _relative_error(failure.result)) < 0.01:
        return failure
    results = failing_runs(
        examiner, [scaled(failure.graph, 10.0**power) for power in (-2, -4, -6, 2, 4)], failure.result
    )
    plainest = max(results, key=_relative_error, default=failure.result)
    if _relative_error(plainest) > 10 * error and (plainer := confirm(examiner, plainest)):
        return replace(plainer, is_minimal=failure.is_minimal)
    return failure


def _relative_error(result: JudgedRun) -> float:
    place = result.judgement.place
    assert place is not None
    permitted = result.permitted
    assert permitted is not None
    lo, hi = float(permitted.lo[place.index]), float(permitted.hi[place.index])
    actual = float(result.outcome.calls[place.call][place.position][place.index])
    return max(lo - actual, actual - hi) / max(abs(lo), abs(hi), sys.float_info.min) if permitted.is_float else 1


def run_other_modes(examiner: Examiner, failure: ConfirmedFailure, *, in_variants: bool) -> None:
    """Fills in what the other modes make of the graph, as far as time allows.

    A variant of a mode costs a compile and often a new process, and seldom gives another verdict than that mode.
    """
    modes = [
        mode
        for mode in examiner.session.target.modes
        if mode.name in failure.verdicts or not (mode.scheduling.is_extra or (mode.is_variant and not in_variants))
    ]
    with suppress(OutOfTime):
        for mode in modes:
            if mode.name not in failure.verdicts:
                result = examiner.run_mode(failure.result.baseline_run, mode)
                failure.verdicts[mode.name] = result.judgement.verdict
    failure.verdicts = {mode.name: failure.verdicts[mode.name] for mode in modes if mode.name in failure.verdicts}


def incidental_ops(examiner: Examiner, failure: ConfirmedFailure) -> list[str]:
    """The ops that can be swapped for most others of their family without curing the failure."""
    if len(failure.graph.ops) > _MOST_OPS or failure.result.judgement.signature or not failure.is_minimal:
        return []
    variants = {node.name: stand_ins(failure.graph, node) for node in failure.graph.ops}
    results = failing_runs(examiner, [graph for graphs in variants.values() for graph in graphs], failure.result)
    failing = [result.baseline_run.graph for result in results]
    return [name for name, graphs in variants.items() if 2 * sum(graph in failing for graph in graphs) > len(graphs)]
