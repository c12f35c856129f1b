"""What the coordinator and its workers send each other."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from cluster.jobs import Duplicate, Job, TargetModes
from corpus.replay.run import Replayed
from corpus.store.builds import Build
from corpus.store.finding import Finding
from corpus.store.history import Observation
from corpus.store.passing import Passing
from fuzzer.targets.patches.changes import ChangedLine
from mutators.search.signal import SearchReport
from mutators.sweep.plan import Outline
from oracles.investigate.records import KnownBug

# What gave a graph a verdict: a whole optimised mode, a part of one, or a baseline.
Depth = Literal["judged", "screened", "baseline"]


@dataclass(frozen=True)
class Ready:
    """What a worker can run, which depends on its node and its device. It is sent again if that turns out less."""

    device: str
    targets: tuple[TargetModes, ...]  # all the modes of each target that it has
    on_cpu: tuple[int, ...] = ()  # for a worker with a GPU, the targets that cannot use it

    def device_of(self, target: int) -> str:
        return "cpu" if target in self.on_cpu else self.device


@dataclass(frozen=True)
class Located:
    """Where the lines of --diff are in one target."""

    target: int
    version: str
    changes: tuple[ChangedLine, ...]


@dataclass
class BatchStats:
    """What a worker has judged since its last such message."""

    verdicts: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by target, mode and verdict
    # By device, target and mode: the runs that passed or failed. A baseline counts only if it is what is tested.
    by_device: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    unsupported: Counter[tuple[str, str]] = field(default_factory=Counter)  # by target and "op:dtype"
    hits: Counter[tuple[str, str]] = field(default_factory=Counter)  # failures of known buckets, by bucket and mode
    seen: set[tuple[str, Build]] = field(default_factory=set)  # those buckets, with the builds that had them
    unconfirmed: int = 0  # failures that did not show again in a fresh runner
    inherited: int = 0  # failures that the base has too
    unsettled: int = 0  # failures that there was no time to confirm
    partly_checked: int = 0  # runs that are `ok`, although some output has no defined value
    checked: set[tuple[str, int]] = field(default_factory=set)  # by target, the graphs that count for a gate
    passing: list[Passing] = field(default_factory=list)  # a sample
    graphs: set[tuple[str, Depth, int]] = field(default_factory=set)  # each one's target, how far it got, and number
    entries: set[tuple[str, str]] = field(default_factory=set)  # by target, those of its catalogue that were compiled
    ops: int = 0  # in the generated graphs that optimised modes judged, once for each mode
    search: dict[str, SearchReport] = field(default_factory=dict)  # by target
    covered: dict[str, set[str]] = field(default_factory=dict)  # by target, the blocks that this worker newly reached
    statements: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # by target and new file, all its lines
    reaching: set[tuple[str, str]] = field(default_factory=set)  # the targets' modes in which a changed function ran
    # By target, op, dtype and whether the verdict was inconclusive: the runs of optimised modes that had it.
    op_runs: Counter[tuple[str, str, str, bool]] = field(default_factory=Counter)
    outlines: dict[tuple[str, str], Outline] = field(default_factory=dict)  # by target and mode, its planned sweep
    versions: dict[str, str] = field(default_factory=dict)  # by target
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by stage of the worker's loop


@dataclass(frozen=True)
class Activity:
    """What the worker does from now on."""

    verb: Literal["starting", "fuzzing", "confirming", "replaying", "retesting", "shrinking"]
    subject: str


@dataclass(frozen=True)
class InternalError:
    """A fault of misfuse's or the machine's, which cost some graphs. Never a finding."""

    message: str  # its last line names the cause
    is_machine_fault: bool = False  # such as a full disk, which the user must mend

    @property
    def cause(self) -> str:
        return self.message.strip().rpartition("\n")[2][:300]


@dataclass(frozen=True)
class Doubt:
    """Something that may hide a failure on this target, so that a gate cannot pass."""

    target: str
    reason: str


@dataclass(frozen=True)
class Evicted:
    """To save memory, the worker has ended this target's processes. Its next job there pays for a start."""

    target: int


@dataclass(frozen=True)
class Done:
    """The worker's job is finished."""


@dataclass(frozen=True)
class Gone:
    """The worker died or was retired, and its job with it."""


_News = Located | Activity | BatchStats | Finding | Duplicate | Replayed | InternalError | Doubt | logging.LogRecord
Event = _News | Observation | Ready | Evicted | Done | Gone

# What a supervisor sends a worker: a job with the campaign's seconds that are left, bugs to learn, or None to close.
Order = tuple[Job, float] | list[KnownBug] | None


class WorkerDied(Exception):
    """The worker's process has ended, or has met a bug of misfuse's outside any job."""


@dataclass(frozen=True)
class Report:
    """What a worker sends its supervisor, every few seconds at least."""

    messages: list[Event | Exception]  # an exception says why the worker cannot go on
    is_advancing: bool = True  # False if it has only run misfuse's own code since its last report, with no result
