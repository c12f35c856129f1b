"""Shrink passes for graphs of objects."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzer.graph.graph import CallerStep, Graph, Node
from fuzzer.graph.objects.dialect import DIALECT, choices_for, kind_of
from fuzzer.graph.objects.editing import edited, without_call, without_nodes
from fuzzer.graph.operation import Operation
from mutators.shrink.structure import tried


def fewer_objects(graph: Graph) -> Iterator[Graph]:
    for name in graph.objects if len(graph.objects) > 1 else ():
        yield from tried(without_nodes, graph, set(graph.objects) - {name})
    for name in graph.objects if len(graph.objects) > 2 else ():
        yield from tried(without_nodes, graph, {name})


def fewer_steps(graph: Graph) -> Iterator[Graph]:
    for number in reversed(range(1, len(graph.calls))):
        yield from tried(without_call, graph, number)
    yield replace(graph, steps=tuple(step for step in graph.steps if step.kind != "restart"))
    yield replace(graph, steps=tuple(CallerStep(step.kind, {}) for step in graph.steps))


def fewer_statements(graph: Graph) -> Iterator[Graph]:
    for node in reversed(graph.ops):
        if node.name not in graph.objects:
            yield from tried(without_nodes, graph, {node.name})


def plainer_keywords(graph: Graph) -> Iterator[Graph]:
    """A plainer holder, block, or way to steer."""
    for node in (node for node in graph.ops if node.dialect is DIALECT):
        for key, words in choices_for(node.operation).items():
            for word in words[: words.index(node.attrs[key])]:
                yield from tried(_with_operation, graph, node, replace(node.operation, attrs={**node.attrs, key: word}))


def _with_operation(graph: Graph, target: Node, operation: Operation) -> Graph:
    return edited(graph, lambda node: operation if node is target else node.operation)


def plainer_kinds(graph: Graph) -> Iterator[Graph]:
    for name in graph.objects:
        for kind in kind_of(graph.by_name[name]).lineage[:-1]:
            yield from tried(_with_kind, graph, name, kind.name)


def _with_kind(graph: Graph, name: str, kind: str) -> Graph:
    def edit(node: Node) -> Operation:
        if name not in (node.name, *node.reads):
            return node.operation
        return replace(node.operation, name=f"{kind}.{node.op.partition('.')[2]}")

    return edited(graph, edit)


def oddness(node: Node) -> int:
    """How far a node's kind and keywords are from the plainest."""
    if node.dialect is not DIALECT:
        return 0
    keywords = sum(words.index(node.attrs[key]) for key, words in choices_for(node.operation).items())
    return keywords + len(kind_of(node).lineage)
