"""Mutators that change the dtypes, sizes and values of inputs, constants and scalars."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import rebuilt, replaced
from fuzzer.graph.types import DTYPES, NUMBERS, GraphError, TensorType, dtype_of
from mutators.generate import picks, values
from mutators.generate.draft import MAX_GENERATED_ELEMENTS, Draft, Options
from mutators.mutate.sites import free_leaf, pick_node

MAX_LENGTHENED_ELEMENTS = 160_000


def change_dtype(rng: Random, graph: Graph, options: Options) -> Graph:
    """Every leaf of one dtype gets another, and so does every attribute that names it."""
    old, constrained = _data_leaf(rng, graph).dtype, values.constrained_leaves(graph)
    # Few portable ops take both bools and numbers.
    new = Draft(rng, options).dtype([dtype for dtype in (NUMBERS if graph.is_portable else DTYPES) if dtype != old])

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node.data is not None and node.dtype == old and not node.type.is_python:
            if node.name in constrained:
                return builder.leaf_like(node, converted(node.data, new))
            return builder.leaf_like(node, values.ordinary(rng, TensorType(node.type.shape, new)))
        if node.attrs.get("dtype") == old:
            return builder.copy(node, args, {**node.attrs, "dtype": new})
        return None

    return rebuilt(graph, edit)


def mixed_dtypes(rng: Random, graph: Graph, options: Options) -> Graph:
    """One leaf gets another dtype, which its framework must promote."""
    leaf = _data_leaf(rng, graph)
    assert leaf.data is not None
    data = converted(leaf.data, Draft(rng, options).dtype([dtype for dtype in DTYPES if dtype != leaf.dtype]))
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, data))


def _data_leaf(rng: Random, graph: Graph) -> Node:
    """Picks a free leaf or any float one. Other integers are likely to be indices."""
    constrained = values.constrained_leaves(graph)
    leaves = [node for node in graph.nodes if node.is_leaf and not node.type.is_python]
    return pick_node(rng, graph, lambda node: node in leaves and (node.name not in constrained or node.dtype.is_float))


def converted(data: Data, dtype: str) -> Data:
    if data.seed is not None and (data.distribution == NORMAL or dtype_of(dtype).is_float):
        return Data.seeded(TensorType(data.type.shape, dtype), data.seed, data.distribution)
    new = Data.of(data.array, dtype)
    if not dtype_of(dtype).is_float and (new.array != data.array).any():
        raise GraphError("these values would not survive the cast")
    return new


def change_shape(rng: Random, graph: Graph, _options: Options) -> Graph:
    return _resized(rng, graph, picks.size(rng), MAX_GENERATED_ELEMENTS)


def lengthen_axis(rng: Random, graph: Graph, _options: Options) -> Graph:
    """An axis grows past the sizes at which compilers split loops, tile them, or hand them to a library."""
    return _resized(rng, graph, rng.choice(picks.LONG_SIZES), MAX_LENGTHENED_ELEMENTS)


def _resized(rng: Random, graph: Graph, new: int, most_elements: int) -> Graph:
    """Every axis of one size gets the new one. Half of the time, so does that number in the native calls."""
    constrained = values.constrained_leaves(graph)
    # A constrained leaf can be drawn again only if its distribution is known.
    leaves = [
        node for node in graph.nodes if node.data and (node.name not in constrained or node.data.seed is not None)
    ]
    old = rng.choice(pick_node(rng, graph, lambda node: node in leaves and node.type.rank).type.shape)
    renumbered = graph.native_calls if graph.native_calls and old > 2 and picks.chance(rng, 0.5) else ()

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node in renumbered:
            operation = node.operation.mapped(lambda atom: new if type(atom) is int and atom == old else atom)
            return builder.add(operation, args, node.place_names).name
        if node.data is None or old not in node.type.shape or node not in leaves:
            return None
        type_ = TensorType(tuple(new if size == old else size for size in node.type.shape), node.dtype)
        if type_.size > most_elements:
            raise GraphError("too large to be worth its time")
        distribution = node.data.distribution if node.name in constrained else NORMAL
        return builder.leaf_like(node, values.seeded(rng, type_, distribution))

    return rebuilt(graph, edit)


def filled_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A free leaf becomes a constant that holds one number throughout, which the compiler can see."""
    leaf = free_leaf(rng, graph)
    return replaced(graph, leaf, lambda builder, _: builder.constant(values.special(rng, leaf.type)))


def rank_0_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A free leaf gets rank 0, since such a tensor has its own rules of type promotion."""
    leaf = free_leaf(rng, graph, lambda node: node.type.rank)
    data = values.ordinary(rng, TensorType((), leaf.dtype))
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, data))


def same_operand_twice(rng: Random, graph: Graph, _options: Options) -> Graph:
    second = free_leaf(rng, graph)
    earlier = graph.nodes[: graph.nodes.index(second)]
    first = pick_node(rng, graph, lambda node: node in earlier and node.is_leaf and node.type == second.type)
    return replaced(graph, second, lambda *_: first.name)


def input_to_constant(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = pick_node(rng, graph, lambda node: node.op == "input" and node.type.size <= 200)
    return replaced(graph, leaf, lambda builder, _: builder.constant(graph.calls[0][leaf.name]))


def change_values(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = free_leaf(rng, graph)
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, values.any_values(rng, leaf.type)))


def change_scalar(rng: Random, graph: Graph, options: Options) -> Graph:
    """A Python scalar becomes another number, or a tensor."""
    node = pick_node(rng, graph, lambda node: node.numbers and not node.dialect.constrained_operands(node))
    at = rng.choice(list(node.numbers))

    def make(builder: Builder, args: list[Arg]) -> str:
        draft, like = Draft(rng, options, builder), [arg for arg in args if isinstance(arg, str)][-1]
        args[at] = draft.fresh((), draft.type(like).dtype) if draft.chance(0.25) else draft.number_for(like)
        return builder.copy(node, args)

    return replaced(graph, node, make)
