"""The reference of a finding with native calls, as far as its row holds it. The rest would need the framework."""

from dataclasses import replace

from corpus.store.finding import Finding, array_named
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph, Node, Value
from fuzzer.graph.types import Array, TensorType
from oracles.envelope.interval import Context, Interval, interval
from oracles.reference import Permitted, Reference
from oracles.verdicts import Place


class RecordedReference(Reference):
    """It knows only the one tensor that was wrong."""

    def __init__(self, graph: Graph, finding: Finding) -> None:
        self.graph, self._finding = graph, finding

    def node_at(self, place: Place) -> Node:
        node, plain = self.graph.by_name[self.graph.observed[place.position]], self._stored("plain")
        return replace(node, results=(Value(node.name, TensorType(plain.shape, plain.dtype.name)),))

    def passed_in(self, place: Place) -> Array:
        return self._stored("plain")

    def statistical_band(self, place: Place) -> Interval | None:
        if self._finding.verdict == "clobbered-input":
            return None
        lo, hi, flags, plain = map(self._stored, ("lo", "hi", "flags", "plain"))
        if not lo.shape == hi.shape == flags.shape == plain.shape:
            raise InputError(f"the bounds of finding {self._finding.id} are damaged")
        return interval(lo, hi, flags, plain.dtype.name)

    def as_written(self, call: int) -> Permitted:
        return self.rewritten(call)

    def rewritten(self, call: int) -> Permitted:
        return Permitted([self.statistical_band(Place(call, 0))] * len(self.graph.observed), Context())

    def _stored(self, name: str) -> Array:
        return array_named(name, self._finding.expected)
