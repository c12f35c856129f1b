"""Makes the indices of a write distinct. Maintainers refuse a report whose writes go to one place twice."""

import re
from collections.abc import Iterator

import numpy as np

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.types import Array
from mutators.shrink.shapes import with_leaves
from mutators.shrink.structure import tried

# A native call has no record that says which operand is an index, so its name must tell.
_WRITES_AT_INDICES = re.compile(r"scatter|index_?(put|add|copy|reduce)|(^|[._])put_?($|\.)", re.IGNORECASE)


def repeated_indices(graph: Graph) -> list[Node]:
    """Gives the leaves that tell some op where to write, and that have no axis along which all entries differ."""
    leaves = dict.fromkeys(graph.by_name[name] for node in graph.ops for name in _index_operands(node))
    return [leaf for leaf in leaves if leaf.data is not None and _has_repeats(leaf.data.array)]


def _index_operands(node: Node) -> list[str]:
    if node.dialect.is_portable:
        return node.reads[1:2] if node.family == "scatter" else []
    if not _WRITES_AT_INDICES.search(node.op):
        return []
    return [value.name for value in node.tensors[1:] if value.type.dtype in ("int32", "int64")][:1]


def _has_repeats(indices: Array) -> bool:
    if indices.size < 2:
        return False
    return not any(np.diff(np.sort(indices, axis), axis=axis).all() for axis in _long_axes(indices))


def _long_axes(array: Array) -> list[int]:
    return [axis for axis, size in enumerate(array.shape) if size > 1]


def distinct_indices(graph: Graph) -> Iterator[Graph]:
    """Lets repeated indices count up along one axis, or down. The bug may need them out of order."""
    for leaf in repeated_indices(graph):
        assert leaf.data is not None
        for axis in _long_axes(leaf.data.array):
            for step in (1, -1):
                yield from tried(_with_counting, graph, leaf, axis, step)


def _with_counting(graph: Graph, leaf: Node, axis: int, step: int) -> Graph:
    def changed(node: Node, array: Array) -> Array:
        if node is not leaf:
            return array
        counting = np.indices(array.shape, array.dtype)[axis]
        return counting if step > 0 else np.flip(counting, axis)

    return with_leaves(graph, changed)
