"""The sample of passing graphs that a campaign keeps, so that a later version can be checked against them."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from corpus.passing import MAX_IN_MODE, Passing, passing_of
from oracles.examiner import Examiner, Result

# Of the time since a mode's first sample, the share that may go to more of them.
_TIME_SHARE = 0.001


class Sampler:
    def __init__(self, campaign: str) -> None:
        self._campaign = campaign
        self._taken: Counter[tuple[str, str]] = Counter()
        self._next_at: dict[tuple[str, str], float] = defaultdict(float)

    def sample(self, examiner: Examiner, results: Sequence[Result]) -> Iterator[Passing]:
        """A graph that passed in a pack is run alone first, since that is how it will be replayed."""
        for result in results:
            key, started = (examiner.session.target.label, result.mode.name), time.monotonic()
            if result.judgement.verdict != "ok" or self._taken[key] >= MAX_IN_MODE or started < self._next_at[key]:
                continue
            alone = examiner.alone(result.subject, result.mode) if result.company else result
            self._next_at[key] = started + (time.monotonic() - started) / _TIME_SHARE
            if alone.judgement.verdict == "ok":
                self._taken[key] += 1
                yield passing_of(alone, examiner.session, self._campaign)
