"""Variants of a sample that eager refuses, so that compiled code must refuse them too."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from mutators.sweep import attributes, operands
from mutators.sweep.operands import Variant

_MOST_TRIES = 10
SOURCES: tuple[Callable[[Graph], list[Variant]], ...] = (
    attributes.edges,
    operands.dtype_pairs,
    operands.shapes,
    operands.dtypes,
)


def refusable(graph: Graph) -> Graph:
    """Gives the same graph. But if eager refuses its last call after an edit, the edited graph is kept."""
    *before, last = graph.nodes
    return Graph((*before, replace(last, operation=replace(last.operation, may_be_refused=True))), graph.outputs)


def first_refused(variants: Iterable[Variant]) -> Graph:
    for make in islice(variants, _MOST_TRIES):
        with suppress(GraphError):
            if (graph := make()).refused_call:
                return graph
    raise GraphError("eager refuses none of these variants")


def refusals(graph: Graph) -> list[Variant]:
    """Gives one with a bad attribute, one with a bad pair of dtypes, one with a bad shape and one with a bad dtype."""
    if graph.nodes[-1] not in graph.native_calls:
        return []
    return [partial(first_refused, source(refusable(graph))) for source in SOURCES]
