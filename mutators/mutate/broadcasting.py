"""Mutators that make operands broadcast."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph
from fuzzer.graph.rewrite.editing import replaced
from fuzzer.graph.types import NUMBERS, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.mutate.sites import free_leaf


def broadcast_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A leaf gets another shape that broadcasts with its old one, on either side or to a higher rank."""
    leaf = free_leaf(rng, graph)
    data = values.ordinary(rng, TensorType(picks.broadcastable(rng, leaf.type.shape), leaf.type.dtype))
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, data))


def broadcast_view(rng: Random, graph: Graph, options: Options) -> Graph:
    """A leaf becomes a narrower one that is widened again, by broadcast_to or by adding zeros."""
    leaf = free_leaf(rng, graph)

    def make(builder: Builder, _: list[Arg]) -> str:
        draft = Draft(rng, options, builder)
        narrow = draft.fresh(picks.narrower(rng, leaf.type.shape), leaf.type.dtype)
        if leaf.type.dtype in NUMBERS and draft.chance(0.4):
            return draft.op("add", narrow, draft.op("zeros_like", builder.copy(leaf)))
        return draft.op("broadcast_to", narrow, shape=leaf.type.shape)

    return replaced(graph, leaf, make)
