"""Shrink passes for transforms."""

from collections.abc import Iterator, Sequence

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.regions import Region, nested
from fuzzer.graph.rewrite.editing import pruned, rebuilt
from fuzzer.graph.rewrite.unroll import unrolled
from fuzzer.graph.transforms import has_test
from fuzzer.graph.types import GraphError
from mutators.shrink.structure import tried


def _transforms_in(items: Sequence[Node | Region]) -> Iterator[Region]:
    for item in items:
        if isinstance(item, Region):
            if item.ends[0].is_transform:
                yield item
            yield from _transforms_in(item.body)


def unrolled_transforms(graph: Graph) -> Iterator[Graph]:
    """A failure that needs no transform belongs to plain ops, and to their bucket."""
    for region in _transforms_in(nested(graph.nodes)):
        yield from tried(_unrolled, graph, region.ends[0])


def _unrolled(graph: Graph, end: Node) -> Graph:
    # It is rebuilt so that it is held to the limits on a graph.
    return rebuilt(pruned(unrolled(graph, lambda node: node is end)), lambda *_: None)


def narrower_transforms(graph: Graph) -> Iterator[Graph]:
    """A transform loses a result that nothing reads, a parameter, or its test."""
    for region in _transforms_in(nested(graph.nodes)):
        for parameters, returned, results in _removable(region):
            yield from tried(_without, graph, region, parameters, returned, results)


def _removable(region: Region) -> Iterator[tuple[list[int], list[int], list[int]]]:
    """Yields positions among the parameters, the returned values and the results, which can only go together."""
    end, count = region.ends[0], len(region.parameters)
    carries = count if end.op == "while_loop" else end.attrs.get("carries", 0)
    for at in range(carries):
        yield [at], [at], [at]
    for at in range(carries, count):
        yield [at], [], []
    for at in range(carries, len(end.results)) if end.op != "jvp" else ():
        yield [], [at, at + len(end.results)] if end.op == "cond" else [at], [at]
    if end.op == "while_loop" and has_test(region):
        yield [], [count], []


def _without(graph: Graph, region: Region, parameters: list[int], returned: list[int], results: list[int]) -> Graph:
    """The body reads the first value of a parameter that is gone, and so does whatever read a carry that is gone."""
    end, count = region.ends[0], len(region.parameters)
    gone = {*parameters, *(count + at for at in returned)}
    attrs = dict(end.attrs)
    if end.op == "jvp":
        gone.update(count + 1 + at for at in parameters)
    if end.op == "scan":
        attrs["carries"] -= sum(at < attrs["carries"] for at in parameters)
    if isinstance(attrs.get("in_axes"), tuple):
        attrs["in_axes"] = tuple(axis for at, axis in enumerate(attrs["in_axes"]) if at not in parameters)
    unread = {end.names[at] for at in results}
    outputs = [name for name in graph.outputs if name not in unread]
    if not outputs or (not parameters and any(unread.intersection(node.reads) for node in graph.ops)):
        raise GraphError("the result is needed")
    first_values = []

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | list[str] | None:
        if node in [region.parameters[at] for at in parameters]:
            builder.within = end.within
            first_values.append(builder.apply(node.op, args, node.attrs) if node.attrs else str(args[0]))
            return first_values[0]
        if node is not end:
            return None
        kept = [name for name in end.names if name not in unread]
        args = [arg for at, arg in enumerate(args) if at not in gone]
        made = iter(builder.transform(end.op, end.operation.body, args, attrs, kept))
        return [next(iter(first_values), "") if name in unread else next(made) for name in end.names]

    return rebuilt(graph, edit, outputs)
