"""Mutators that change the dtypes, sizes and layouts of what native calls are given."""

from dataclasses import replace
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import rebuilt, replaced
from fuzzer.graph.types import GraphError, TensorType, dtype_of
from mutators.generate import picks, values
from mutators.generate.draft import Options
from mutators.mutate.sites import free_leaf, pick_node

_SIZES = (1, 1, 2, 3, *picks.VECTOR_SIZES, 130)


def _data_leaf(rng: Random, graph: Graph) -> Node:
    """A free leaf or any float. Other integers are likely to be indices."""
    constrained = values.constrained_leaves(graph)
    leaves = [node for node in graph.nodes if node.is_leaf and not node.type.is_python]
    return pick_node(rng, graph, lambda node: node in leaves and (node.name not in constrained or node.dtype.is_float))


def _with_dtype(graph: Graph, leaves: list[Node], dtype: str) -> Graph:
    def edit(builder: Builder, node: Node, _: list[Arg]) -> str | None:
        return builder.leaf_like(node, _converted(node.data, dtype)) if node.data and node in leaves else None

    return rebuilt(graph, edit)


def _converted(data: Data, dtype: str) -> Data:
    if data.seed is not None and (data.distribution == NORMAL or dtype_of(dtype).is_float):
        return Data.seeded(replace(data.type, dtype=dtype_of(dtype)), data.seed, data.distribution)
    converted = Data.of(data.array, dtype)
    if not dtype_of(dtype).is_float and (converted.array != data.array).any():
        raise GraphError("these values would not survive the cast")
    return converted


def _another_dtype(rng: Random, options: Options, old: str) -> str:
    if not (others := [dtype for dtype in options.dtypes if dtype != old]):
        raise GraphError("there is no other dtype")
    return rng.choice(others)


def other_dtype(rng: Random, graph: Graph, options: Options) -> Graph:
    old = _data_leaf(rng, graph).dtype
    leaves = [node for node in graph.nodes if node.is_leaf and node.dtype == old and not node.type.is_python]
    return _with_dtype(graph, leaves, _another_dtype(rng, options, old))


def mixed_dtypes(rng: Random, graph: Graph, options: Options) -> Graph:
    leaf = _data_leaf(rng, graph)
    return _with_dtype(graph, [leaf], _another_dtype(rng, options, leaf.dtype))


def other_sizes(rng: Random, graph: Graph, options: Options) -> Graph:
    """Every axis of one size gets another. Half of the time, so does that number in the calls' arguments."""
    old = rng.choice(pick_node(rng, graph, lambda node: _is_seeded(node) and node.type.rank).type.shape)
    new, renumbers = rng.choice(_SIZES), old > 2 and picks.chance(rng, 0.5)

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if renumbers and node in graph.native_calls:
            call = node.operation.mapped(lambda atom: new if type(atom) is int and atom == old else atom)
            return builder.add(call, args, node.place_names).name
        if not node.data or old not in node.type.shape:
            return None
        type_ = TensorType(tuple(new if size == old else size for size in node.type.shape), node.dtype)
        if node.data.seed is None or type_.size > options.max_elements:
            raise GraphError("this leaf cannot be resized")
        return builder.leaf_like(node, Data.seeded(type_, node.data.seed, node.data.distribution))

    return rebuilt(graph, edit)


def _is_seeded(node: Node) -> bool:
    return node.data is not None and node.data.seed is not None


def stored_transposed(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The same values with their axes in another order in memory, so this suits a constrained input too."""
    leaf = pick_node(rng, graph, lambda node: node.op == "input" and node.type.rank > 1 and node.type.size < 1500)
    order = rng.sample(range(leaf.type.rank), leaf.type.rank)
    stored = Data(graph.calls[0][leaf.name].array.transpose(order).copy())
    back = tuple(order.index(axis) for axis in range(leaf.type.rank))

    def make(builder: Builder, _: list[Arg]) -> str:
        return builder.call("argument", builder.call("permute_dims", builder.input(stored), axes=back))

    return replaced(graph, leaf, make)


def filled_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """One number throughout, which the compiler can see."""
    leaf = free_leaf(rng, graph)
    return replaced(graph, leaf, lambda builder, _: builder.constant(values.special(rng, leaf.type)))


def rank_0_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Such a tensor has type promotion rules of its own."""
    leaf = free_leaf(rng, graph, lambda node: node.type.rank)
    data = values.ordinary(rng, TensorType((), leaf.dtype))
    return replaced(graph, leaf, lambda builder, _: builder.leaf_like(leaf, data))


def same_operand_twice(rng: Random, graph: Graph, _options: Options) -> Graph:
    second = free_leaf(rng, graph)
    earlier = graph.nodes[: graph.nodes.index(second)]
    first = pick_node(rng, graph, lambda node: node in earlier and node.is_leaf and node.type == second.type)
    return replaced(graph, second, lambda *_: first.name)
