"""Mutators. Each is one function from a graph to a graph, and raises GraphError where it does not apply."""

from collections.abc import Callable
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Operand, Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import axis_index, spell_out
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.types import INTS, NUMBERS, GraphError, TensorType
from mutators import motifs, picks, values
from mutators.boundary import shared_arguments, strided_argument
from mutators.draft import MAX_GENERATED_ELEMENTS, Draft, Options
from mutators.editing import copy_into, pruned, rebuilt, replaced
from mutators.grow import grown, random_op
from mutators.recipes import grow, write_in_place

Mutator = Callable[[Random, Graph, Options], Graph]
MAX_LENGTHENED_ELEMENTS = 160_000


def _pick(rng: Random, graph: Graph, fits: Callable[[Node], object]) -> Node:
    nodes = [node for node in graph.nodes if fits(node)]
    if not nodes:
        raise GraphError("no node fits")
    return rng.choice(nodes)


def _followed_by(rng: Random, graph: Graph, options: Options, step: Callable[[Draft, str], str]) -> Graph:
    """Puts `step` between some value and all that reads it."""
    choosy = values.choosy_leaves(graph)
    target = _pick(rng, graph, lambda node: not node.is_write and node.name not in choosy)

    def make(builder: Builder, args: list[Operand]) -> str:
        name = builder.copy(target, args)
        return step(Draft(rng, options, builder), name)

    return replaced(graph, target, make)


def _free_leaf(rng: Random, graph: Graph, fits: Callable[[Node], object] = lambda _: True) -> Node:
    choosy = values.choosy_leaves(graph)
    return _pick(rng, graph, lambda node: node.is_leaf and node.name not in choosy and fits(node))


def _leaf_like(builder: Builder, leaf: Node, data: Data) -> str:
    return (builder.input if leaf.op == "input" else builder.constant)(data, leaf.name)


# Slicing


def slice_from_larger(rng: Random, graph: Graph, _options: Options) -> Graph:
    """An input becomes a negative, reversed, stepped or out-of-range slice of a larger one."""
    leaf = _free_leaf(rng, graph, lambda node: node.op == "input" and 0 < node.type.size < 2000 and node.type.rank)
    axis, step = rng.randrange(leaf.type.rank), rng.choice((None, None, 2, 3, -1, -2))
    count = leaf.type.shape[axis]
    length = count * abs(step or 1) + rng.randint(0, 3)
    larger = values.ordinary(rng, TensorType(with_size(leaf.type.shape, axis, length), leaf.type.dtype))
    entries = [picks.slice_of(rng, length, count, step) if at == axis else slice(None) for at in range(leaf.type.rank)]
    index = tuple(entry for entry in picks.abbreviated(rng, entries) if entry is not None)
    return replaced(graph, leaf, lambda builder, _: builder.call("getitem", builder.input(larger), index=index))


