"""What the coordinator stores: findings at once, and counts, samples and seeds in batches."""

import time
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from cluster.journal import CHECKPOINT_SECONDS, Journal
from cluster.messages import BatchStats
from cluster.outbox import PATIENCE_SECONDS, Outbox
from cluster.progress import Progress
from corpus.store.builds import Build
from corpus.store.corpus import Corpus
from corpus.store.finding import Finding
from corpus.store.history import CAMPAIGN, FAILS, Observation
from corpus.store.passing import MAX_IN_MODE, Passing
from corpus.store.seeds import Seed
from fuzzer.log import log
from fuzzer.targets.install.environments import cache_dir

BATCH_EVERY_SECONDS = 30


class Writer:
    def __init__(self, journal: Journal, progress: Progress) -> None:
        self._journal, self._progress, self._corpus = journal, progress, progress.bucket_index.corpus
        spill_folder = cache_dir() / "unsent" / f"{journal.campaign}-{uuid.uuid4().hex[:8]}"
        self._outbox = Outbox(self._corpus, spill_folder, PATIENCE_SECONDS if self._corpus.is_remote else 0)
        self._hits: Counter[tuple[str, str]] = Counter()
        self._seen: set[tuple[str, Build]] = set()
        self._sightings: list[Observation] = []  # those of `_seen` that are still to be written
        self._passing: list[Passing] = []
        self._seeds: list[Seed] = []
        self._sampled: Counter[tuple[str, str]] = Counter()
        self._undeleted = ""  # why the first file that was joined could not be deleted
        self._written_at = self._checked_in_at = time.monotonic()

    def store(self, finding: Finding) -> bool:
        """Whether the corpus lacked it."""
        if self._progress.bucket_index.has(finding):
            self._note_seen([(self._progress.bucket_index.current(finding.id), finding.found_on)])
            return False
        self._outbox.send(lambda corpus: corpus.add(finding))
        self._progress.bucket_index.add(finding)
        return True

    def store_retest(self, observation: Observation) -> None:
        self._progress.retests.append(observation)
        self._progress.bucket_index.observe(observation)
        self._outbox.send(lambda corpus: corpus.add_history([observation]))

    def _note_seen(self, seen: Iterable[tuple[str, Build]]) -> None:
        """A bucket's history gets one row for each build that this run has hit it on."""
        for bucket, build in set(seen) - self._seen:
            self._seen.add((bucket, build))
            self._sightings.append(Observation(bucket, build, FAILS, CAMPAIGN, self._journal.campaign))
            self._progress.bucket_index.observe(self._sightings[-1])

    def keep(self, stats: BatchStats, seeds: Sequence[Seed]) -> None:
        self._note_seen(stats.seen)
        self._hits.update(stats.hits)
        self._seeds += seeds
        for passing in stats.passing:
            self._sampled[passing.target, passing.mode] += 1
            if self._sampled[passing.target, passing.mode] <= MAX_IN_MODE:
                self._passing.append(passing)

    def move(self, finding: str, bucket: str) -> None:
        regrouping = self._progress.bucket_index.refile(finding, bucket)
        self._outbox.send(lambda corpus: corpus.regroup([regrouping]))

    def write_what_is_due(self) -> None:
        now = time.monotonic()
        self._outbox.flush()
        # A gate that is killed and resumed counts on what its earlier runs stored.
        if now - self._written_at > (CHECKPOINT_SECONDS if self._journal.settings.gate else BATCH_EVERY_SECONDS):
            self.write_batch()
        if now - self._checked_in_at > CHECKPOINT_SECONDS:
            self.check_in("running" if self._progress.started else "starting")
            self._note_history()
            self._tidy()
            self._checked_in_at = time.monotonic()

    def check_in(self, state: str, reason: str = "") -> None:
        journal, progress = self._journal, self._progress
        workers = progress.roster.rows(journal.campaign, journal.run)
        checkpoint = journal.checkpoint(progress, state, reason)
        self._outbox.send(lambda corpus: corpus.note_workers(workers, journal.stem), "workers")
        self._outbox.send(lambda corpus: corpus.check_in(checkpoint, journal.stem), "checkpoint")

    def close(self, state: str, reason: str = "", *, is_cut_short: bool = False) -> None:
        self._progress.ended = time.monotonic()
        self._note_history()
        self.write_batch()
        self.check_in(state, reason)
        self._outbox.drain(is_stopped=lambda: is_cut_short or self._progress.interrupted)

    def _tidy(self) -> None:
        def tidy(corpus: Corpus) -> None:
            corpus.tidy()
            self._undeleted = self._undeleted or next(iter(corpus.undeleted.values()), "")

        self._outbox.send(tidy, "tidy")
        # The outbox's thread must not log, since that reaches the coordinator. The log drops a warning that repeats.
        if self._undeleted:
            log.warning(f"{self._undeleted}. No row is lost, and the campaign goes on; `misfuse compact` tries again.")

    def _note_history(self) -> None:
        for account in self._progress.accounts.values() if self._progress.started else ():
            account.add_point(self._progress.seconds, self._progress.graphs)

    def write_batch(self) -> None:
        hits, passing, seeds = self._hits, self._passing, self._seeds
        self._hits, self._passing, self._seeds = Counter(), [], []
        sightings, self._sightings = self._sightings, []
        self._outbox.send(lambda corpus: corpus.add_history(sightings))
        now = datetime.now(UTC)
        self._outbox.send(lambda corpus: corpus.add_hits(hits, self._journal.campaign, now, self._journal.run))
        self._outbox.send(lambda corpus: corpus.add_passing(passing))
        self._outbox.send(lambda corpus: corpus.add_seeds(seeds))
        tested = self._journal.tested(self._progress)
        self._outbox.send(lambda corpus: corpus.note_tested(tested, self._journal.stem), "tested")
        self._written_at = time.monotonic()
