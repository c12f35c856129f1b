"""What a campaign has done so far. The live display and the closing summary both read it."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cluster.account import Account
from cluster.messages import Activity, BatchStats, InternalError
from cluster.numbers import GraphTally, Numbers
from cluster.roster import Roster
from corpus.store.history import Observation
from corpus.store.marks import DISMISSED
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import bugs_among
from corpus.triage.graph_counts import is_judged
from corpus.triage.known_issues import KnownIssue
from fuzzer.targets.target import Target
from mutators.search.signal import lines_in

_MOST_CAUSES = 200  # distinct ones; any more are counted together


@dataclass
class Progress:
    bucket_index: BucketIndex
    time_limit: float
    known_issues: Sequence[KnownIssue] = ()
    campaign: str = ""
    counts_old_buckets: bool = False  # whether a gate fails on a bucket that the corpus had already
    has_base: bool = False  # with --against, every finding is a regression, which no mark or known issue excuses
    roster: Roster = field(default_factory=Roster)
    by_mode: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by target, mode and verdict
    by_device: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by device, target and mode
    unsupported: Counter[tuple[str, str]] = field(default_factory=Counter)
    findings: set[str] = field(default_factory=set)  # the ids of this campaign's
    hit_buckets: Counter[str] = field(default_factory=Counter)
    ops: int = 0
    kept: int = 0
    unconfirmed: int = 0
    unsettled: int = 0
    inherited: int = 0
    partly_checked: int = 0
    checked: dict[str, Numbers] = field(default_factory=lambda: defaultdict(Numbers))  # by target
    doubts: dict[tuple[str, str], None] = field(default_factory=dict)  # by target, why a gate cannot pass
    has_machine_fault: bool = False
    internal_errors: Counter[str] = field(default_factory=Counter)  # by cause
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the notices that the summary repeats
    workers: int = 0
    activities: dict[int, Activity] = field(default_factory=dict)  # by worker
    offered: dict[tuple[str, str], None] = field(default_factory=dict)  # the optimised modes that some worker has had
    accounts: dict[str, Account] = field(default_factory=lambda: defaultdict(Account))  # by target
    entries: set[tuple[str, str]] = field(default_factory=set)  # by target, those of its catalogue that ran
    stage_seconds: dict[str, float] = field(default_factory=dict)
    retests: list[Observation] = field(default_factory=list)
    retests_left: int = 0  # the buckets that wait for a retest
    interrupted: bool = False
    stopped_at_first: bool = False
    started: float | None = None  # on time.monotonic(), at the first graph of an optimised mode
    ended: float | None = None

    def __post_init__(self) -> None:
        buckets = self.bucket_index.buckets()
        self._old_buckets = {bucket.id for bucket in buckets if self._is_old(bucket)}
        # A campaign that is resumed still answers for what its earlier runs found.
        self.findings |= {one.id for bucket in buckets for one in bucket.summaries if one.campaign == self.campaign}
        self.hit_buckets += self.bucket_index.corpus.hits(self.campaign)
        self._found_at: dict[str, float] = {}  # by finding, in the campaign's seconds
        self.tally = GraphTally()

    def _is_old(self, bucket: Bucket) -> bool:
        """Whether the corpus had it before this campaign."""
        earlier = [finding for finding in bucket.summaries if finding.campaign != self.campaign]
        ours = [finding.found_at for finding in bucket.summaries if finding.campaign == self.campaign]
        if ours:
            earlier = [finding for finding in earlier if finding.found_at < min(ours)]
        return bool(earlier)

    def note_finding(self, finding: str) -> None:
        self.findings.add(finding)
        self._found_at.setdefault(finding, self.seconds)

    def seconds_since_newest(self, buckets: Iterable[Bucket]) -> float | None:
        """Gives the time since this run first met the latest of these buckets, or None if it has met none.

        It goes by the buckets as they are now, so a finding that has turned out to be a duplicate no longer counts.
        """
        times = ([self._found_at[one] for one in bucket.findings if one in self._found_at] for bucket in buckets)
        firsts = [min(its_times) for its_times in times if its_times]
        return self.seconds - max(firsts) if firsts else None

    def note_trouble(self, trouble: InternalError) -> bool:
        """Counts it by its cause. Returns whether that cause is among those that are told apart."""
        self.has_machine_fault = self.has_machine_fault or trouble.is_machine_fault
        is_counted = trouble.cause in self.internal_errors or len(self.internal_errors) < _MOST_CAUSES
        self.internal_errors[trouble.cause if is_counted else "other causes"] += 1
        return is_counted

    def fault_that_fails_it(self, *, is_gate: bool) -> str:
        """Gives the commonest fault of misfuse's or the machine's, if the faults make the campaign fail.

        A campaign goes on without the graphs that a lost worker held, unless it has judged no others. But a gate cannot
        tell what they would have shown, unless it has a finding to fail on anyway.
        """
        if is_gate and self.failing():
            return ""
        if self.has_machine_fault or (self.internal_errors and (is_gate or not self.done)):
            return self.internal_errors.most_common(1)[0][0]
        return ""

    def note_record(self, record: logging.LogRecord) -> bool:
        """Keeps what was logged, and returns whether it is new. Every worker may log the same."""
        if record.getMessage() in self.notices:
            return False
        self.notices.append(record.getMessage())
        if record.levelno >= logging.WARNING:
            self.warnings.append(record.getMessage())
        return True

    def note_offer(self, target: Target, names: Sequence[str]) -> None:
        framework = target.framework
        modes = [mode for mode in framework.modes if mode.name in names and mode is not framework.baseline_of(mode)]
        self.offered.update(dict.fromkeys((target.label, mode.name) for mode in modes))

    def note_activity(self, worker: int, activity: Activity) -> None:
        self.activities[worker] = activity
        # The first compiler may take a minute to start on a new machine, and a short campaign would end before it.
        if activity.verb == "fuzzing" and (tuple(activity.subject.rsplit(":", 1)) in self.offered or not self.offered):
            self.start_clock()

    def start_clock(self) -> None:
        self.started = self.started or time.monotonic()

    def add(self, stats: BatchStats) -> None:
        for label, blocks in stats.covered.items():
            self.accounts[label].lines.update(lines_in(blocks))
        for label, statements in stats.statements.items():
            self.accounts[label].statements.update(statements)
        for label, version in stats.versions.items():
            self.accounts[label].version = version
        for (label, op, dtype, is_inconclusive), count in stats.op_runs.items():
            self.accounts[label].op_runs[op, dtype, is_inconclusive] += count
        for stage, seconds in stats.seconds.items():
            self.stage_seconds[stage] = self.stage_seconds.get(stage, 0) + seconds
        self.by_mode.update(stats.verdicts)
        self.by_device.update(stats.by_device)
        self.unsupported.update(stats.unsupported)
        self.ops += stats.ops
        self.entries |= stats.entries
        self.unconfirmed += stats.unconfirmed
        self.unsettled += stats.unsettled
        self.inherited += stats.inherited
        self.partly_checked += stats.partly_checked
        for label, number in stats.checked:
            self.checked[label].add([number])
        for label, depth, number in stats.graphs:
            self.tally.add(depth, number)
            self.accounts[label].tally.add(depth, number)
        for (bucket, _), count in stats.hits.items():
            self.bucket_index.hits[bucket] += count
            self.hit_buckets[bucket] += count

    @property
    def graphs_run(self) -> int:
        """A campaign without optimised modes has only its baseline's to count."""
        return self.graphs if self.offered else self.baseline_only

    @property
    def line_counts(self) -> dict[str, int]:
        """By target, how many of its compiler's lines have run."""
        return {label: len(account.lines) for label, account in self.accounts.items() if account.lines}

    @property
    def entry_counts(self) -> Counter[str]:
        return Counter(target for target, _ in self.entries)

    @property
    def graphs(self) -> int:
        return self.tally.counts.judged

    @property
    def screened(self) -> int:
        """Those that no whole optimised mode ran, but a part of one."""
        return self.tally.counts.screened

    @property
    def baseline_only(self) -> int:
        return self.tally.counts.baseline_only

    @property
    def done(self) -> int:
        """What counts toward --graphs."""
        return self.graphs + self.screened if self.offered else self.baseline_only

    @property
    def runs_by_mode(self) -> dict[tuple[str, str], int]:
        """For each optimised mode, how many graphs it has judged."""
        runs = dict.fromkeys(self.offered, 0)
        for (target, mode, verdict), count in self.by_mode.items():
            if (target, mode) in runs and is_judged(verdict):
                runs[target, mode] += count
        return runs

    @property
    def seconds(self) -> float:
        return 0.0 if self.started is None else (self.ended or time.monotonic()) - self.started

    @property
    def seconds_left(self) -> float:
        return self.time_limit - self.seconds

    @property
    def verdicts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (_, _, verdict), count in self.by_mode.items():
            counts[verdict] += count
        return counts

    def buckets(self) -> list[Bucket]:
        """Those that this campaign found or hit again, but for the known issues."""
        silenced, hits = {} if self.has_base else self.bucket_index.silenced_by(self.known_issues), self._hits()
        met = [bucket for bucket in self.bucket_index.buckets() if hits[bucket.id] or self.came_back(bucket)]
        return [bucket for bucket in met if bucket.id not in silenced]

    def known_hits(self) -> list[tuple[KnownIssue, int]]:
        hits = self._hits()
        return [
            (issue, sum(hits[bucket] for bucket in self.bucket_index.buckets_of(issue))) for issue in self.known_issues
        ]

    def _hits(self) -> Counter[str]:
        hits = Counter(map(self.bucket_index.current, self.findings))
        for bucket, count in self.hit_buckets.items():
            hits[self.bucket_index.current(bucket)] += count
        return hits

    def is_new(self, bucket: Bucket) -> bool:
        """A bug that was fixed is new if it comes back."""
        return bucket.id not in self._old_buckets or self.came_back(bucket)

    def came_back(self, bucket: Bucket) -> bool:
        comeback = bucket.history.comeback
        return comeback is not None and comeback.campaign == self.campaign and bucket.status not in DISMISSED

    def failing(self) -> list[Bucket]:
        """The buckets that fail a gate. One that is closed as fixed still does if it shows, as on an older release."""
        bugs = bugs_among(self.buckets())
        if self.has_base:
            return bugs
        return [bug for bug in bugs if self.is_new(bug) or (self.counts_old_buckets and bug.status not in DISMISSED)]
