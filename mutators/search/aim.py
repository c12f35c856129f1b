"""Keeps the graphs that come near a patch's lines, and favours the nearest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzer.targets.patches.changes import ChangedLine
from mutators.search.signal import lines_in

_MOST_PATHS, _GRAPHS_FOR_PATH = 2000, 16
_TOURNAMENT_SIZE = 4


def nearness(changes: Sequence[ChangedLine], blocks: Iterable[str]) -> float:
    """Each changed statement that ran counts 1. One whose function ran counts less, by the lines that were lacking."""
    lines, total = lines_in(blocks), 0.0
    for file, statement, function in {(one.file, one.statement, one.function) for one in changes if not one.unseen}:
        assert function is not None
        gaps = [
            abs(line - statement) for name, line in lines if name == file and function.first <= line <= function.last
        ]
        total += 1 / (1 + min(gaps)) if gaps else 0
    return total


@dataclass
class _Path:
    nearness: float
    graphs: list[str] = field(default_factory=list)
    uses: int = 0


class AimedPool:
    """Graphs are grouped by their path through the changed functions, so that a rare branch gets its share."""

    def __init__(self, changes: Sequence[ChangedLine], rng: Random) -> None:
        self._changes, self._rng = changes, rng
        self._paths: dict[frozenset[str], _Path] = {}

    def add(self, graph: str, blocks: frozenset[str]) -> None:
        if blocks not in self._paths and len(self._paths) < _MOST_PATHS:
            self._paths[blocks] = _Path(nearness(self._changes, blocks))
        if path := self._paths.get(blocks):
            path.graphs = [*path.graphs, graph][-_GRAPHS_FOR_PATH:]

    def pick_parent(self) -> str | None:
        if not self._paths:
            return None
        drawn = self._rng.choices(list(self._paths.values()), k=_TOURNAMENT_SIZE)
        path = max(drawn, key=lambda one: one.nearness**2 / (1 + one.uses))
        path.uses += 1
        return self._rng.choice(path.graphs)
