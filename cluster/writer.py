"""What the coordinator stores: findings at once, and counts, samples and seeds in batches."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from cluster.journal import CHECKPOINT_SECONDS, Journal
from cluster.messages import BatchStats
from cluster.outbox import PATIENCE_SECONDS, Outbox
from cluster.progress import Progress
from corpus.store.finding import Finding
from corpus.store.passing import MAX_IN_MODE, Passing
from corpus.store.seeds import Seed

BATCH_EVERY_SECONDS = 30


class Writer:
    def __init__(self, journal: Journal, progress: Progress, notify: Callable[[str], None]) -> None:
        self._journal, self._progress, self._corpus = journal, progress, progress.catalog.corpus
        self._outbox = Outbox(PATIENCE_SECONDS if self._corpus.is_remote else 0, notify)
        self._hits: Counter[tuple[str, str]] = Counter()
        self._passing: list[Passing] = []
        self._seeds: list[Seed] = []
        self._sampled: Counter[tuple[str, str]] = Counter()
        self._written_at = self._checked_in_at = time.monotonic()

    def store(self, finding: Finding) -> bool:
        """Whether the corpus lacked it."""
        if self._progress.catalog.has(finding):
            return False
        self._outbox.send(partial(self._corpus.add, finding))
        self._progress.catalog.add(finding)
        return True

    def keep(self, stats: BatchStats, seeds: Sequence[Seed]) -> None:
        self._hits.update(stats.hits)
        self._seeds += seeds
        for passing in stats.passing:
            self._sampled[passing.target, passing.mode] += 1
            if self._sampled[passing.target, passing.mode] <= MAX_IN_MODE:
                self._passing.append(passing)

    def move(self, finding: str, bucket: str) -> None:
        self._outbox.send(partial(self._progress.catalog.move, finding, bucket))

    def write_what_is_due(self) -> None:
        now = time.monotonic()
        self._outbox.flush()
        # A gate that is killed and resumed counts on what its earlier runs stored.
        if now - self._written_at > (CHECKPOINT_SECONDS if self._journal.settings.gate else BATCH_EVERY_SECONDS):
            self.write_batch()
        if now - self._checked_in_at > CHECKPOINT_SECONDS:
            self.check_in("running" if self._progress.started else "starting")
            self._note_history()
            self._outbox.send(self._corpus.tidy, "tidy")
            self._checked_in_at = time.monotonic()

    def check_in(self, state: str) -> None:
        self._outbox.send(partial(self._journal.write, self._corpus, self._progress, state), "checkpoint")

    def close(self, state: str) -> None:
        self._progress.ended = time.monotonic()
        self._note_history()
        self.write_batch()
        self.check_in(state)
        self._outbox.drain()

    def _note_history(self) -> None:
        for account in self._progress.accounts.values() if self._progress.started else ():
            account.add_point(self._progress.seconds, self._progress.graphs)

    def write_batch(self) -> None:
        hits, passing, seeds = self._hits, self._passing, self._seeds
        self._hits, self._passing, self._seeds = Counter(), [], []
        self._outbox.send(partial(self._corpus.add_hits, hits, self._journal.campaign))
        self._outbox.send(partial(self._corpus.add_passing, passing))
        self._outbox.send(partial(self._corpus.add_seeds, seeds))
        self._outbox.send(partial(self._journal.write_tested, self._corpus, self._progress), "tested")
        self._written_at = time.monotonic()
