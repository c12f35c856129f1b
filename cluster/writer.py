"""What the coordinator stores: findings at once, and counts, samples and seeds in batches."""

import time
from collections import Counter
from collections.abc import Sequence

from cluster.journal import CHECKPOINT_SECONDS, Journal
from cluster.messages import BatchStats
from cluster.progress import Progress
from corpus.store.finding import Finding
from corpus.store.passing import MAX_IN_MODE, Passing
from corpus.store.seeds import Seed

BATCH_EVERY_SECONDS = 30


class Writer:
    def __init__(self, journal: Journal, progress: Progress) -> None:
        self._journal, self._progress, self._corpus = journal, progress, progress.catalog.corpus
        self._hits: Counter[tuple[str, str]] = Counter()
        self._passing: list[Passing] = []
        self._seeds: list[Seed] = []
        self._sampled: Counter[tuple[str, str]] = Counter()
        self._written_at = self._checked_in_at = time.monotonic()

    def store(self, finding: Finding) -> bool:
        """Whether the corpus lacked it."""
        if self._progress.catalog.has(finding):
            return False
        self._corpus.add(finding)
        self._progress.catalog.add(finding)
        return True

    def keep(self, stats: BatchStats, seeds: Sequence[Seed]) -> None:
        self._hits.update(stats.hits)
        self._seeds += seeds
        for passing in stats.passing:
            self._sampled[passing.target, passing.mode] += 1
            if self._sampled[passing.target, passing.mode] <= MAX_IN_MODE:
                self._passing.append(passing)

    def write_what_is_due(self) -> None:
        now = time.monotonic()
        if now - self._written_at > BATCH_EVERY_SECONDS:
            self._write_batch()
        if now - self._checked_in_at > CHECKPOINT_SECONDS:
            self.check_in("running" if self._progress.started else "starting")
            self._note_history()
            self._corpus.tidy()
            self._checked_in_at = time.monotonic()

    def check_in(self, state: str) -> None:
        self._journal.write(self._corpus, self._progress, state)

    def close(self, state: str) -> None:
        self._progress.ended = time.monotonic()
        self._note_history()
        self._write_batch()
        self.check_in(state)

    def _note_history(self) -> None:
        for account in self._progress.accounts.values() if self._progress.started else ():
            account.add_point(self._progress.seconds, self._progress.graphs)

    def _write_batch(self) -> None:
        self._corpus.add_hits(self._hits, self._journal.campaign)
        self._hits.clear()
        self._corpus.add_passing(self._passing)
        self._passing.clear()
        self._corpus.add_seeds(self._seeds)
        self._seeds.clear()
        self._journal.write_tested(self._corpus, self._progress)
        self._written_at = time.monotonic()
