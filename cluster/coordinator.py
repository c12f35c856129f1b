"""Hands out blocks, takes in events, and alone writes the corpus. It knows workers only as a Pool."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from cluster.messages import Block, Event, Hit, Judged, Trouble, Unconfirmed
from cluster.progress import Progress
from cluster.schedule import EveryMode, TimeShares
from cluster.settings import GRACE_SECONDS, Settings
from corpus.finding import Finding
from corpus.store import Corpus
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.target import Installed
from oracles.known import Known

POLL_SECONDS = 0.25
HITS_EVERY_SECONDS = 30
# Past the grace, a worker that has not answered is left behind.
LAST_WORD_SECONDS = 10
# After this many graphs in a row that no mode could judge, more would be no better.
FRUITLESS_LIMIT = 500


class Pool(Protocol):
    size: int

    def submit(self, worker: int, block: Block, known: Sequence[Known], seconds_left: float) -> None: ...

    def poll(self, timeout: float) -> Iterable[tuple[int, Event | None]]:
        """Events by worker. None says that its block is done."""


class Coordinator:
    def __init__(
        self, settings: Settings, targets: Sequence[Installed], corpus: Corpus, campaign: str, progress: Progress
    ) -> None:
        self._settings, self._targets, self._corpus, self._campaign = settings, targets, corpus, campaign
        self._progress = progress
        self._known = progress.catalog.known()
        self._hits: Counter[tuple[str, str]] = Counter()
        self._hits_written_at = time.monotonic()
        self._fruitless = 0

    def run(self, pool: Pool, watch: Callable[[Event | None], None]) -> None:
        """`watch` sees each event once it is stored, and None as time passes."""
        settings, progress = self._settings, self._progress
        schedule = (
            EveryMode(settings, self._targets, pool.size) if settings.graphs else TimeShares(settings, self._targets)
        )
        out: dict[int, tuple[Block, float]] = {}
        progress.started = time.monotonic()
        try:
            while not progress.interrupted and progress.seconds_left > -GRACE_SECONDS - LAST_WORD_SECONDS:
                for worker in range(pool.size):
                    if worker not in out and progress.seconds_left > 0 and (block := schedule.take(self._done)):
                        pool.submit(worker, block, self._known, progress.seconds_left)
                        out[worker] = block, time.monotonic()
                if not out:
                    break
                for worker, event in pool.poll(POLL_SECONDS):
                    if event is None:
                        block, since = out.pop(worker)
                        schedule.give_back(block, time.monotonic() - since)
                        self._check_fruitful(block, pool.size)
                    else:
                        self._take(event)
                        watch(event)
                watch(None)
            for _, event in pool.poll(0):
                self._take(event)
        finally:
            progress.ended = time.monotonic()
            self._write_hits()

    @property
    def _counts_baseline(self) -> bool:
        return not any(target.optimised_modes for target in self._targets)

    @property
    def _done(self) -> int:
        return self._progress.baseline_only if self._counts_baseline else self._progress.graphs

    def _take(self, event: Event | None) -> None:
        progress = self._progress
        match event:
            case Judged():
                before = self._done
                progress.add(event)
                self._fruitless *= self._done == before
            case Finding():
                self._corpus.add(event)
                progress.catalog.add(event)
                progress.findings.add(event.id)
                # Until it is shrunk, a finding's signature is all that it can be recognised by.
                if (event.stage == "shrunk" or event.signature) and (known := event.known()) not in self._known:
                    self._known.append(known)
            case Hit(bucket=bucket, mode=mode):
                self._hits[bucket, mode] += 1
                progress.catalog.hits[bucket] += 1
                progress.hit_buckets.add(bucket)
            case Unconfirmed():
                progress.unconfirmed += 1
            case Trouble(message=message):
                progress.troubles[message.strip().splitlines()[-1][:300]] += 1
        if time.monotonic() - self._hits_written_at > HITS_EVERY_SECONDS:
            self._write_hits()

    def _write_hits(self) -> None:
        self._corpus.add_hits(self._hits, self._campaign)
        self._hits.clear()
        self._hits_written_at = time.monotonic()

    def _check_fruitful(self, block: Block, workers: int) -> None:
        self._fruitless += len(block.indices)
        progress = self._progress
        is_hopeless = self._settings.graphs or not (progress.graphs or progress.baseline_only)
        if self._fruitless < FRUITLESS_LIMIT * workers or not is_hopeless or progress.seconds_left <= 0:
            return
        if progress.troubles:
            raise MisfuseError(f"no graph can be judged: {progress.troubles.most_common(1)[0][0]}")
        lacking = ", ".join(f"{target} {op}" for (target, op), _ in progress.total.unsupported.most_common(3))
        raise InputError(f"no target supports these graphs ({lacking}); change --focus or --dtypes")
