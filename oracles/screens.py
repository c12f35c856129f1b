"""While screening, a slow baseline runs a graph only if an optimised mode has failed on it."""

from dataclasses import replace

from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.judge import if_nothing_is_wrong
from oracles.portable import PortableReference
from oracles.reference import GraphReference
from oracles.verdicts import OK


def skipped_baseline(reference: GraphReference, baseline: Mode) -> BaselineRun:
    """Stands in for a run of the baseline, as if that had passed.

    Its verdict serves only to tell a graph that no mode could check, so one sharp output is enough for `ok`.
    """
    outputs = range(len(reference.graph.outputs))
    if isinstance(reference, PortableReference) and any(map(reference.has_sharp_call, outputs)):
        return BaselineRun(reference, Outcome("ran"), OK, baseline)
    return BaselineRun(reference, Outcome("ran"), if_nothing_is_wrong(reference), baseline)


def with_real_baseline(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """Runs the baseline that was skipped, if this result needs it. If that fails too, the result is the baseline's."""
    skipped = result.baseline_run
    if not skipped.is_skipped or (result.outcome.status == "ran" and not result.judgement.is_reported):
        return result
    real = replace(examiner.run_baseline(skipped.reference, skipped.mode), origin=skipped.origin)
    return replace(result, baseline_run=real) if real.is_sound else examiner.run_mode(real, real.mode)
