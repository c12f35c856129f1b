"""Runs the shrinker against a framework: in the cheapest mode that shows the failure, and then checks the result."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.targets.run.runner import OutOfTime
from mutators.shrink.shrinker import Predicate, shrink
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import base_of, is_inherited
from oracles.investigate.confirm import ConfirmedFailure, is_same_failure, rerun_in_fresh_runner, verdicts_of
from oracles.investigate.first_cuts import first_cuts
from oracles.investigate.trials import failing_runs
from oracles.packs import runs_apart

SHRINK_SECONDS = 60
# Kept back from a deadline, to check the smallest graph alone.
_CHECK_SECONDS = 5


def minimize(
    examiner: Examiner, failure: ConfirmedFailure, seconds: float = SHRINK_SECONDS, *, in_screens: bool = True
) -> ConfirmedFailure:
    """Gives the simplest graph found in that time which fails in the same way, alone and in a fresh runner.

    If there is none, it gives the failure as it was.
    """
    started, target, trial = time.monotonic(), failure.result, failure.result
    steps: list[Graph] = []
    is_finished = False
    with suppress(OutOfTime):
        timed = with_time_limit(examiner, seconds)
        timed.check_interruption()
        target = trial = in_earliest_stage(timed, failure.result)
        if in_screens:
            trial = _in_screen(timed, target) or target
        failing, in_batches = _preferring_proof(timed, trial), _shares_compiles(timed, trial)
        steps.extend(shrink(failure.graph, failing, in_batches=in_batches, guesses=first_cuts(trial)))
        is_finished = True
    checked = _checked(examiner, failure, steps, target) or failure
    # A screen may go on failing where the whole mode no longer does. The rest is then shrunk in the whole mode.
    is_last = not steps or checked.graph not in (failure.graph, *steps[:-1])
    if is_finished and not is_last and trial is not target:
        return minimize(examiner, checked, seconds - (time.monotonic() - started), in_screens=False)
    return replace(checked, is_minimal=is_finished and is_last)


def _checked(
    examiner: Examiner, failure: ConfirmedFailure, steps: Sequence[Graph], target: JudgedRun
) -> ConfirmedFailure | None:
    """Gives the last of the steps that fails with stock settings and no cure, in a fresh runner."""
    # Names are tidied only now, since the failure may depend on them.
    graphs = [with_plain_names(steps[-1]), *reversed(steps)] if steps else []
    if target is not failure.result or failure.result.outcome.is_screened or examiner.session.request.cures:
        graphs.append(failure.graph)
    with suppress(OutOfTime):
        for graph in graphs:
            result = rerun_in_fresh_runner(examiner.asking(cures=()), graph, target)
            if is_same_failure(result, target):
                return ConfirmedFailure(result, 1, 1, verdicts=verdicts_of(result))
    return None


def with_time_limit(examiner: Examiner, seconds: float) -> Examiner:
    return examiner.asking(deadline=min(time.monotonic() + seconds, examiner.session.request.deadline - _CHECK_SECONDS))


def in_earliest_stage(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """The least optimised mode that fails names the stage at fault, and makes trials cheap."""
    modes = [mode for mode in examiner.session.target.modes if mode.api is result.mode.api]
    stages = [
        mode
        for mode in modes[1 : modes.index(result.mode)]
        if mode.name == result.mode.base or not (mode.is_variant or mode.scheduling.is_extra)
    ]
    if result.baseline_run.graph.objects:
        stages = [*(mode for mode in modes if mode.scheduling.is_for_objects), *stages]
    for mode in () if result.mode.scheduling.is_for_objects else stages:
        other = examiner.run_mode(result.baseline_run, mode)
        if is_same_failure(other, result) and not is_inherited(examiner, other):
            return other
    return result


def _in_screen(examiner: Examiner, target: JudgedRun) -> JudgedRun | None:
    """Gives the same failure in a screen of its mode, where trials need no code generation."""
    if not examiner.session.request.screens or base_of(examiner) or target.renamed:
        return None
    screens = [mode for mode in examiner.framework.modes if mode.screening.screens_for == target.mode.name]
    # A screen for native calls traces nothing, so it is the cheapest.
    for screen in sorted(screens, key=lambda screen: not screen.scheduling.is_for_native_calls):
        result = examiner.run_mode(target.baseline_run, screen)
        if is_same_failure(result, target):
            return result
    return None


def _shares_compiles(examiner: Examiner, target: JudgedRun) -> bool:
    """Only a C++ compiler's start is worth sharing. Unless candidates run apart, one that raises spoils the others."""
    status = target.outcome.status
    can_share = status == "ran" or (status == "error" and runs_apart(examiner.session, target.mode))
    return can_share and target.mode.needs.cpp_compiler and not target.mode.screening.screens_for


def _preferring_proof(examiner: Examiner, target: JudgedRun) -> Predicate:
    """Once a bound proves the failure, no smaller graph is taken that fails only statistically."""
    is_proved = not target.judgement.is_statistical

    def failing(graphs: Sequence[Graph]) -> list[Graph]:
        nonlocal is_proved
        examiner.check_interruption()
        results = failing_runs(examiner, graphs, target)
        proved = [result for result in results if not result.judgement.is_statistical]
        is_proved = is_proved or bool(proved)
        return [result.baseline_run.graph for result in (proved if is_proved else results)]

    return failing
