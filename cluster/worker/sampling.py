"""The sample of passing graphs that a campaign keeps, so that a later version can be checked against them."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from corpus.store.passing import MAX_IN_MODE, Passing, passing_of
from oracles.examiner import Examiner, JudgedRun
from oracles.judge import judge

# What one mode's samples may cost: this much at once, which fills a cheap mode's, and this share of the worker's time.
FREE_SECONDS, _TIME_SHARE = 0.2, 0.001


class Sampler:
    def __init__(self, campaign: str) -> None:
        self._campaign = campaign
        self._taken: Counter[tuple[str, str]] = Counter()
        self._spent: dict[tuple[str, str], float] = {}
        self._born = time.monotonic()

    def sample(self, examiner: Examiner, results: Sequence[JudgedRun]) -> Iterator[Passing]:
        """A graph that passed in a pack or under short cuts is first run as it will be replayed: alone, and stock.

        A replay judges with the whole reference, so a graph that passes only lazily is not kept.
        """
        for result in results:
            key, started = (examiner.session.target.label, result.mode.name), time.monotonic()
            spent, allowed = self._spent.get(key, 0), FREE_SECONDS + _TIME_SHARE * (started - self._born)
            if result.mode.screening.screens_for:
                return
            if not _is_plain_pass(result) or self._taken[key] >= MAX_IN_MODE or spent > allowed:
                continue
            alone = result
            if result.pack_members or result.outcome.is_screened:
                alone = examiner.screening(False).run_mode(result.baseline_run, result.mode)
            is_kept = _is_plain_pass(alone) and judge(alone.reference, alone.outcome).passed
            self._spent[key] = spent + time.monotonic() - started
            if is_kept:
                self._taken[key] += 1
                yield passing_of(alone, examiner.session, self._campaign)


def _is_plain_pass(result: JudgedRun) -> bool:
    return result.judgement.passed and result.judgement.verdict == "ok" and not result.baseline_run.owes_error
