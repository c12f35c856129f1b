"""The one total order of "simpler". Shrinking ends because every step goes down in it."""

import math

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL, Distribution
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.text.printer import is_uniform
from fuzzer.graph.types import DTYPES, Array
from mutators.shrink.indices import repeated_indices
from mutators.shrink.objects import oddness

# The plainest first. Any dtype that is not named here follows, in the order of its table.
_PLAINEST_DTYPES = tuple(dict.fromkeys(("float32", "int32", "int64", "bool", "float64", "int16", *DTYPES)))
# For each family, the plainest first.
PLAIN_OPS = {
    "binary": ("add", "subtract", "multiply", "maximum"),
    "unary": ("negative", "abs", "square", "sin"),
    "reduction": ("sum", "max", "mean"),
}
# What a large tensor may be drawn from again, the plainest first.
SEEDED = (Distribution("integers", 0, 3), NORMAL)
_SEED_COST = 100  # more than any one number costs


def complexity(graph: Graph) -> tuple[float, ...]:
    leaves = [node for node in graph.nodes if node.is_leaf]
    values = [node.data for node in leaves if node.data]
    values += [data for step in graph.steps for data in step.values.values()]
    return (
        sum(node.is_transform for node in graph.ops),  # so an unrolled loop is simpler, though it has more ops
        len(graph.ops),
        sum(len(node.within) for node in graph.ops),
        len(graph.steps) + len(graph.states),
        sum(node.is_write for node in graph.ops),
        sum(map(oddness, graph.ops)),
        len(graph.outputs),
        sum(map(_op_cost, graph.ops)),
        sum(len(node.operands) + len(node.results) for node in graph.ops),
        len(leaves),
        len(repeated_indices(graph)),
        # A loop of no steps has bugs of its own, so a failure must not slip into one.
        sum(node.attrs["steps"] or math.inf for node in graph.ops if node.op == "while_loop"),
        sum(max(node.type.size, 1) for node in graph.nodes),
        sum(node.type.rank + sum(node.type.shape) + (2 if 0 in node.type.shape else 0) for node in graph.nodes),
        sum(node.op == "constant" for node in leaves),
        sum(map(_attribute_cost, graph.ops)),
        sum(_PLAINEST_DTYPES.index(node.type.dtype) for node in graph.nodes),
        sum(map(_data_cost, values)),
    )


def _op_cost(node: Node) -> int:
    if node.is_write and not node.dialect.is_portable:  # so that it can give way to `x += 1`
        return 1
    plain = PLAIN_OPS.get(node.family, ())
    return plain.index(node.op) if node.op in plain else len(plain)


def _attribute_cost(node: Node) -> int:
    """The length of their text, which a sign, a step or a digit adds to."""
    if not node.dialect.is_portable:
        return len(repr((node.operation.args, tuple(node.attrs.items()))))
    given = [node.attrs[param.name] for param in node.record.attributes if node.attrs[param.name] != param.default]
    return sum(len(repr(value).replace("None", "")) + 1 for value in (*given, *node.numbers.values()))


def _data_cost(data: Data) -> float:
    """In a large tensor, one number throughout is plainest, then a seed, and only then a list of values."""
    if not data.is_large or is_uniform(data.array):
        return _value_cost(data.array)
    if data.seed is None:
        return data.array.size + _value_cost(data.array)
    return _SEED_COST + (SEEDED.index(data.distribution) if data.distribution in SEEDED else len(SEEDED))


def _value_cost(array: Array) -> float:
    """Ones are plainest, then small whole numbers, then short fractions. One number throughout is written once."""
    with np.errstate(all="ignore"):
        values = array.astype(np.float64).ravel()[: 1 if is_uniform(array) else None]
        tenths = np.round(values, 1).astype(array.dtype) == values.astype(array.dtype)
        cost = (values != 1) + np.log2(1 + np.abs(values)) / 64 + (values < 0) + 2 * (values % 1 != 0) + 4 * ~tenths
    return float(np.where(np.isfinite(values), cost, 30).sum())
