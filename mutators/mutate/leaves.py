"""Mutators that change the dtypes, sizes and values of inputs, constants and scalars."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import rebuilt, replaced
from fuzzer.graph.types import NUMBERS, GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import MAX_GENERATED_ELEMENTS, Draft, Options
from mutators.mutate.sites import free_leaf, has_constrained_operand, pick_node

MAX_LENGTHENED_ELEMENTS = 160_000


def change_dtype(rng: Random, graph: Graph, options: Options) -> Graph:
    old, constrained = free_leaf(rng, graph).type.dtype, values.constrained_leaves(graph)
    new = Draft(rng, options).dtype([dtype for dtype in NUMBERS if dtype != old])

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node.data is not None and node.type.dtype == old:
            kept = Data.of(node.data.array, new)
            return builder.leaf_like(node, kept if node.name in constrained else values.ordinary(rng, kept.type))
        if node.attrs.get("dtype") == old:
            return builder.copy(node, args, {**node.attrs, "dtype": new})
        return None

    return rebuilt(graph, edit)


def change_shape(rng: Random, graph: Graph, _options: Options) -> Graph:
    return _resized(rng, graph, picks.size(rng), MAX_GENERATED_ELEMENTS)


def lengthen_axis(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Past the sizes at which compilers split loops, tile them, or hand them to a library."""
    return _resized(rng, graph, rng.choice(picks.LONG_SIZES), MAX_LENGTHENED_ELEMENTS)


def _resized(rng: Random, graph: Graph, new: int, most_elements: int) -> Graph:
    """Every axis of one size gets the new one."""
    old = rng.choice(free_leaf(rng, graph, lambda node: node.type.rank).type.shape)
    constrained = values.constrained_leaves(graph)

    def edit(builder: Builder, node: Node, _: list[Arg]) -> str | None:
        if not node.is_leaf or old not in node.type.shape or node.name in constrained:
            return None
        type_ = TensorType(tuple(new if size == old else size for size in node.type.shape), node.type.dtype)
        if type_.size > most_elements:
            raise GraphError("too large to be worth its time")
        return builder.leaf_like(node, values.ordinary(rng, type_))

    return rebuilt(graph, edit)


def input_to_constant(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = pick_node(rng, graph, lambda node: node.op == "input" and node.type.size <= 200)
    return replaced(graph, leaf, lambda builder, _: builder.constant(graph.calls[0][leaf.name]))


def change_values(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = free_leaf(rng, graph)
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, values.any_values(rng, leaf.type)))


def change_scalar(rng: Random, graph: Graph, options: Options) -> Graph:
    """A Python scalar becomes another number, or a tensor."""
    node = pick_node(rng, graph, lambda node: node.numbers and not has_constrained_operand(node))
    at = rng.choice(list(node.numbers))

    def make(builder: Builder, args: list[Arg]) -> str:
        draft, like = Draft(rng, options, builder), [arg for arg in args if isinstance(arg, str)][-1]
        args[at] = draft.fresh((), draft.type(like).dtype) if draft.chance(0.25) else draft.number_for(like)
        return builder.copy(node, args)

    return replaced(graph, node, make)
