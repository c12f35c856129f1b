"""Plain stand-ins for native writes and views. A bug in who shares memory shows through many of them alike."""

from collections.abc import Iterator
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Style
from fuzzer.graph.rewrite.editing import rebuilt, replaced
from fuzzer.graph.types import Shape
from mutators.shrink.structure import tried


def plainer_writes_and_views(graph: Graph) -> Iterator[Graph]:
    """The stand-ins need not give the same values. One is kept only if the graph still fails in the same way."""
    if not any(node.is_write for node in graph.ops):
        return
    used = {*graph.outputs, *(name for node in graph.ops for name in node.reads)}
    for node in graph.native_calls:
        results = [result for result in node.results if result.name in used]
        if written := node.dialect.written(node.operation):
            yield from tried(_as_increment, graph, node, written.at)
        elif len(node.reads) == len(results) == 1 and node.dtype == results[0].type.dtype:
            for index in _indices(node.tensors[0].type.shape, results[0].type.shape):
                yield from tried(_as_indexing, graph, node, index)


def _as_increment(graph: Graph, write: Node, at: int) -> Graph:
    return replaced(graph, write, lambda builder, args: builder.apply("add", (args[at], 1), {}, Style.IN_PLACE))


def _as_indexing(graph: Graph, view: Node, index: tuple[Any, ...]) -> Graph:
    def edit(builder: Builder, node: Node, args: list[Arg]) -> list[str] | None:
        return [builder.call("getitem", args[0], index=index)] * len(view.results) if node is view else None

    return rebuilt(graph, edit)


def _indices(source: Shape, wanted: Shape) -> list[tuple[Any, ...]]:
    """Indices that cut the wanted shape from the end of a tensor, and from its start."""
    extra = len(source) - len(wanted)
    if extra < 0:
        return [(None,) * -extra]
    sizes = list(zip(source[extra:], wanted, strict=True))
    if any(size < part for size, part in sizes):
        return []
    from_end = (*[-1] * extra, *(slice(size - part or None, None) for size, part in sizes))
    from_start = (*[0] * extra, *(slice(part if part < size else None) for size, part in sizes))
    return [from_end] if from_end == from_start else [from_end, from_start]
