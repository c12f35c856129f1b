"""Decomposes ops into simpler ones, for the evaluator and for frameworks that do not have them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.gradients import gradient
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Composite, Op
from fuzzer.graph.ops.transforms import TRANSFORMS
from fuzzer.graph.rewrite.fallbacks import FALLBACKS
from fuzzer.graph.rewrite.unroll import unrolled
from fuzzer.graph.types import Array, DType, Shape

BACKWARD = "d_"  # the nodes of an op's derivative are named with this and that op's name
PART = "part"  # and those of a composite op with this
_PLAIN_OPS = OPS.keys() - {"grad", *TRANSFORMS}


@dataclass(frozen=True, eq=False)
class _Value:
    name: str
    shape: Shape
    dtype: DType


class _Nodes(Calculus):
    def __init__(self, graph: Graph, kept: Collection[str], limited: bool) -> None:
        self.builder = Builder(limited=limited)
        self.stem = PART
        self._taken, self._kept = graph.by_name, kept

    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> _Value:
        if isinstance(op.error, Composite) and op.name not in self._kept:
            return op.error.expand(self, *args, **attrs)
        # A framework's own pad is often faulty, and must not get the blame for a layer that has none of its own.
        if op.name in FALLBACKS and (op.name not in self._kept or op.name == "pad"):
            return FALLBACKS[op.name](self, *args, **attrs)
        operands = [arg.name if isinstance(arg, _Value) else arg for arg in args]
        return self.value(self.builder.apply(op.name, operands, attrs, name=self._new_name()))

    def constant(self, array: Array, dtype: str) -> _Value:
        return self.value(self.builder.constant(Data.of(array, dtype), self._new_name()))

    def value(self, name: str) -> _Value:
        return _Value(name, self.builder.type_of(name).shape, self.builder.type_of(name).dtype)

    def start_backward(self, node: Node) -> None:
        self.stem = BACKWARD + node.op

    def _new_name(self) -> str:
        name = f"{self.stem}_{len(self.builder.nodes)}"
        while name in self._taken:
            name += "_"
        return name


def can_decompose(op: str) -> bool:
    return op in (*FALLBACKS, "grad", *TRANSFORMS) or (op in OPS and isinstance(OPS[op].error, Composite))


def decomposed(graph: Graph, kept: Collection[str] = _PLAIN_OPS, *, limited: bool = False) -> Graph:
    """Every node keeps its name, and the ops in `kept` stay. No write may come near a gradient."""
    graph = unrolled(graph, lambda node: node.op not in kept)
    if graph.gradients and "grad" not in kept:  # a spelled-out backward pass reads values from inside every body
        graph, kept = unrolled(graph, lambda _: True), {op for op in kept if OPS[op].body == "never"}
    xp, values = _Nodes(graph, kept, limited), dict[str, Any]()
    for node in graph.split_results(lambda node: any(part.op not in kept for part in node.parts)).nodes:
        xp.stem, xp.builder.within = PART, node.within
        if node.is_gradient and "grad" not in kept:
            result = gradient(xp, graph, node, values)
        elif node.is_leaf or node.op in kept or not can_decompose(node.op):
            result = xp.value(xp.builder.copy(node))
        else:
            result = xp.apply(node.record, node.map_operands(values.__getitem__), node.attrs)
        if result.name != node.name:
            xp.builder.apply("copy", [result.name], {}, name=node.name)
        values.update((name, xp.value(name)) for name in node.names)
    return xp.builder.finish(graph.outputs, graph.steps)
