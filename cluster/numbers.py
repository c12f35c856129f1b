"""Counts distinct graphs by their numbers."""

from collections.abc import Iterable

from cluster.messages import Depth
from corpus.triage.graph_counts import Graphs

_CHUNK_BITS = 4096


class Numbers:
    """A set of graphs' numbers at a bit each, since a cluster's night has hundreds of millions."""

    def __init__(self) -> None:
        self.count = 0
        self._chunks: dict[int, int] = {}

    def add(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            chunk, bit = divmod(number, _CHUNK_BITS)
            bits = self._chunks.get(chunk, 0)
            if not bits & (1 << bit):
                self.count += 1
                self._chunks[chunk] = bits | (1 << bit)


class GraphTally:
    """Counts each graph once, by the furthest that it got."""

    def __init__(self) -> None:
        self._judged, self._screened_or_more, self._all = Numbers(), Numbers(), Numbers()

    def add(self, depth: Depth, number: int) -> None:
        self._all.add([number])
        if depth != "baseline":
            self._screened_or_more.add([number])
        if depth == "judged":
            self._judged.add([number])

    @property
    def counts(self) -> Graphs:
        judged, screened_or_more = self._judged.count, self._screened_or_more.count
        return Graphs(judged, screened_or_more - judged, self._all.count - screened_or_more)
