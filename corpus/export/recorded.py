"""The reference of a finding with native calls, as far as its row holds it. The rest would need the framework."""

from collections.abc import Iterator

from corpus.store.finding import Finding, array_named
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array, TensorType
from oracles.envelope.interval import Interval, interval
from oracles.verdicts import Place


class RecordedReference:
    """Answers the few questions that evidence asks of a reference, for the one tensor that was wrong."""

    def __init__(self, graph: Graph, finding: Finding) -> None:
        self.graph, self._finding = graph, finding

    def type_at(self, place: Place) -> TensorType:
        plain = self._stored("plain")
        return TensorType(plain.shape, plain.dtype.name)

    def unchanged(self, place: Place) -> Array | None:
        return self._stored("plain") if self._finding.verdict == "clobbered-input" else None

    def bounds(self, place: Place) -> Iterator[Interval]:
        return self.bands(place)

    def bands(self, place: Place) -> Iterator[Interval]:
        lo, hi, flags, plain = map(self._stored, ("lo", "hi", "flags", "plain"))
        if not lo.shape == hi.shape == flags.shape == plain.shape:
            raise InputError(f"the bounds of finding {self._finding.id} are damaged")
        yield interval(lo, hi, flags, plain.dtype.name)

    def _stored(self, name: str) -> Array:
        return array_named(name, self._finding.expected)
