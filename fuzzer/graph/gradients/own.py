"""Where a graph replaces the derivative by a backward of its own, or by none."""

from collections.abc import Iterator
from typing import NamedTuple

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops.autograd import CHANGE_GRADIENTS


class Rule(NamedTuple):
    """A body that takes the gradient of a result, and gives the gradient of one value outside the region."""

    end: Node  # the `hook` or `backward` that takes the body
    receiver: str


def takers_of(graph: Graph) -> dict[int, Node]:
    """For each body, the first node of the op that takes it."""
    return {node.operation.body: node for node in reversed(graph.nodes) if node.operation.body}


def cut_off_bodies(graph: Graph) -> set[int]:
    """The bodies whose ops are not differentiated."""
    return {node.operation.body for node in graph.ops if node.op in CHANGE_GRADIENTS}


def passed_for(graph: Graph, parameter: str) -> str:
    return graph.by_name[parameter].reads[0]


def backwards_of(graph: Graph, end: Node) -> list[Node]:
    """The `backward` nodes that one result of a custom_gradient goes through before it is returned, the first first."""
    found: list[Node] = []
    node, scope = graph.by_name[end.reads[0]], (*end.within, end.operation.body)
    while node.op == "backward" and node.within == scope:
        found.insert(0, node)
        node = graph.by_name[passed_for(graph, node.reads[1])]
    return found


def rules_of(graph: Graph, end: Node) -> list[Rule]:
    """All that the gradient of this result reaches. There is no rule for a no_grad or a custom_op."""
    if end.op == "hook":
        return [Rule(end, passed_for(graph, end.reads[1]))]
    if end.op != "custom_gradient":
        return []
    chain = [node for node in backwards_of(graph, end) if graph.by_name[node.reads[2]].is_parameter]
    return [Rule(node, passed_for(graph, node.reads[2])) for node in chain]


def body_ops(graph: Graph, end: Node) -> Iterator[Node]:
    """The ops of a hook's or a backward's body, without its parameter."""
    for node in graph.ops:
        if end.operation.body in node.within and node.name != end.reads[1]:
            yield node
