"""The further calls of a sweep's graphs. They cost no compile."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from fuzzer.graph.builder import MAX_CALLS
from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from mutators.generate.values import Values
from mutators.sweep.operands import free_inputs


def with_values(rng: Random, graph: Graph, kinds: Sequence[Values]) -> Graph:
    """Adds one call for each kind of values. An input that was built to meet a precondition keeps its own."""
    first, inputs = graph.calls[0], free_inputs(graph)
    further = [{**first, **{node.name: kind(rng, node.type) for node in inputs}} for kind in kinds if inputs]
    return with_calls(graph, [first, *further])


def with_special_values(graph: Graph) -> Graph:
    """Adds calls that each have special values in one input. The last inputs go first, since masks are among them."""
    first = graph.calls[0]
    further = [
        {**first, node.name: special}
        for node in reversed(free_inputs(graph))
        for special in _specials(first[node.name])
    ]
    return with_calls(graph, [first, *further][:MAX_CALLS])


def _specials(data: Data) -> Iterator[Data]:
    """Gives the values with another first row, such as one that is all masked, or with another first element."""
    dtype, shape = data.type.dtype, data.type.shape
    if not data.type.size:
        return
    row, element = slice(shape[-1] if shape else 1), slice(1)
    changes: list[tuple[slice, float]] = [(row, 0), (row, 1)]
    if dtype.is_float:
        changes = [(row, -np.inf), (row, 0), (element, np.nan), (element, np.inf)]
    for part, value in changes:
        array = data.array.copy()
        array.reshape(-1)[part] = value
        yield Data(array)
