"""The path that every confirmed failure takes: stored at once, then shrunk, blamed and stored again."""

from collections.abc import Iterator
from contextlib import suppress

from corpus.finding import Finding
from corpus.rows import finding_of
from fuzzer.targets.runner import OutOfTime
from oracles.blame import blame
from oracles.examiner import Examiner
from oracles.investigate import SHRINK_SECONDS, Case, count_hits, minimize, root_cause, sharpened, survey
from oracles.witnesses import witnesses


def stages(
    examiner: Examiner, case: Case, campaign: str, seconds: float = SHRINK_SECONDS, *, follow_cause: bool = False
) -> Iterator[Finding]:
    """Yields the confirmed finding before any shrinking, so that an interruption loses nothing.

    `follow_cause` lets the verdict change to that of an earlier fault, which this failure only follows from.
    """
    confirmed = finding_of(case, examiner.session, campaign)
    yield confirmed
    yield from shrunk_stage(examiner, case, confirmed, seconds, follow_cause=follow_cause)


def shrunk_stage(
    examiner: Examiner, case: Case, confirmed: Finding, seconds: float, *, follow_cause: bool
) -> Iterator[Finding]:
    """Nothing, if there was no time to make it any smaller."""
    shrunk = minimize(examiner, case, seconds)
    if shrunk.graph is case.graph and not shrunk.is_minimal:
        return
    with suppress(OutOfTime):
        if follow_cause and (cause := root_cause(examiner, shrunk)):
            shrunk = minimize(examiner, cause, seconds)
        shrunk = sharpened(examiner, shrunk)
    count_hits(examiner, shrunk)
    survey(examiner, shrunk)
    shrunk.blame = blame(examiner, shrunk.result, witnesses(examiner))
    yield finding_of(shrunk, examiner.session, confirmed.campaign, confirmed)
