"""Cuts a model into short graphs to fuzz from. They keep its shapes and dtypes, and hold none of its values."""

from dataclasses import replace

from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import recorded_values
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.rewrite.subgraphs import overlapping_runs, subgraph
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.printer import MAX_LISTED_ELEMENTS
from mutators.generate.drawn_values import drawn_like, without_telling_values
from mutators.shrink.shapes import with_data
from mutators.shrink.structure import tried

# Enough for a fusion pattern such as attention's. Pieces overlap, so that any four ops in a row are in one.
PIECE_OPS, _STEP = 6, 3
_MOST_LISTED = 256


def pieces_of(graph: Graph) -> list[Graph]:
    """Repeated layers give a piece only once. One that is past the limits of a graph is left out."""
    values, distinct = recorded_values(graph, graph.calls[0]), dict[str, Graph]()
    for ops in overlapping_runs(graph.ops, PIECE_OPS, _STEP):
        piece = with_plain_names(pruned(with_stored_values(subgraph(graph, ops, [values]), MAX_LISTED_ELEMENTS)))
        distinct.setdefault(_likeness(piece), piece)
    return [drawn for piece in distinct.values() for drawn in tried(with_drawn_values, without_telling_values(piece))]


def _likeness(piece: Graph) -> str:
    """All but its values."""
    return "".join(node.digest_text for node in piece.nodes)


def with_drawn_values(graph: Graph, most_listed: int = _MOST_LISTED) -> Graph:
    """Draws each large leaf anew, so that the text is short and whole. Raises GraphError if it is past the limits."""

    def drawn(node: Node, data: Data) -> Data:
        if data.seed is not None or data.type.size <= most_listed:
            return replace(data, is_stored=False)
        return drawn_like(data, graph.nodes.index(node))

    return with_data(graph, drawn)
