"""Findings that are confirmed and not shrunk yet. A campaign's workers and `misfuse shrink` finish them alike."""

from collections.abc import Sequence

from corpus.store.finding import Finding
from corpus.store.rows import shrunk_stage
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner
from oracles.investigate.confirm import CONFIRM_TRIES, ConfirmedFailure, confirm, verdicts_of
from oracles.investigate.recognise import recognise
from oracles.investigate.records import KnownBug
from oracles.names import NAME_DEPENDENT, varying_names


def shrink_stored(
    examiner: Examiner, finding: Finding, known: Sequence[KnownBug], seconds: float
) -> Finding | KnownBug | None:
    """Its shrunk stage, or the bug that it turns out to be. None if it shows no more, or there was no time."""
    if (failure := _shown_again(examiner, finding)) is None:
        return None
    # Bugs may have been shrunk while this finding waited. One without a pattern is waiting too, and may be itself.
    suspect = recognise(examiner, failure.result, [bug for bug in known if bug.pattern])
    if isinstance(suspect, KnownBug):
        return suspect
    if suspect is not failure.result:
        failure = confirm(examiner, suspect) or failure
    return shrunk_stage(examiner, failure, finding, seconds, follow_cause=True)


def _shown_again(examiner: Examiner, finding: Finding) -> ConfirmedFailure | None:
    mode = find_mode(examiner.framework, finding.mode)
    examiner = varying_names(examiner, finding.verdict == NAME_DEPENDENT)
    for attempt in range(CONFIRM_TRIES):
        examiner.refresh(mode)
        result = examiner.examine(finding.parsed, mode)
        if result.judgement.is_reported:
            return ConfirmedFailure(result, 1, attempt + 1, verdicts=verdicts_of(result))
    return None
