"""Derivatives in graphs where a framework sends zeros along paths that the reference does not follow.

The backward pass of a loop or a branch gets zeros for each result that nothing uses, and forward mode gives zeros to
values that do not vary. So do a backward of one's own, and the part of a graph that comes before a graph break.
Zero times an infinite derivative is NaN, and frameworks differ in which zeros they leave out.
So in such a graph, a derivative is judged only if every value and every op's own derivative is finite.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.gradients import gradients_of_zeros
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops.record import DataMovement
from fuzzer.graph.regions import has_second_order
from fuzzer.graph.transforms import has_transforms
from oracles.envelope.interval import MAY_NAN, NONFINITE, UNDEFINED, Interval

# Their derivatives are finite wherever their operands are.
_TAME_FAMILIES = ("selection", "cast", "matmul", "gather", "scatter", "sorting", "creation")
_TAME_OPS = (
    *("add", "subtract", "multiply", "negative", "square", "abs", "maximum", "minimum", "relu"),
    *("sum", "mean", "max", "min", "cumulative_sum", "linear", "conv2d", "max_pool2d", "avg_pool2d"),
)


def may_send_zeros(graph: Graph) -> bool:
    if not graph.gradients:
        return any(node.op == "jvp" for node in graph.ops)
    if any(node.op in ("custom_gradient", "graph_break") for node in graph.ops):
        return True
    return has_transforms(graph) or has_second_order(graph)


def must_be_finite(xp: Calculus, graph: Graph, values: Mapping[str, Any]) -> Iterator[Any]:
    """Yields each float value of a graph without transforms, and then what its ops make of gradients of zeros."""
    nodes = [node for node in graph.split_results().nodes if node.type.dtype.is_float and not node.is_gradient]
    yield from (values[node.name] for node in nodes)
    for node in nodes:
        if not _is_tame(node):
            yield from gradients_of_zeros(xp, node, values)


def _is_tame(node: Node) -> bool:
    if node.is_leaf or node.op in _TAME_OPS or node.family in _TAME_FAMILIES:
        return True
    return isinstance(node.record.error, DataMovement)


def is_finite(value: Interval) -> bool:
    return not (value.flags & (MAY_NAN | NONFINITE | UNDEFINED)).any() and bool(np.isfinite(value.magnitude).all())
