"""What one graph may give, on each of its calls."""

from dataclasses import dataclass
from functools import cached_property

from fuzzer.graph.functional import without_writes
from fuzzer.graph.graph import Graph
from oracles.envelope import envelope
from oracles.envelope.span import Context, Span


@dataclass(frozen=True)
class Permitted:
    """The envelope of one call."""

    spans: list[Span | None]  # in the order of Graph.observed; None for an input that must come back unchanged
    context: Context


class Reference:
    """Works out each envelope when it is first needed, and keeps it for the graph's other modes."""

    def __init__(self, graph: Graph, *, sums_in_half: bool = True) -> None:
        self.graph = graph
        self._sums_in_half = sums_in_half
        self._functional = without_writes(graph)
        self._permitted: dict[tuple[int, bool], Permitted] = {}

    def as_written(self, call: int) -> Permitted:
        return self._envelope(call, rewrites=False)

    def rewritten(self, call: int) -> Permitted:
        return self._envelope(call, rewrites=True)

    @cached_property
    def excuse(self) -> str | None:
        """Why a framework may raise or crash on this graph, if it may."""
        contexts = [self.rewritten(call).context for call in range(len(self.graph.calls))]
        return next((", ".join(dict.fromkeys(one.undefined)) for one in contexts if one.may_raise), None)

    def _envelope(self, call: int, *, rewrites: bool) -> Permitted:
        if (call, rewrites) not in self._permitted:
            context = Context(rewrites, self._sums_in_half)
            graph, updated = self._functional.graph, self._functional.updated
            spans = envelope(graph, self.graph.calls[call], context)
            inputs = [spans[updated[node.name]] if node.name in updated else None for node in self.graph.inputs]
            self._permitted[call, rewrites] = Permitted([*(spans[name] for name in graph.outputs), *inputs], context)
        return self._permitted[call, rewrites]
