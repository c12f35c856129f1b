"""A plain NumPy evaluator: one permitted result for every node. Oracles use the envelope instead."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Algebra
from fuzzer.graph.calls import typed_for
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Number, Operand
from fuzzer.graph.ops.record import Composite, Op
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.types import FLOATS, Array, GraphError, cast, dtype_of

# Looked up as dtypes, since NumPy takes longer to spell a dtype's name than to run most ops on a small tensor.
_NARROW_FLOATS = {dtype_of(name).numpy for name in FLOATS if name != "float64"}


class _Plain(Algebra):
    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Array:
        return meaning_of(op, args, attrs)


def meaning_of(op: Op, args: Any, attrs: Mapping[str, Any]) -> Array:
    """The op's result, with floats worked out in float64 and not yet rounded to the node's dtype."""
    operands = [None if arg is None else _widened(np.asarray(arg)) for arg in args]
    if isinstance(op.error, Composite):
        return np.asarray(op.error.expand(_Plain(), *operands, **attrs))
    assert op.numpy is not None
    return np.asarray(op.numpy(*operands, **attrs))


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype in _NARROW_FLOATS else array


def _array_of(operand: Operand, values: Mapping[str, Array]) -> Array | None:
    if isinstance(operand, Number):
        return cast(operand.value, operand.type.dtype)
    return None if operand is None else values[operand.name]


def _step(node: Node, values: dict[str, Array]) -> None:
    op = node.record
    operands = [_array_of(operand, values) for operand in node.operands]
    if op.view and op.numpy:
        result = op.numpy(*operands, **node.attrs)
        values[node.name] = result if isinstance(result, np.ndarray) else np.array(result)
    elif node.is_write:
        values[node.reads[0]][...] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)
    else:
        values[node.name] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)


def _gradients(graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
    names = tuple(node.name for node in graph.gradients)
    backward = decomposed(without_writes(Graph(graph.nodes, names)).graph)
    values = evaluate(backward, call)
    return {name: values[output] for name, output in zip(names, backward.outputs, strict=True)}


def recorded_values(graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
    """Each value as it was when it was made. A graph with native calls is run by its framework."""
    if graph.eager:
        return graph.eager.recorded_values(graph, call)
    if any(node.native for node in graph.nodes):
        raise GraphError("only its framework can run a native call")
    record: dict[str, Array] = {}
    evaluate(graph, call, record)
    return record


def evaluate(
    graph: Graph, call: Mapping[str, Data] | None = None, record: dict[str, Array] | None = None
) -> dict[str, Array]:
    """Every value as it stands after the last node. `record` gets each one as it was when it was made."""
    call = graph.calls[0] if call is None else call
    values: dict[str, Array] = {}
    gradients = _gradients(typed_for(graph, call), call) if graph.gradients else {}
    with np.errstate(all="ignore"):
        for node in graph.split_results().nodes:
            if node.data is not None:
                values[node.name] = call.get(node.name, node.data).array.copy()
            elif node.is_gradient:
                values[node.name] = gradients[node.name]
            else:
                _step(node, values)
            if record is not None and not node.is_write:
                record[node.name] = values[node.name].copy()
    return values
