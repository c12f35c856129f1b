"""The steps that every confirmed failure goes through, in order."""

from contextlib import suppress

from fuzzer.targets.run.runner import OutOfTime
from oracles.examiner import Examiner
from oracles.investigate.blame import blame
from oracles.investigate.confirm import ConfirmedFailure, count_hits, shows_when_screened
from oracles.investigate.minimize import minimize
from oracles.investigate.refine import amplify_error, incidental_ops, root_cause, run_other_modes
from oracles.names import suited_to


def investigate(
    examiner: Examiner,
    failure: ConfirmedFailure,
    shrink_seconds: float,
    *,
    is_for_campaign: bool,
    mends: tuple[str, ...] = (),
) -> ConfirmedFailure | None:
    """Shrinks and blames a failure. Returns None if there was no time to make it any smaller.

    For a campaign, the verdict may change to that of an earlier fault, which this failure only follows from, and the
    variants of modes are not tried. When the examiner's deadline passes, the remaining steps leave their fields empty.
    The shrinker's trials run with `mends`, and nothing else does.
    """
    examiner = suited_to(examiner, failure.result)
    # Trials take short cuts if the failure survives them. The graph that is stored has failed without.
    trials = examiner
    with suppress(OutOfTime):
        examiner.check_interruption()
        trials = examiner.screening(failure.result.outcome.is_screened or shows_when_screened(examiner, failure.result))
    shrunk = minimize(trials.asking(cures=mends), failure, shrink_seconds)
    if shrunk.result.outcome.is_screened or (shrunk.graph is failure.graph and not shrunk.is_minimal):
        return None
    if examiner.interrupted.is_set():
        return shrunk
    with suppress(OutOfTime):
        if is_for_campaign and (cause := root_cause(trials, shrunk)):
            shrunk = minimize(trials, cause, shrink_seconds)
        shrunk = amplify_error(trials, shrunk)
    count_hits(examiner, shrunk)
    run_other_modes(examiner, shrunk, in_variants=not is_for_campaign)
    with suppress(OutOfTime):
        shrunk.incidental = incidental_ops(trials, shrunk)
    shrunk.blame = blame(trials, shrunk.result)
    return shrunk
