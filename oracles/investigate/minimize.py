"""Runs the shrinker against a framework: decides which candidates still fail, with as few compiles as it can."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.runner import OutOfTime
from mutators.shrink.shrinker import Predicate, shrink
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.against import base_of, is_inherited
from oracles.investigate.confirm import ConfirmedFailure, is_same_failure, rerun_in_fresh_runner, verdicts_of
from oracles.packs import runs_apart

SHRINK_SECONDS = 60
# Candidates for one compile of an expensive mode. More would mostly be made obsolete by the first that fails.
SHRINK_PACK = 10
# Kept back from a deadline, to check the smallest graph alone.
_CHECK_SECONDS = 5


def minimize(examiner: Examiner, failure: ConfirmedFailure, seconds: float = SHRINK_SECONDS) -> ConfirmedFailure:
    """Gives the simplest graph found in that time which fails in the same way, alone and in a fresh runner."""
    steps: list[Graph] = []
    finished = False
    with suppress(OutOfTime):
        timed = with_time_limit(examiner, seconds)
        timed.check_interruption()
        target = _in_cheapest_mode(timed, failure.result)
        trial = _in_screen(timed, target) or target
        steps.extend(shrink(failure.graph, _preferring_proof(timed, trial), _batch(timed, trial)))
        finished = True
    with suppress(OutOfTime):
        for graph in _last_first(steps):
            result = rerun_in_fresh_runner(examiner, graph, target)
            if is_same_failure(result, target):
                is_minimal = finished and graph not in steps[:-1]
                return ConfirmedFailure(result, 1, 1, is_minimal, verdicts_of(result))
    return ConfirmedFailure(failure.result, failure.hits, failure.reruns, finished and not steps, failure.verdicts)


def _in_screen(examiner: Examiner, target: JudgedRun) -> JudgedRun | None:
    """Gives the same failure in a screen of its mode, where trials need no code generation."""
    if not examiner.session.request.screens or base_of(examiner) or target.renamed:
        return None
    screens = (mode for mode in examiner.session.target.modes if mode.screening.screens_for == target.mode.name)
    results = (examiner.run_mode(target.baseline_run, screen) for screen in screens)
    return next((result for result in results if is_same_failure(result, target)), None)


def _batch(examiner: Examiner, target: JudgedRun) -> int:
    """Gives the number of candidates for one compile.

    Only a C++ compiler's start is worth sharing. Unless candidates run apart, one that raises spoils the others.
    """
    status = target.outcome.status
    can_share = status == "ran" or (status == "error" and runs_apart(examiner.session, target.mode))
    return SHRINK_PACK if can_share and target.mode.needs.cpp_compiler and not target.mode.screening.screens_for else 1


def _last_first(steps: Sequence[Graph]) -> list[Graph]:
    """Names are tidied only now, since the failure may depend on them."""
    return [with_plain_names(steps[-1]), *reversed(steps)] if steps else []


def with_time_limit(examiner: Examiner, seconds: float) -> Examiner:
    return examiner.asking(deadline=min(time.monotonic() + seconds, examiner.session.request.deadline - _CHECK_SECONDS))


def _in_cheapest_mode(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """The least optimised mode that fails names the stage at fault, and makes trials cheap."""
    modes = [mode for mode in examiner.session.target.modes if mode.api is result.mode.api]
    for mode in modes[1 : modes.index(result.mode)]:
        other = examiner.run_mode(result.baseline_run, mode)
        if is_same_failure(other, result) and not is_inherited(examiner, other):
            return other
    return result


def _preferring_proof(examiner: Examiner, target: JudgedRun) -> Predicate:
    """Once a bound proves the failure, no smaller graph is taken that fails only statistically."""
    is_proved = not target.judgement.is_statistical

    def failing(graphs: Sequence[Graph]) -> list[Graph]:
        nonlocal is_proved
        examiner.check_interruption()
        results = _failing_runs(examiner, graphs, target)
        proved = [result for result in results if not result.judgement.is_statistical]
        is_proved = is_proved or bool(proved)
        return [result.baseline_run.graph for result in (proved if is_proved else results)]

    return failing


def still_failing(examiner: Examiner, graphs: Sequence[Graph], target: JudgedRun) -> list[Graph]:
    return [result.baseline_run.graph for result in _failing_runs(examiner, graphs, target)]


def _failing_runs(examiner: Examiner, graphs: Sequence[Graph], target: JudgedRun) -> list[JudgedRun]:
    candidates = (examiner.run_baseline(graph, target.mode) for graph in graphs)
    baseline_runs = [baseline_run for baseline_run in candidates if _may_fail_like(baseline_run, target)]
    results = _cheaply(examiner, baseline_runs, target.mode)
    failing = [result for result in results if result.baseline_run.graph in graphs and is_same_failure(result, target)]
    return [result for result in failing if not is_inherited(examiner, result)]


def _cheaply(examiner: Examiner, baseline_runs: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
    """Candidates that differ only in their inputs' values share one compiled function. The rest share a pack."""
    programs = Counter(baseline_run.graph.structure_digest for baseline_run in baseline_runs)
    program, count = next(iter(programs.most_common(1)), ("", 0))
    if count < 3:
        return examiner.run_pack(baseline_runs, mode)
    results = [
        examiner.asking(keeps_compiled=True).run_mode(baseline_run, mode)
        for baseline_run in baseline_runs
        if baseline_run.graph.structure_digest == program
    ]
    return results + examiner.run_pack(
        [baseline_run for baseline_run in baseline_runs if baseline_run.graph.structure_digest != program], mode
    )


def _may_fail_like(baseline_run: BaselineRun, target: JudgedRun) -> bool:
    if target.baseline_run.judgement.is_finding:
        return baseline_run.judgement.is_finding
    if target.baseline_run.owes_error:
        return baseline_run.owes_error and baseline_run.outcome.signature == target.judgement.signature
    return (
        baseline_run.outcome.status == "ran"
        and not baseline_run.judgement.is_finding
        and not baseline_run.reference.may_raise_reason
    )
