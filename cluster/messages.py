"""What the coordinator and its workers send each other."""

from collections import Counter
from dataclasses import dataclass, field

from corpus.finding import Finding


@dataclass(frozen=True)
class Lane:
    """Some modes of one target, which run after their baseline."""

    target: int  # its place among the campaign's targets
    modes: tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """Graphs by number, each to be run in all of these lanes."""

    indices: range
    lanes: tuple[Lane, ...]
    rename: bool = False  # whether they also run under other names


@dataclass
class Judged:
    verdicts: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by target, mode and verdict
    unsupported: Counter[tuple[str, str]] = field(default_factory=Counter)  # by target and "op:dtype"
    graphs: set[str] = field(default_factory=set)  # the digests of those that an optimised mode judged
    baseline_graphs: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Hit:
    """A failure that was recognised as a known bucket."""

    bucket: str
    mode: str


@dataclass(frozen=True)
class Unconfirmed:
    """A failure that did not show again in a fresh runner."""

    target: str
    mode: str


@dataclass(frozen=True)
class Trouble:
    """A fault of misfuse's or the machine's, which cost some graphs. Never a finding."""

    message: str


Event = Judged | Finding | Hit | Unconfirmed | Trouble
