"""What a graph reached, and how a worker reports it to the seed pool."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Signal:
    """A set of short texts for each channel of feedback."""

    features: set[str] = field(default_factory=set)  # what the graph asks of a compiler; see features.py
    activity: set[str] = field(default_factory=set)  # what a probe saw the compiler do with it
    blocks: set[str] = field(default_factory=set)  # the basic blocks of the compiler's code that ran for it

    def __bool__(self) -> bool:
        return bool(self.features or self.in_compiler)

    def __sub__(self, seen: "Signal") -> "Signal":
        return Signal(self.features - seen.features, self.activity - seen.activity, self.blocks - seen.blocks)

    @property
    def in_compiler(self) -> int:
        """How much of it was seen inside a compiler. That says more about a graph than its features do."""
        return len(self.activity) + len(self.blocks)

    def update(self, other: "Signal") -> None:
        self.features |= other.features
        self.activity |= other.activity
        self.blocks |= other.blocks


def lines_in(blocks: Iterable[str]) -> set[tuple[str, int]]:
    """The file and first line of each statement, from blocks such as "package/module.py:12,13"."""
    parts = (block.rpartition(":") for block in blocks)
    return {(file, int(line)) for file, _, lines in parts for line in lines.split(",")}


@dataclass(frozen=True)
class SeedCandidate:
    """A graph that passed, with the signal that it was the first to reach."""

    graph: str
    signal: Signal
    mutators: tuple[str, ...] = ()  # those that made it, if it is a mutant of a seed


@dataclass
class SearchReport:
    """What one worker has learned on one target since its last report."""

    candidates: list[SeedCandidate] = field(default_factory=list)
    mutations: Counter[str] = field(default_factory=Counter)  # by mutator, how many of its mutants ran
    findings: Counter[str] = field(default_factory=Counter)  # by mutator, how many of its mutants gave a finding
    # Graphs that passed through a function that a patch changed, with the blocks that they ran there.
    near: list[tuple[str, frozenset[str]]] = field(default_factory=list)
