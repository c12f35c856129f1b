"""What one graph may give, on each of its calls."""

from dataclasses import dataclass
from functools import cached_property

from fuzzer.graph.calls import first_call, typed_for
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.types import Array
from fuzzer.targets.framework import Framework
from oracles.envelope import envelope
from oracles.envelope.interval import Context, Interval
from oracles.verdicts import Place


@dataclass(frozen=True)
class Permitted:
    """The envelope of one call."""

    intervals: list[Interval | None]  # in the order of Graph.observed; None for an input that must come back unchanged
    context: Context


class Reference:
    """Works out each envelope when it is first needed, and keeps it for the graph's other modes.

    A call's number may be one past the graph's last, for the repeat of the first that every program ends with.
    """

    def __init__(self, graph: Graph, framework: Framework | None = None) -> None:
        self.graph = graph
        habits = ("sums_in_half", "matmuls_in_half", "library_errors") if framework else ()
        self._habits = {name: getattr(framework, name) for name in habits}
        self._typed = [typed_for(graph, call) for call in graph.calls]
        self._functional = {typed: without_writes(first_call(typed)) for typed in dict.fromkeys(self._typed)}
        self._permitted: dict[tuple[int, bool], Permitted] = {}

    def as_written(self, call: int) -> Permitted:
        return self._envelope(call % len(self._typed), rewrites=False)

    def rewritten(self, call: int) -> Permitted:
        return self._envelope(call % len(self._typed), rewrites=True)

    def node_at(self, place: Place) -> Node:
        """With the type that it has in that call."""
        return self._typed[place.call % len(self._typed)].by_name[self.graph.observed[place.position]]

    def passed_in(self, place: Place) -> Array:
        return self.graph.calls[place.call % len(self._typed)][self.graph.observed[place.position]].array

    @cached_property
    def may_raise_reason(self) -> str | None:
        """Why a framework may raise or crash on this graph, if it may."""
        contexts = [self.rewritten(call).context for call in range(len(self.graph.calls))]
        return next((", ".join(dict.fromkeys(context.undefined)) for context in contexts if context.may_raise), None)

    @cached_property
    def undefined(self) -> str:
        """Why some element has no defined value, if one has none."""
        contexts = [self.rewritten(call).context for call in range(len(self.graph.calls))]
        return ", ".join(dict.fromkeys(reason for one in contexts for reason in one.undefined))

    def _envelope(self, call: int, *, rewrites: bool) -> Permitted:
        if (call, rewrites) not in self._permitted:
            context, functional = Context(rewrites, **self._habits), self._functional[self._typed[call]]
            graph, updated = functional.graph, functional.updated
            intervals = envelope(graph, self.graph.calls[call], context)
            inputs = [intervals[updated[node.name]] if node.name in updated else None for node in self.graph.inputs]
            self._permitted[call, rewrites] = Permitted(
                [*(intervals[name] for name in graph.outputs), *inputs], context
            )
        return self._permitted[call, rewrites]
