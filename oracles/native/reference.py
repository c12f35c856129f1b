"""What a graph with native calls may give: what its framework's baseline gives, up to simulated rounding."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.native import EagerDied
from fuzzer.graph.rewrite.editing import with_operation
from fuzzer.graph.types import Array, GraphError
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.shadows import PlainRun, ShadowKind, ShadowRuns, plain_runs, shadow_runs
from fuzzer.targets.run.session import Session
from mutators.shrink.shapes import with_leaves
from oracles.native.shadowed import ShadowReference
from oracles.reference import Observed, excused, observed_in
from oracles.verdicts import Judgement, Place

# What a compiler may do with a call that eager should have refused. A crash or a wrong value is never among them.
_OF_INVALID_CALL = ("error", "wrong-shape", "wrong-dtype")


class GraphRuns:
    """Runs of a graph's program in its framework's baseline."""

    def __init__(self, graph: Graph, session: Session, baseline: Mode) -> None:
        self._graph, self._session, self._baseline = graph, session, baseline
        self._observed = observed_in(graph)

    def plain(self) -> Sequence[PlainRun]:
        return plain_runs(self._session, self._graph, self._baseline)

    def shadows(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        return shadow_runs(self._session, self._graph, self._baseline, call, kind, seeds)

    def observed(self, call: int) -> Sequence[Observed]:
        return self._observed

    def passed_in(self, place: Place) -> Array:
        return self._graph.calls[place.call][self._graph.observed[place.position]].array


class NativeReference(ShadowReference):
    is_native = True

    def __init__(self, graph: Graph, session: Session, baseline: Mode) -> None:
        name = baseline.name if "eager" in baseline.name else "the unoptimised run"
        super().__init__(GraphRuns(graph, session, baseline), name)
        self.graph, self.baseline = graph, baseline

    def serves(self, baseline: Mode) -> bool:
        return baseline is self.baseline

    def under(self, allowances: Sequence[Allowance]) -> "NativeReference":
        return self

    def why_not_worth_running(self, call: int) -> str:
        """A call that kills eager is kept, so that the baseline's own run reports it."""
        return "" if self.plain(call).is_fatal else self.failure or self.why_undefined(call)

    def excuse(self, fault: Judgement) -> Judgement | None:
        if other := super().excuse(fault):
            return other
        if fault.verdict in _OF_INVALID_CALL and self.is_accepted_by_accident:
            return excused(fault, f"{self.name} takes this call only because an operand is empty")
        if fault.verdict in _OF_INVALID_CALL and self.takes_a_short_cut:
            return excused(fault, f"{self.name} takes these integers only because a factor is 0 or 1")
        return None

    @cached_property
    def is_accepted_by_accident(self) -> bool:
        """Kernels often return early for an empty operand, before they check the rest of their arguments."""
        if not any(node.type.size == 0 for node in self.graph.nodes if node.is_leaf):
            return False
        try:
            with_leaves(self.graph, _filled_if_empty)
        except GraphError as error:
            return not isinstance(error, EagerDied)
        return False

    @cached_property
    def takes_a_short_cut(self) -> bool:
        """Kernels may return early for a factor of 0 or 1, before they refuse integers that any other would scale."""
        for node in (node for node in self.graph.native_calls if not node.dtype.is_float):
            if any(map(_is_zero_or_one, node.operation.atoms)):
                halved = node.operation.mapped(lambda atom: 0.5 if _is_zero_or_one(atom) else atom)
                try:
                    with_operation(self.graph, node, halved)
                except GraphError as error:
                    return not isinstance(error, EagerDied)
        return False


def _filled_if_empty(_node: Node, array: Array) -> Array:
    return array if array.size else np.ones([size or 2 for size in array.shape], array.dtype)


def _is_zero_or_one(atom: object) -> bool:
    return isinstance(atom, float) and atom in (0, 1)
