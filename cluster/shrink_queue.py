"""The findings that wait to be shrunk, and the share of a campaign that they may have."""

import math
from collections.abc import Callable, Iterable

from cluster.messages import Task
from corpus.store.finding import Finding
from oracles.verdicts import RANKED

# Of the workers at any moment, and of their time so far. The rest always goes to fuzzing.
SHRINK_SHARE = 0.5
# One shrink on Inductor takes half a minute. So at first shrinking gets less, or a short campaign would test little.
_EARLY_SHARE, _EARLY_SECONDS = 0.125, 120


class ShrinkQueue:
    def __init__(self, findings: Iterable[Finding]) -> None:
        self._waiting = list(findings)
        self._retried: set[str] = set()
        self._out = 0
        self._shrink_seconds = self._all_seconds = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, finding: Finding) -> None:
        self._waiting.append(finding)

    def retry(self, finding: Finding) -> None:
        """For one whose worker was lost. It gets one more, since it may be what killed the last."""
        if finding.id not in self._retried:
            self._retried.add(finding.id)
            self.add(finding)

    def drop(self, bucket: str) -> None:
        """Once one finding of a bucket is shrunk, the others need not be."""
        self._waiting = [finding for finding in self._waiting if finding.bucket != bucket]

    def is_due(self, workers: int) -> bool:
        has_room = self._out < math.ceil(workers * SHRINK_SHARE)
        early = min(self._all_seconds, _EARLY_SECONDS * workers)
        return has_room and self._shrink_seconds <= _EARLY_SHARE * early + SHRINK_SHARE * (self._all_seconds - early)

    def take(self, can_run: Callable[[Finding], bool]) -> Finding | None:
        """The gravest, in an optimised mode if there is one, and of those the one that has waited longest."""
        finding = min(filter(can_run, self._waiting), key=_rank, default=None)
        if finding:
            self._waiting.remove(finding)
            self._out += 1
        return finding

    def give_back(self, task: Task, seconds: float) -> None:
        """Any task, so that the share is known."""
        self._all_seconds += seconds
        if isinstance(task, Finding):
            self._out -= 1
            self._shrink_seconds += seconds


def _rank(finding: Finding) -> tuple[int, bool]:
    return RANKED.index(finding.verdict), finding.in_baseline
