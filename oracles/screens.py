"""While screening, a slow baseline runs a graph only if an optimised mode has failed on it."""

from dataclasses import replace

from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.judge import if_nothing_is_wrong
from oracles.reference import GraphReference


def skipped_baseline(reference: GraphReference, baseline: Mode) -> BaselineRun:
    """Stands in for a run of the baseline, as if that had passed."""
    return BaselineRun(reference, Outcome("ran"), if_nothing_is_wrong(reference), baseline)


def with_real_baseline(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """Runs the baseline that was skipped, if this result needs it. If that fails too, the result is the baseline's."""
    skipped = result.baseline_run
    if not skipped.is_skipped or (result.outcome.status == "ran" and not result.judgement.is_reported):
        return result
    real = replace(examiner.run_baseline(skipped.reference, skipped.mode), origin=skipped.origin)
    return replace(result, baseline_run=real) if real.is_sound else examiner.run_mode(real, real.mode)
