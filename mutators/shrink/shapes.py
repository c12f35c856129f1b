"""Shrink passes that make tensors smaller. They crop the leaves, and let the builder work out the rest."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.rewrite.editing import copy_into, pruned
from fuzzer.graph.types import Array
from mutators.shrink.structure import tried

LeafEdit = Callable[[Node, Array], Array]
DataEdit = Callable[[Node, Data], Data]
AttributeEdit = Callable[[Node], Mapping[str, Any]]


def with_leaves(graph: Graph, change: LeafEdit, attributes: AttributeEdit = lambda node: node.attrs) -> Graph:
    """Changes every leaf's values in every call, and the attributes that must follow."""

    def changed(node: Node, data: Data) -> Data:
        array = change(node, data.array)
        return data if array is data.array else Data(np.array(array, order="C"), is_python=data.is_python)

    return with_data(graph, changed, attributes)


def with_data(graph: Graph, changed: DataEdit, attributes: AttributeEdit = lambda node: node.attrs) -> Graph:
    def edit(builder: Builder, node: Node, args: list[Arg]) -> str:
        if node.data is None:
            return builder.copy(node, args, attributes(node))
        return builder.leaf_like(node, changed(node, node.data))

    builder = Builder()
    copy_into(builder, graph, edit)
    return pruned(builder.finish(graph.outputs, graph.changed_steps(changed)))


def _windows(size: int) -> Iterator[slice]:
    """Parts of an axis, the smallest first. Both ends are tried, since one element may be what fails."""
    for count in sorted({1, 2, 3, 4, 8, 16, size // 2, (size + 1) // 2, size - 1}):
        if 0 < count < size:
            yield from (slice(count), slice(size - count, size))


def smaller_sizes(graph: Graph) -> Iterator[Graph]:
    leaves = [node for node in graph.nodes if node.is_leaf]
    for count in (1, 2):
        yield from tried(with_leaves, graph, lambda _, array, count=count: array[(slice(count),) * array.ndim + (...,)])
    for size in sorted({size for node in leaves for size in node.type.shape}, reverse=True):
        for window in _windows(size):
            yield from tried(_with_size_cropped, graph, size, window)
    for leaf in leaves:
        for axis, size in enumerate(leaf.type.shape):
            for window in _windows(size):
                yield from tried(_with_axis_cropped, graph, leaf, axis, window)


def _with_size_cropped(graph: Graph, size: int, window: slice) -> Graph:
    """Axes of one size usually have to stay equal."""

    def crop(_: Node, array: Array) -> Array:
        return (
            array[tuple(window if one == size else slice(None) for one in array.shape)]
            if size in array.shape
            else array
        )

    def attributes(node: Node) -> Mapping[str, Any]:
        if "shape" not in node.attrs:
            return node.attrs
        shape = [len(range(size)[window]) if one == size else one for one in node.type.shape]
        if node.op == "reshape" and size not in node.type.shape and shape:
            shape[shape.index(max(shape))] = -1
        return {**node.attrs, "shape": tuple(shape)}

    return with_leaves(graph, crop, attributes)


def _with_axis_cropped(graph: Graph, leaf: Node, axis: int, window: slice) -> Graph:
    return with_leaves(graph, lambda node, array: array[(slice(None),) * axis + (window,)] if node is leaf else array)


def fewer_axes(graph: Graph) -> Iterator[Graph]:
    leaves = [node for node in graph.nodes if node.is_leaf]
    yield from tried(with_leaves, graph, lambda _, array: array.ravel() if array.ndim > 1 else array)
    yield from tried(with_leaves, graph, lambda _, array: np.resize(array, [one or 1 for one in array.shape]))
    for axis in range(-max((node.type.rank for node in leaves), default=0), 0):
        yield from tried(_without_axis, graph, axis)
    for leaf in leaves:
        for axis in range(-leaf.type.rank, 0):
            yield from tried(_without_axis_of, graph, leaf, axis)


def _first_along(array: Array, axis: int) -> Array:
    return np.take(array, 0, axis) if array.ndim >= -axis and array.shape[axis] else array


def _without_axis_of(graph: Graph, leaf: Node, axis: int) -> Graph:
    return with_leaves(graph, lambda node, array: _first_along(array, axis) if node is leaf else array)


def _without_axis(graph: Graph, axis: int) -> Graph:
    """Takes one axis, counted from the end, out of every leaf and every attribute that counts axes."""

    def attributes(node: Node) -> Mapping[str, Any]:
        rank = node.tensors[0].type.rank if node.reads else node.type.rank
        if rank < -axis:
            return node.attrs
        return dict(node.attrs) | {
            param.name: _attribute_without(param.kind, node.attrs[param.name], rank + axis, rank)
            for param in node.dialect.attribute_params(node)
        }

    return with_leaves(graph, lambda _, array: _first_along(array, axis), attributes)


def _attribute_without(kind: str, value: Any, gone: int, rank: int) -> Any:
    def renumbered(axis: int) -> int:
        if axis >= 0:
            return axis - 1 if axis > gone else axis
        return axis + 1 if axis + rank < gone else axis

    if kind in ("axis", "new_axis", "axes", "permutation") and value is not None:
        return (
            renumbered(value)
            if isinstance(value, int)
            else tuple(renumbered(one) for one in value if one % rank != gone)
        )
    if kind == "index":
        value = tuple(entry for entry in expand_ellipsis(value, rank) if entry is not None)
    if kind in ("index", "shape", "pad_width") and isinstance(value, tuple) and len(value) >= rank - gone:
        at = len(value) - (rank - gone)
        return value[:at] + value[at + 1 :]
    return value
