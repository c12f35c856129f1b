"""Hands out tasks, takes in events, and alone writes the corpus. It knows workers only as a Pool."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from cluster.feedback import Feedback
from cluster.journal import CHECKPOINT_SECONDS, Journal
from cluster.messages import BatchStats, Block, Done, Event, Gone, InternalError, Notice, Ready, Task
from cluster.progress import Progress
from cluster.schedule import EveryMode, TimeShares
from cluster.settings.model import GRACE_SECONDS
from corpus.store.finding import Finding
from corpus.store.passing import MAX_IN_MODE, Passing
from corpus.store.seeds import Seed
from fuzzer.errors import InputError, MisfuseError
from oracles.investigate.records import KnownBug

POLL_SECONDS = 0.25
HITS_EVERY_SECONDS = 30
# Past the grace, a worker that has not answered is left behind.
LAST_WORD_SECONDS = 10
# After this many graphs in a row for each worker that no mode could judge, more would be no better.
FRUITLESS_LIMIT = 500
_MOST_CAUSES = 200  # distinct ones; any more are counted together


class Pool(Protocol):
    """Workers come and go. Each has a number that is never used again."""

    @property
    def size(self) -> int:
        """How many there are, with those that are still starting."""

    def submit(self, worker: int, task: Task, seconds_left: float) -> None: ...

    def teach(self, known: Sequence[KnownBug]) -> None:
        """Adds to what every worker knows, even one that is busy or yet to come."""

    def poll(self, timeout: float) -> Iterable[tuple[int, Event]]: ...


class Coordinator:
    def __init__(self, journal: Journal, progress: Progress) -> None:
        self._journal, self._progress, self._settings = journal, progress, journal.settings
        self._corpus, self._targets = progress.catalog.corpus, journal.settings.wanted
        self._schedule = (
            EveryMode(self._settings, journal.graphs_left, journal.run)
            if journal.graphs_left
            else TimeShares(self._settings, self._targets, journal.run)
        )
        self._feedback = Feedback(self._settings, journal.campaign, self._corpus.seeds())
        self._kept: list[Seed] = []  # not written yet
        self._workers: dict[int, Ready] = {}
        self._idle: list[int] = []
        self._out: dict[int, tuple[Task, float]] = {}
        self._shrinking: dict[int, Finding] = {}
        # Each gets one more worker in this run. It may be what killed the last.
        self._orphans = progress.catalog.unshrunk(journal.campaign) if journal.run and self._settings.minimize else []
        self._known: set[KnownBug] = set()
        self._shrunk_buckets = {bucket.id for bucket in progress.catalog.buckets() if bucket.best.stage == "shrunk"}
        self._hits: Counter[tuple[str, str]] = Counter()
        self._passing: list[Passing] = []  # not written yet
        self._sampled: Counter[tuple[str, str]] = Counter()
        self._hits_written_at = self._checked_in_at = time.monotonic()
        self._fruitless = 0

    def run(self, pool: Pool, watch: Callable[[Event | None], None]) -> None:
        """`watch` sees each event once it is stored, and None as time passes."""
        progress = self._progress
        self._journal.write(self._corpus, progress, "starting")
        self._teach(pool, [one for issue in self._settings.known for one in issue.known()])
        self._teach(pool, progress.catalog.known())
        try:
            while not progress.interrupted and self._is_going():
                self._hand_out(pool)
                for worker, event in pool.poll(POLL_SECONDS):
                    if self._take(pool, worker, event):
                        watch(event)
                self._keep_records()
                watch(None)
            for worker, event in pool.poll(0):
                if self._take(pool, worker, event):
                    watch(event)
        except BaseException:
            with suppress(InputError, MisfuseError):  # the corpus may be what failed
                self._close("failed")
            raise
        self._close("stopped" if progress.interrupted else "finished")

    def _is_going(self) -> bool:
        progress, wanted = self._progress, self._journal.graphs_left
        if progress.seconds_left <= 0:
            return bool(self._out) and progress.seconds_left > -GRACE_SECONDS - LAST_WORD_SECONDS
        return bool(self._out) or not wanted or progress.done < wanted

    def _hand_out(self, pool: Pool) -> None:
        progress = self._progress
        while self._idle and progress.seconds_left > 0:
            worker = self._idle[-1]
            task = self._orphan_for(worker) or self._schedule.take(self._workers[worker], progress.done, pool.size)
            if task is None:
                return
            task = self._feedback.with_seeds(task) if isinstance(task, Block) else task
            progress.started = progress.started or time.monotonic()
            self._out[self._idle.pop()] = task, time.monotonic()
            pool.submit(worker, task, progress.seconds_left)

    def _orphan_for(self, worker: int) -> Finding | None:
        for finding in self._orphans:
            has = self._workers[worker]
            is_right = (
                self._targets[target.target].label == finding.target and finding.mode in target.modes
                for target in has.targets
            )
            if finding.device in (has.device, "cpu") and any(is_right):
                self._orphans.remove(finding)
                return finding
        return None

    def _take(self, pool: Pool, worker: int, event: Event) -> bool:
        """Whether the event is news."""
        progress = self._progress
        match event:
            case BatchStats():
                before = progress.done
                progress.add(event)
                self._hits.update(event.hits)
                self._keep_passing(event.passing)
                self._kept += (kept := self._feedback.learn(event.search))
                progress.kept += len(kept)
                if progress.done > before:
                    self._fruitless = 0
            case Finding():
                return self._store(pool, worker, event)
            case Ready():
                self._welcome(worker, event)
            case Done() | Gone():
                self._take_back(worker, is_gone=isinstance(event, Gone))
            case InternalError(message=message):
                cause = message.strip().splitlines()[-1][:300]
                is_counted = cause in progress.internal_errors or len(progress.internal_errors) < _MOST_CAUSES
                progress.internal_errors[cause if is_counted else "other causes"] += 1
                return is_counted
            case Notice(message=message) if message in progress.notices:
                return False
            case Notice(message=message):
                progress.notices.append(message)
                if not event.is_transient:
                    progress.warnings.append(message)
        return True

    def _welcome(self, worker: int, ready: Ready) -> None:
        self._workers[worker] = ready
        self._idle.append(worker)
        self._progress.workers = len(self._workers)
        for offered in ready.targets:
            framework = self._targets[offered.target].framework
            if any(mode.name in offered.modes and mode is not framework.baseline_of(mode) for mode in framework.modes):
                self._progress.counts_baseline = False

    def _take_back(self, worker: int, *, is_gone: bool) -> None:
        """A lost block is not run again, so no graph can take down one worker after another."""
        task, since = self._out.pop(worker, (None, 0))
        unshrunk = self._shrinking.pop(worker, None)
        if is_gone:
            self._workers.pop(worker, None)
            self._idle = [one for one in self._idle if one != worker]
            if unshrunk and self._settings.minimize:
                self._orphans.append(unshrunk)
            self._progress.workers = len(self._workers)
        else:
            self._idle.append(worker)
        if isinstance(task, Block):
            self._schedule.give_back(task, time.monotonic() - since)
            self._check_fruitful(0 if is_gone else len(task.indices))

    def _store(self, pool: Pool, worker: int, finding: Finding) -> bool:
        progress = self._progress
        self._shrinking.pop(worker, None)
        progress.findings.add(finding.id)
        if progress.catalog.has(finding):
            return False
        self._corpus.add(finding)
        progress.catalog.add(finding)
        if finding.stage == "confirmed":
            self._shrinking[worker] = finding
        elif finding.bucket not in self._shrunk_buckets:
            self._shrunk_buckets.add(finding.bucket)
            task = self._out.get(worker, (None,))[0]
            self._schedule.reward(task if isinstance(task, Block) else None, finding)
        # Until it is shrunk, a finding's signature is all that it can be recognised by.
        if finding.stage == "shrunk" or finding.signature:
            self._teach(pool, [finding.known()])
        return True

    def _teach(self, pool: Pool, known: Sequence[KnownBug]) -> None:
        if news := [bug for bug in known if bug not in self._known]:
            self._known.update(news)
            pool.teach(news)

    def _keep_passing(self, sample: Sequence[Passing]) -> None:
        for passing in sample:
            self._sampled[passing.target, passing.mode] += 1
            if self._sampled[passing.target, passing.mode] <= MAX_IN_MODE:
                self._passing.append(passing)

    def _keep_records(self) -> None:
        now = time.monotonic()
        if now - self._hits_written_at > HITS_EVERY_SECONDS:
            self._write_hits()
        if now - self._checked_in_at > CHECKPOINT_SECONDS:
            self._journal.write(self._corpus, self._progress, "running" if self._progress.started else "starting")
            self._corpus.tidy()
            self._checked_in_at = time.monotonic()

    def _write_hits(self) -> None:
        self._corpus.add_hits(self._hits, self._journal.campaign)
        self._hits.clear()
        self._corpus.add_passing(self._passing)
        self._passing.clear()
        self._corpus.add_seeds(self._kept)
        self._kept.clear()
        self._hits_written_at = time.monotonic()

    def _close(self, state: str) -> None:
        self._progress.ended = time.monotonic()
        self._write_hits()
        self._journal.write(self._corpus, self._progress, state)

    def _check_fruitful(self, graphs: int) -> None:
        self._fruitless += graphs
        progress = self._progress
        is_hopeless = self._settings.graphs or not (progress.graphs or progress.baseline_only)
        limit = FRUITLESS_LIMIT * max(len(self._workers), 1)
        if self._fruitless < limit or not is_hopeless or progress.seconds_left <= 0:
            return
        if progress.internal_errors:
            raise MisfuseError(f"no graph can be judged: {progress.internal_errors.most_common(1)[0][0]}")
        lacking = ", ".join(f"{target} {op}" for (target, op), _ in progress.unsupported.most_common(3))
        raise InputError(f"no target supports these graphs ({lacking}); change --focus or --dtypes")
