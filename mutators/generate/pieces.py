"""Cuts a model into short graphs to fuzz from. They keep its shapes and dtypes, and the spread of its values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.distributions import Distribution
from fuzzer.graph.evaluate import recorded_values
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.rewrite.stretches import on_values
from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import FLOATS, cast, float_format
from mutators.shrink.shapes import with_data
from mutators.shrink.structure import tried

# Enough for a fusion pattern such as attention's. Pieces overlap, so that any four ops in a row are in one.
PIECE_OPS, _STEP = 6, 3
_MOST_LISTED, _SAMPLED = 256, 10_007


def pieces_of(graph: Graph) -> list[Graph]:
    """Repeated layers give a piece only once. One that is past the limits of a graph is left out."""
    values, distinct = recorded_values(graph, graph.calls[0]), dict[str, Graph]()
    for ops in _runs_of(graph.ops):
        piece = with_plain_names(pruned(on_values(graph, ops, values)))
        distinct.setdefault(_likeness(piece), piece)
    return [drawn for piece in distinct.values() for drawn in tried(with_drawn_values, piece)]


def _runs_of(ops: Sequence[Node]) -> Iterator[Sequence[Node]]:
    yield from (ops[at : at + PIECE_OPS] for at in range(0, max(len(ops) - _STEP, 1), _STEP))


def _likeness(piece: Graph) -> str:
    """All but its values."""
    return repr([(node.op, node.results, node.args, node.native) for node in piece.nodes])


def with_drawn_values(graph: Graph, most_listed: int = _MOST_LISTED) -> Graph:
    """So that its text is short and whole. Raises GraphError if it is then past the limits of a graph."""
    return with_data(graph, lambda node, data: _drawn_like(data, graph.nodes.index(node), most_listed))


def _drawn_like(data: Data, seed: int, most_listed: int) -> Data:
    """Within the same range, so that indices stay valid and a variance positive."""
    array, dtype = data.array, data.type.dtype
    if data.seed is not None or data.type.size <= most_listed:
        return replace(data, is_stored=False)
    if dtype not in FLOATS:
        return Data.seeded(data.type, seed, Distribution("integers", int(array.min()), int(array.max())))
    sample = array.ravel()[:: array.size // _SAMPLED + 1]
    ordered = np.sort(sample[np.isfinite(sample)].astype(np.float64)) if np.isfinite(sample).any() else np.zeros(1)
    # A few outliers must not drown the rest.
    ends = shortest_values(cast(ordered[[ordered.size // 50, -1 - ordered.size // 50]], dtype))
    low, high = np.clip(ends, -float_format(dtype).max, float_format(dtype).max).tolist()
    return Data.seeded(data.type, seed, Distribution("uniform", low, high))
