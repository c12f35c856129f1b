"""What a replay amounts to: which of its results fail it, and which leave a case unchecked."""

from collections.abc import Sequence

from corpus.replay.run import Replayed
from oracles.verdicts import Result


def is_new_failure(result: Replayed) -> bool:
    """A failure is new unless the corpus has recorded it. So any failure of a file is new."""
    return result.judgement.is_finding and result.change not in ("still-failing", "not-run")


def unchecked_results(results: Sequence[Replayed]) -> list[Replayed]:
    """The results for which a replay cannot say "passed", although they are no failures of it.

    A mode that does not support a case is no gap, as long as another optimised mode checked that case.
    """
    cases: dict[str, list[Replayed]] = {}
    for result in results:
        cases.setdefault(result.entry.name, []).append(result)
    return [result for its_results in cases.values() for result in _unchecked_in_case(its_results)]


def _unchecked_in_case(results: Sequence[Replayed]) -> list[Replayed]:
    unchecked = [result for result in results if result.change == "not-run"]
    if any(result.judgement.is_finding for result in results):
        return unchecked
    optimising = {result.target.label for result in results if not result.is_baseline}
    # A target's baseline counts only if no other mode of that target was asked for.
    asked = [result for result in results if not result.is_baseline or result.target.label not in optimising]
    passed = [result.target for result in asked if result.judgement.passed]
    for result in asked:
        if result.judgement.result is not Result.NOT_CHECKED or result.change == "not-run":
            continue
        # Where two versions of a framework are compared, one of them cannot stand in for the other.
        is_checked_elsewhere = result.target in passed or (
            bool(passed) and all(target.name != result.target.name for target in passed)
        )
        if not (result.judgement.verdict == "unsupported" and is_checked_elsewhere):
            unchecked.append(result)
    return unchecked