def redraw_slice(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Another slice of the same operand, which may be empty."""
    node = _pick(rng, graph, lambda node: OPS[node.op].kin == "slice" if not node.is_leaf else False)
    index = picks.index(rng, graph.by_name[node.reads[0]].type.shape)
    return replaced(graph, node, lambda builder, args: builder.call("getitem", *args, index=index))


def respell_negative(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The same elements, with an axis or the indices counted from the end."""
    node = _pick(rng, graph, lambda node: "index" in node.attrs or isinstance(node.attrs.get("axis"), int))
    source, attrs = graph.by_name[node.reads[0]].type, dict(node.attrs)
    if "index" in attrs:
        sizes = iter(source.shape)
        entries = spell_out(attrs["index"], source.rank)
        attrs["index"] = tuple(None if entry is None else _from_end(entry, next(sizes)) for entry in entries)
    elif node.op == "slice_axis":
        part = spell_out(axis_index(source.rank, **attrs), source.rank)[attrs["axis"]]
        part = _from_end(part, source.shape[attrs["axis"]])
        attrs.update(start=part.start, stop=part.stop, axis=attrs["axis"] % source.rank - source.rank)
    elif attrs["axis"] >= 0:
        attrs["axis"] -= node.type.rank if node.op in ("stack", "expand_dims") else source.rank
    return replaced(graph, node, lambda builder, args: builder.apply(node.op, args, attrs, node.style))


def _from_end(entry: Any, size: int) -> Any:
    if isinstance(entry, slice):
        return slice(_from_end(entry.start, size), _from_end(entry.stop, size), entry.step)
    return entry - size if entry is not None and 0 <= entry < size else entry


# Broadcasting


def broadcast_operand(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A leaf gets another shape that broadcasts with its old one, on either side or to a higher rank."""
    leaf = _free_leaf(rng, graph)
    data = values.ordinary(rng, TensorType(picks.broadcastable(rng, leaf.type.shape), leaf.type.dtype))
    return replaced(graph, leaf, lambda builder, _: _leaf_like(builder, leaf, data))


def broadcast_view(rng: Random, graph: Graph, options: Options) -> Graph:
    """A leaf becomes a narrower one that is widened again, by broadcast_to or by adding zeros."""
    leaf = _free_leaf(rng, graph)

    def make(builder: Builder, _: list[Operand]) -> str:
        draft = Draft(rng, options, builder)
        narrow = draft.fresh(picks.narrower(rng, leaf.type.shape), leaf.type.dtype)
        if leaf.type.dtype in NUMBERS and draft.chance(0.4):
            return draft.op("add", narrow, draft.op("zeros_like", builder.copy(leaf)))
        return draft.op("broadcast_to", narrow, shape=leaf.type.shape)

    return replaced(graph, leaf, make)


# Fusion


def extend_chain(rng: Random, graph: Graph, options: Options) -> Graph:
    return _followed_by(rng, graph, options, motifs.pointwise_chain)


def fuse_slices(rng: Random, graph: Graph, options: Options) -> Graph:
    return _followed_by(rng, graph, options, motifs.neighbours)


def expose_intermediate(rng: Random, graph: Graph, _options: Options) -> Graph:
    """One more output, which a fused loop must now store on its way."""
    node = _pick(rng, graph, lambda node: not node.is_write and node.name not in graph.outputs)
    return Graph(graph.nodes, (*graph.outputs, node.name), graph.further_calls)


def respell_operator(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = _pick(rng, graph, lambda node: not node.is_leaf and not node.is_write and OPS[node.op].symbol)
    style = Style.NAMED if node.style is Style.OPERATOR else Style.OPERATOR
    return replaced(graph, node, lambda builder, args: builder.apply(node.op, args, node.attrs, style))


# Structure, types and values


def insert_op(rng: Random, graph: Graph, options: Options) -> Graph:
    return _followed_by(rng, graph, options, random_op)


def replace_op(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = _pick(rng, graph, lambda node: not node.is_leaf and not node.is_write)
    old = OPS[node.op]
    alike = [op for op in OPS.values() if op is not old and (op.family, op.params) == (old.family, old.params)]
    if not alike:
        raise GraphError("no op is like this one")
    return replaced(graph, node, lambda builder, args: builder.apply(rng.choice(alike).name, args, node.attrs))


def rewire(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = _pick(rng, graph, lambda node: node.reads)
    at = node.args.index(rng.choice(node.reads))
    old = graph.by_name[str(node.args[at])]
    earlier = graph.nodes[: graph.nodes.index(node)]
    source = _pick(
        rng, graph, lambda one: one in earlier and one is not old and not one.is_write and one.type == old.type
    )
    return replaced(graph, node, lambda builder, args: builder.copy(node, [*args[:at], source.name, *args[at + 1 :]]))


def splice(rng: Random, graph: Graph, options: Options) -> Graph:
    """A second graph goes on from a value of this one, which stands in for one of its inputs."""
    other = grown(rng, Options(dtypes=options.dtypes, max_ops=3))
    entry = _free_leaf(rng, other, lambda node: node.op == "input")
    source = _pick(
        rng, graph, lambda node: not node.is_write and node.type.size and node.type.dtype == entry.type.dtype
    )
    builder = Builder()
    names = copy_into(builder, graph, lambda *_: None)
    joint = _fitted(builder, names[source.name], entry.type)
    others = copy_into(builder, other, lambda _, node, __: joint if node is entry else None)
    return pruned(builder.finish([*graph.outputs, *(others[name] for name in other.outputs)]))


def _fitted(builder: Builder, x: str, wanted: TensorType) -> str:
    if builder.type_of(x) == wanted:
        return x
    flat = builder.call("reshape", x, shape=(-1,))
    if (size := builder.type_of(x).size) < wanted.size:
        flat = builder.call("tile", flat, repetitions=(wanted.size // size + 1,))
    return builder.call("reshape", builder.call("getitem", flat, index=(slice(wanted.size),)), shape=wanted.shape)


def change_dtype(rng: Random, graph: Graph, options: Options) -> Graph:
    old, choosy = _free_leaf(rng, graph).type.dtype, values.choosy_leaves(graph)
    new = Draft(rng, options).dtype([dtype for dtype in NUMBERS if dtype != old])

    def edit(builder: Builder, node: Node, args: list[Operand]) -> str | None:
        if node.data is not None and node.type.dtype == old:
            kept = Data.of(node.data.array, new)
            return _leaf_like(builder, node, kept if node.name in choosy else values.ordinary(rng, kept.type))
        if node.attrs.get("dtype") == old:
            return builder.apply(node.op, args, {**node.attrs, "dtype": new})
        return None

    return rebuilt(graph, edit)


def change_shape(rng: Random, graph: Graph, _options: Options) -> Graph:
    return _resized(rng, graph, picks.size(rng), MAX_GENERATED_ELEMENTS)


def lengthen_axis(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Past the sizes at which compilers split loops, tile them, or hand them to a library."""
    return _resized(rng, graph, rng.choice(picks.LONG_SIZES), MAX_LENGTHENED_ELEMENTS)


def _resized(rng: Random, graph: Graph, new: int, most_elements: int) -> Graph:
    """Every axis of one size gets the new one."""
    old = rng.choice(_free_leaf(rng, graph, lambda node: node.type.rank).type.shape)
    choosy = values.choosy_leaves(graph)

    def edit(builder: Builder, node: Node, _: list[Operand]) -> str | None:
        if not node.is_leaf or old not in node.type.shape or node.name in choosy:
            return None
        type_ = TensorType(tuple(new if size == old else size for size in node.type.shape), node.type.dtype)
        if type_.size > most_elements:
            raise GraphError("too large to be worth its time")
        return _leaf_like(builder, node, values.ordinary(rng, type_))

    return rebuilt(graph, edit)


def input_to_constant(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = _pick(rng, graph, lambda node: node.op == "input" and node.type.size <= 200)
    return replaced(graph, leaf, lambda builder, _: builder.constant(graph.calls[0][leaf.name]))


def change_values(rng: Random, graph: Graph, _options: Options) -> Graph:
    leaf = _free_leaf(rng, graph)
    return replaced(graph, leaf, lambda builder, _: _leaf_like(builder, leaf, values.any_values(rng, leaf.type)))


def change_scalar(rng: Random, graph: Graph, options: Options) -> Graph:
    """A Python scalar becomes another number, or a tensor."""
    node = _pick(rng, graph, lambda node: node.reads and _scalar_places(node) and not _is_choosy(node))
    at = rng.choice(_scalar_places(node))

    def make(builder: Builder, args: list[Operand]) -> str:
        draft, like = Draft(rng, options, builder), [arg for arg in args if isinstance(arg, str)][-1]
        args[at] = draft.fresh((), draft.type(like).dtype) if draft.chance(0.25) else draft.number_for(like)
        return builder.copy(node, args)

    return replaced(graph, node, make)


def _scalar_places(node: Node) -> list[int]:
    return [at for at, arg in enumerate(node.args) if not isinstance(arg, str | None)]


def _is_choosy(node: Node) -> bool:
    return node.op in values.CHOOSY_OPS and node.type.dtype in INTS


def swap_operands(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = _pick(rng, graph, lambda node: len(node.args) == 2 and not node.is_write and not _is_choosy(node))
    return replaced(graph, node, lambda builder, args: builder.copy(node, args[::-1]))


def redraw_op(rng: Random, graph: Graph, options: Options) -> Graph:
    """The same op on the same first operand, with its attributes and other operands drawn anew."""
    node = _pick(rng, graph, lambda node: node.attrs and node.reads and not node.is_write)
    return replaced(graph, node, lambda builder, args: grow(Draft(rng, options, builder), node.op, str(args[0])))


def write_afterwards(rng: Random, graph: Graph, options: Options) -> Graph:
    """A last write to some value, which nothing that was computed from it may see."""
    choosy = values.choosy_leaves(graph)
    target = _pick(rng, graph, lambda node: not node.is_write and node.name not in choosy).name
    builder = Builder()
    copy_into(builder, graph, lambda *_: None)
    write_in_place(Draft(rng, options, builder), target)
    return pruned(builder.finish(list(dict.fromkeys([*graph.outputs, target]))))


MUTATORS: dict[Mutator, float] = {
    slice_from_larger: 3,
    redraw_slice: 1,
    respell_negative: 2,
    broadcast_operand: 3,
    broadcast_view: 2,
    extend_chain: 1.5,
    fuse_slices: 1,
    expose_intermediate: 1,
    respell_operator: 0.5,
    insert_op: 2,
    replace_op: 2,
    rewire: 2,
    splice: 1,
    change_dtype: 2,
    change_shape: 2,
    lengthen_axis: 1.5,
    input_to_constant: 1.5,
    change_values: 1.5,
    change_scalar: 2,
    swap_operands: 1,
    redraw_op: 2,
    write_afterwards: 1,
    strided_argument: 3,
    shared_arguments: 1.5,
}
