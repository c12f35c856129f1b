"""A worker's counts and timings, gathered so that a thousand workers send few messages."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cluster.messages import BatchStats
from cluster.worker.search import Search
from cluster.worker.targets import Targets
from fuzzer.targets.run.session import Session
from oracles.examiner import JudgedRun
from oracles.verdicts import ABORTED, Result

SEND_EVERY_SECONDS = 2


class Tally:
    def __init__(self, targets: Targets, search: Search) -> None:
        self._targets, self._search = targets, search
        self.stats = BatchStats()  # not sent yet
        self.holds_graphs = False  # while they have further modes to run in, and so must not count yet
        self._sent_at = 0.0
        self._sent_blocks: dict[str, set[str]] = defaultdict(set)  # by target
        self._sent_files: dict[str, set[str]] = defaultdict(set)

    def count(self, session: Session, results: Sequence[JudgedRun]) -> None:
        for result in results:
            self._count_verdict(session, result)
            judgement, number = result.judgement, result.baseline_run.origin
            if judgement.is_right and not judgement.passed:
                self.stats.partly_checked += 1
            if judgement.result is not Result.NOT_CHECKED and number is not None and _is_under_test(session, result):
                self.stats.checked.add((session.target.label, number))
                self.stats.by_device[session.target.device, session.target.label, result.mode.name] += 1

    def count_inherited(self, session: Session, result: JudgedRun) -> None:
        """A graph that fails on the base too says nothing of the user's change, so it does not count as checked."""
        self._count_verdict(session, result)
        self.stats.inherited += 1

    def _count_verdict(self, session: Session, result: JudgedRun) -> None:
        stats, label = self.stats, session.target.label
        verdict, number = result.judgement.verdict, result.baseline_run.origin
        stats.verdicts[label, result.mode.name, verdict] += 1
        if verdict == "unsupported":
            stats.unsupported[label, result.judgement.signature] += 1
            return
        if verdict == ABORTED or number is None:
            return
        if result.mode is result.baseline_run.mode:
            stats.graphs.add((label, "baseline", number))
            return
        if entry := self._search.chooser.entry_of(number):
            stats.entries.add((label, entry))
        if result.mode.screening.screens_for:
            stats.graphs.add((label, "screened", number))
            return
        stats.graphs.add((label, "judged", number))
        stats.ops += len(result.baseline_run.graph.ops)
        if verdict != "undefined":
            kinds = {(node.op, node.dtype) for node in result.baseline_run.graph.ops}
            stats.op_runs.update((label, *kind, verdict == "inconclusive") for kind in kinds)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.stats.seconds[stage] += time.monotonic() - started

    @contextmanager
    def timing_runs(self, stage: str, session: Session) -> Iterator[None]:
        """The wait for the framework goes to `stage`, and the rest to judging."""
        before = session.resources.busy_seconds
        with self.timing("judge"):
            try:
                yield
            finally:
                self.stats.seconds[stage] += session.resources.busy_seconds - before
                self.stats.seconds["judge"] += before - session.resources.busy_seconds

    def take_if_due(self) -> list[BatchStats]:
        return [self.take()] if time.monotonic() - self._sent_at > SEND_EVERY_SECONDS else []

    def take(self) -> BatchStats:
        stats, self.stats, self._sent_at = self.stats, BatchStats(), time.monotonic()
        if self.holds_graphs:
            self.stats.graphs, stats.graphs = stats.graphs, set()
        stats.search = self._search.chooser.take_reports()
        stats.outlines, self._search.sweeping.outlines = self._search.sweeping.outlines, {}
        stats.versions = dict(self._targets.versions)
        for session in self._targets.sessions:
            self._add_coverage(stats, session)
        return stats

    def _add_coverage(self, stats: BatchStats, session: Session) -> None:
        label = session.target.label
        if blocks := session.covered - self._sent_blocks[label]:
            stats.covered[label] = blocks
            self._sent_blocks[label] |= blocks
        if files := session.statements.keys() - self._sent_files[label]:
            stats.statements[label] = {file: session.statements[file] for file in files}
            self._sent_files[label] |= files
        stats.reaching.update((label, mode) for mode in session.reaching_modes)


def _is_under_test(session: Session, result: JudgedRun) -> bool:
    """Whether it ran in a whole optimised mode, or in the baseline of a target that has no other.

    The baseline is its own reference for native calls, so there those do not count.
    """
    if result.mode is not result.baseline_run.mode:
        return not result.mode.screening.screens_for
    if result.reference.is_native:
        return False
    return all(mode is session.framework.baseline_of(mode) for mode in session.target.modes)
