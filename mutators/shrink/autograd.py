"""A shrink pass that takes out a hook or a backward of one's own, and leaves the forward pass as it is."""

from collections.abc import Collection, Iterator

from fuzzer.graph.builder import Builder
from fuzzer.graph.gradients.own import backwards_of
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops.autograd import BACKWARD_BODIES
from fuzzer.graph.rewrite.editing import inlined, rebuilt
from mutators.shrink.structure import tried


def fewer_backwards(graph: Graph) -> Iterator[Graph]:
    for body in dict.fromkeys(node.operation.body for node in graph.ops if node.op == "custom_gradient"):
        ends = [node for node in graph.ops if node.operation.body == body]
        yield from tried(_with_derivative, graph, ends)
    for node in graph.ops:
        if node.op in BACKWARD_BODIES:
            yield from tried(_without, graph, [node])


def _with_derivative(graph: Graph, ends: list[Node]) -> Graph:
    """Inlines a custom gradient, so that its ops are differentiated like any others."""
    plain = _without(graph, [node for end in ends for node in backwards_of(graph, end)])
    return inlined(plain, plain.by_name[ends[0].name].operation.body)


def _without(graph: Graph, ends: Collection[Node]) -> Graph:
    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        return builder.by_name[str(args[1])].reads[0] if node in ends else None

    return rebuilt(graph, edit)
