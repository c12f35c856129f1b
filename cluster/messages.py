"""What the coordinator and its workers send each other."""

from collections import Counter
from dataclasses import dataclass, field

from corpus.store.finding import Finding
from corpus.store.passing import Passing
from mutators.search.chooser import Guidance
from mutators.search.signal import SearchReport


@dataclass(frozen=True)
class TargetModes:
    """Some modes of one target, which run after their baseline."""

    target: int  # its place among the campaign's targets
    modes: tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """Graphs by number, each to be run in all of these targets' modes."""

    indices: range
    targets: tuple[TargetModes, ...]
    rename: bool = False  # whether they also run under other names
    shared: tuple[str, ...] = ()  # as text, graphs that the user gave or that showed a bug in another target
    guidance: Guidance = field(default_factory=Guidance)
    guided: bool = False  # whether the worker may draw again, by what it has seen in the block's one mode


# A confirmed finding is a task too: its worker was lost before it had shrunk it.
Task = Block | Finding


@dataclass(frozen=True)
class Ready:
    """A worker has started. What it can run depends on its node and its device."""

    device: str
    targets: tuple[TargetModes, ...]  # all the modes of each target that it has


@dataclass
class BatchStats:
    """What a worker has judged since its last such message."""

    verdicts: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by target, mode and verdict
    unsupported: Counter[tuple[str, str]] = field(default_factory=Counter)  # by target and "op:dtype"
    hits: Counter[tuple[str, str]] = field(default_factory=Counter)  # failures of known buckets, by bucket and mode
    unconfirmed: int = 0  # failures that did not show again in a fresh runner
    inherited: int = 0  # failures that the target of --against has too
    passing: list[Passing] = field(default_factory=list)  # a sample
    graphs: set[int] = field(default_factory=set)  # the numbers of those that an optimised mode judged
    baseline_graphs: set[int] = field(default_factory=set)
    ops: int = 0  # in the generated graphs that optimised modes judged, once for each mode
    search: dict[str, SearchReport] = field(default_factory=dict)  # by framework


@dataclass(frozen=True)
class InternalError:
    """A fault of misfuse's or the machine's, which cost some graphs. Never a finding."""

    message: str


@dataclass(frozen=True)
class Notice:
    """Something that the user should hear once, such as that a framework is left out."""

    message: str
    is_transient: bool = False  # it tells of progress, so the summary does not repeat it


@dataclass(frozen=True)
class Done:
    """The worker's task is finished."""


@dataclass(frozen=True)
class Gone:
    """The worker died or was retired, and its task with it."""


Event = Ready | BatchStats | Finding | InternalError | Notice | Done | Gone
