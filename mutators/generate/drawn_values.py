"""Puts drawn values in the place of a user's own weights and inputs, so that a graph can be shared."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.distributions import Distribution
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.stored import MOST_LISTED_IN_FINDING
from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import MAX_RANK, Array, GraphError, cast, dtype_of, float_format, int_range
from mutators.shrink.shapes import with_data

_SAMPLED = 10_007
# A tensor is plain if it has one value but for so many elements, and each of its values is a plain number.
_MOST_EXCEPTIONS = 8
# Compilers recognise activations and attention by these constants, and they tell nothing about a model.
_FORMULA_CONSTANTS = (0.044715, 1.702, 1 / 6, math.sqrt(2 / math.pi), *(2 ** (half / 2) for half in range(-20, 21)))


def is_from_a_model(graph: Graph) -> bool:
    """Whether `import` or `minimize` may have written this graph: it has stored values, or their kind of names."""
    has_generated_names = any(re.fullmatch(r"[a-z]\d+", node.name) for node in graph.nodes if node.is_leaf)
    return bool(graph.stored or (not (graph.is_portable or graph.objects) and has_generated_names))


def has_telling_values(graph: Graph) -> bool:
    """Whether some leaf could tell a reader about the model or the data that it came from."""
    sizes = _size_leaves(graph)
    leaves = [(node.name, node.data) for node in graph.nodes if node.data]
    leaves += [item for step in graph.steps for item in step.values.items()]
    return any(name not in sizes and _is_telling(data) for name, data in leaves)


def without_telling_values(graph: Graph, attempt: int = 0) -> Graph:
    """Draws each telling leaf anew, within about the same range. Each attempt gives other values."""
    sizes, places = _size_leaves(graph), {node.name: place for place, node in enumerate(graph.nodes)}

    def drawn(node: Node, data: Data) -> Data:
        if node.name not in sizes and _is_telling(data):
            return drawn_like(data, places[node.name] + attempt * len(places))
        return replace(data, is_stored=data.type.size > MOST_LISTED_IN_FINDING and data.is_stored)

    def stored(node: Node, data: Data) -> Data:
        return Data(drawn(node, data).array, is_stored=True) if data.is_stored else drawn(node, data)

    try:
        return with_data(graph, drawn)
    except GraphError:  # only a graph with stored values may be this large
        return _with_leaves(graph, stored)


def _with_leaves(graph: Graph, changed: Callable[[Node, Data], Data]) -> Graph:
    nodes = tuple(replace(node, data=changed(node, node.data)) if node.data else node for node in graph.nodes)
    return replace(graph, nodes=nodes, steps=graph.changed_steps(changed))


def _size_leaves(graph: Graph) -> set[str]:
    """The small leaves that give an op its sizes or axes, directly or through other ops."""
    needed = {node.name for node in graph.nodes if node.type.is_python and not node.type.dtype.is_float}
    needed |= graph.dialect.size_values(graph)
    small = [node for node in graph.nodes if node.type.rank <= 1 and node.type.size <= 2 * MAX_RANK]
    return {node.name for node in small if node.name in needed}


def _is_telling(data: Data) -> bool:
    if data.seed is not None or not data.array.size:
        return False
    flat = data.array.ravel()
    bits = flat.view(f"u{flat.itemsize}")  # so that NaNs are equal
    values, counts = np.unique(bits[: 2 * _MOST_EXCEPTIONS + 1], return_counts=True)
    is_exception = bits != values[counts.argmax()]
    if np.count_nonzero(is_exception) > _MOST_EXCEPTIONS:
        return True
    return not _are_plain(np.concatenate([values.view(flat.dtype), flat[is_exception]]))


def _are_plain(values: Array) -> bool:
    """A plain number has one significant digit, is not finite, is a limit of its dtype, or is a formula's constant."""
    dtype = values.dtype.name
    if dtype_of(dtype).is_float:
        form = float_format(dtype)
        usual = shortest_values(cast([*_FORMULA_CONSTANTS, form.max, form.tiny, form.eps], dtype))
    else:
        usual = [abs(limit) for limit in int_range(dtype)]
    return all(
        not math.isfinite(value) or abs(value) in usual or float(f"{value:.1g}") == value
        for value in shortest_values(values)
    )


def drawn_like(data: Data, seed: int) -> Data:
    """Draws values of the same signs and sizes, so that indices stay valid and a variance stays positive.

    The ends of the range are written into the graph, so they are rounded to powers of two and are none of the values.
    """
    array, dtype = data.array, data.type.dtype
    if not dtype_of(dtype).is_float:
        least, most = int(array.min()), int(array.max())
        low = min(least, 1) if least >= 0 else -_ones_below(-least)
        high = _ones_below(most) if most >= 0 else -1
        return Data.seeded(data.type, seed, Distribution("integers", low, high))
    sample = array.ravel()[:: array.size // _SAMPLED + 1].astype(np.float64)
    ordered = np.sort(sample[np.isfinite(sample)]) if np.isfinite(sample).any() else np.zeros(1)
    # A few outliers must not drown the rest.
    lowest, highest = ordered[[ordered.size // 50, -1 - ordered.size // 50]].tolist()
    limit = float_format(dtype).max
    ends = max(-_power_of_two_above(-lowest), -limit), min(_power_of_two_above(highest), limit)
    return Data.seeded(data.type, seed, Distribution("uniform", *ends))


def _ones_below(number: int) -> int:
    """The largest of 0, 1, 3, 7, 15 and so on that is no more than this."""
    return (1 << (number + 1).bit_length() - 1) - 1


def _power_of_two_above(number: float) -> float:
    """The next power of two of the same sign that is no less than this, or zero for zero."""
    exponent = math.frexp(number)[1]
    if number > 0:
        return math.ldexp(1.0, min(exponent, 1023))
    return -math.ldexp(1.0, exponent - 1) if number else 0.0
