"""Shrink passes that make tensors smaller. They crop the leaves, and let the builder work out the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Operation
from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.rewrite.editing import copy_into, pruned
from fuzzer.graph.types import Array
from mutators.shrink.structure import tried

LeafEdit = Callable[[Node, Array], Array]
DataEdit = Callable[[Node, Data], Data]
OperationEdit = Callable[[Node], Operation]
# A number up to this in a list is more likely to be an axis, a stride or a padding than a size.
_MOST_LIKE_AN_AXIS = 4


def with_attributes(node: Node, changed: Mapping[str, Any]) -> Operation:
    return replace(node.operation, attrs={**node.attrs, **changed}) if changed else node.operation


def with_leaves(graph: Graph, change: LeafEdit, operation_of: OperationEdit = lambda node: node.operation) -> Graph:
    """Changes every leaf's values in every call, and the arguments that must follow."""

    def changed(node: Node, data: Data) -> Data:
        array = change(node, data.array)
        return data if array is data.array else Data(np.array(array, order="C"), is_python=data.is_python)

    return with_data(graph, changed, operation_of)


def with_data(graph: Graph, changed: DataEdit, operation_of: OperationEdit = lambda node: node.operation) -> Graph:
    def edit(builder: Builder, node: Node, args: list[Arg]) -> str:
        if node.data is not None:
            return builder.leaf_like(node, changed(node, node.data))
        if (operation := operation_of(node)) is node.operation:
            return builder.copy(node, args)
        return builder.add(operation, args, node.place_names).name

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
    sizes = {size for node in leaves for size in node.type.shape}
    for size in sorted(sizes.union(*map(_spelled_sizes, graph.ops)), reverse=True):
        for window in _windows(size):
            yield from tried(_with_size_cropped, graph, size, window)
    for leaf in leaves:
        for axis, size in enumerate(leaf.type.shape):
            for window in _windows(size):
                yield from tried(_with_axis_cropped, graph, leaf, axis, window)


def _is_list_of_sizes(arg: Any) -> bool:
    return isinstance(arg, list | tuple) and all(type(item) is int for item in arg)


def _spelled_sizes(node: Node) -> set[int]:
    """The sizes among an op's positional arguments, as in `view(x, [2, 8, 32])`."""
    return {size for arg in filter(_is_list_of_sizes, node.operation.args) for size in arg if size > _MOST_LIKE_AN_AXIS}


def _with_size_cropped(graph: Graph, size: int, window: slice) -> Graph:
    """Axes of one size usually have to stay equal, to each other and to the sizes that ops spell out."""

    def resized(sizes: Sequence[int]) -> list[int]:
        return [len(range(size)[window]) if one == size else one for one in sizes]

    def crop(_: Node, array: Array) -> Array:
        return (
            array[tuple(window if one == size else slice(None) for one in array.shape)]
            if size in array.shape
            else array
        )

    def attributes(node: Node) -> Operation:
        if size in _spelled_sizes(node):
            args = (type(arg)(resized(arg)) if _is_list_of_sizes(arg) else arg for arg in node.operation.args)
            return replace(node.operation, args=tuple(args))
        if "shape" not in node.attrs:
            return node.operation
        shape = resized(node.type.shape)
        if node.op == "reshape" and size not in node.type.shape and shape:
            shape[shape.index(max(shape))] = -1
        return with_attributes(node, {"shape": tuple(shape)})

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

    def attributes(node: Node) -> Operation:
        rank = node.tensors[0].type.rank if node.reads else node.type.rank
        if rank < -axis:
            return node.operation
        changed = {
            param.name: _attribute_without(param.kind, node.attrs[param.name], rank + axis, rank)
            for param in node.dialect.attribute_params(node)
        }
        return with_attributes(node, changed)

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
