"""Mutators that add or change slices, with negative, reversed and out-of-range bounds."""

from random import Random
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops.indexing import axis_index, expand_ellipsis
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.rewrite.editing import replaced
from fuzzer.graph.types import TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Options
from mutators.mutate.sites import free_leaf, pick_node


def slice_from_larger(rng: Random, graph: Graph, _options: Options) -> Graph:
    """An input becomes a negative, reversed, stepped or out-of-range slice of a larger one."""
    leaf = free_leaf(rng, graph, lambda node: node.op == "input" and 0 < node.type.size < 2000 and node.type.rank)
    axis, step = rng.randrange(leaf.type.rank), rng.choice((None, None, 2, 3, -1, -2))
    count = leaf.type.shape[axis]
    length = count * abs(step or 1) + rng.randint(0, 3)
    larger = values.ordinary(rng, TensorType(with_size(leaf.type.shape, axis, length), leaf.type.dtype))
    entries = [picks.slice_of(rng, length, count, step) if at == axis else slice(None) for at in range(leaf.type.rank)]
    index = tuple(entry for entry in picks.abbreviated(rng, entries) if entry is not None)
    return replaced(graph, leaf, lambda builder, _: builder.call("getitem", builder.input(larger), index=index))


def redraw_slice(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Another slice of the same operand, which may be empty."""
    node = pick_node(rng, graph, lambda node: node.record.bug_group == "slice" if not node.is_leaf else False)
    index = picks.index(rng, node.tensors[0].type.shape)
    return replaced(graph, node, lambda builder, args: builder.call("getitem", *args, index=index))


def respell_negative(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The same elements, with an axis or the indices counted from the end."""
    node = pick_node(rng, graph, lambda node: "index" in node.attrs or isinstance(node.attrs.get("axis"), int))
    source, attrs = node.tensors[0].type, dict(node.attrs)
    if "index" in attrs:
        sizes = iter(source.shape)
        entries = expand_ellipsis(attrs["index"], source.rank)
        attrs["index"] = tuple(None if entry is None else _from_end(entry, next(sizes)) for entry in entries)
    elif node.op == "slice_axis":
        part = expand_ellipsis(axis_index(source.rank, **attrs), source.rank)[attrs["axis"]]
        part = _from_end(part, source.shape[attrs["axis"]])
        attrs.update(start=part.start, stop=part.stop, axis=attrs["axis"] % source.rank - source.rank)
    elif attrs["axis"] >= 0:
        adds_axis = any(param.kind == "new_axis" for param in node.record.attributes)
        attrs["axis"] -= node.type.rank if adds_axis else source.rank
    return replaced(graph, node, lambda builder, args: builder.copy(node, args, attrs))


def _from_end(entry: Any, size: int) -> Any:
    if isinstance(entry, slice):
        return slice(_from_end(entry.start, size), _from_end(entry.stop, size), entry.step)
    return entry - size if entry is not None and 0 <= entry < size else entry
