"""A plain NumPy evaluator: one permitted result for every node. Oracles use the envelope instead."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Composite, Op
from fuzzer.graph.types import FLOATS, Array, cast


class _Plain:
    """The `xp` that a composite op expands into."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        op = OPS[name]
        defaults = {param.name: param.default for param in op.attributes}
        return lambda *args, **attrs: meaning_of(op, args, {**defaults, **attrs})


def meaning_of(op: Op, args: Any, attrs: Mapping[str, Any]) -> Array:
    """The op's result, with floats worked out in float64 and not yet rounded to the node's dtype."""
    operands = [None if arg is None else _widened(np.asarray(arg)) for arg in args]
    if isinstance(op.error, Composite):
        return np.asarray(op.error.expand(_Plain(), *operands, **attrs))
    assert op.meaning is not None
    return np.asarray(op.meaning(*operands, **attrs))


def _widened(array: Array) -> Array:
    return array.astype(np.float64, copy=False) if array.dtype.name in FLOATS else array


def _operands(node: Node, values: Mapping[str, Array]) -> list[Array | None]:
    if not node.reads:
        return []
    # Only where's condition and gather's indices have a dtype of their own, and neither comes last with a scalar.
    dtype = values[node.reads[-1]].dtype.name
    return [None if arg is None else values[arg] if isinstance(arg, str) else cast(arg, dtype) for arg in node.args]


def _step(node: Node, values: dict[str, Array]) -> None:
    op = OPS[node.op]
    operands = _operands(node, values)
    if op.view and op.meaning:
        result = op.meaning(*operands, **node.attrs)
        values[node.name] = result if isinstance(result, np.ndarray) else np.array(result)
    elif node.is_write:
        values[node.reads[0]][...] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)
    else:
        values[node.name] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)


def evaluate(
    graph: Graph, call: Mapping[str, Data] | None = None, record: dict[str, Array] | None = None
) -> dict[str, Array]:
    """Every value as it stands after the last node. `record` gets each one as it was when it was made."""
    call = graph.calls[0] if call is None else call
    values: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            if node.data is not None:
                values[node.name] = call.get(node.name, node.data).array.copy()
            else:
                _step(node, values)
            if record is not None and not node.is_write:
                record[node.name] = values[node.name].copy()
    return values
