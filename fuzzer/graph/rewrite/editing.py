"""Rebuilds a graph with one thing changed. Mutators and shrink passes both work this way."""

from collections.abc import Callable, Sequence

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.operation import Operation
from fuzzer.graph.regions import settled
from fuzzer.graph.types import GraphError

# Given the builder, a node and its operands' new names, adds what stands in for the node. None keeps it as it is.
# For a node with several results it may give a name for each.
Edit = Callable[[Builder, Node, list[Arg]], str | list[str] | None]


def rebuilt(graph: Graph, edit: Edit, outputs: Sequence[str] | None = None) -> Graph:
    """Raises GraphError if the nodes after an edit no longer fit it."""
    builder = Builder()
    names = copy_into(builder, graph, edit)
    kept = {node.name for node in graph.inputs if _is_alike(builder.by_name[names[node.name]], node)}
    return pruned(builder.finish([names[name] for name in outputs or graph.outputs], graph.steps_on(kept)))


def copy_into(builder: Builder, graph: Graph, edit: Edit = lambda *_: None) -> dict[str, str]:
    """Returns each value's new name. What an edit adds goes into the body that the edited node is in."""
    names: dict[str, str] = {}
    for node in graph.nodes:
        args: list[Arg] = node.map_operands(names.__getitem__)
        builder.within = node.within
        replacement = edit(builder, node, args)
        if not isinstance(replacement, list):
            first = builder.copy(node, args) if replacement is None else replacement
            replacement = [first, *_further_results(builder, node, args, first)]
        if len(replacement) != len(node.names):
            raise GraphError(f"{node.op} no longer has {len(node.names)} results")
        names.update(zip(node.names, replacement, strict=True))
    return names


def _further_results(builder: Builder, old: Node, args: Sequence[Arg], first: str) -> list[str]:
    """Where an edit replaced only the first of several results, the others get nodes of their own."""
    new = builder.nodes.get(first)
    if new is not None and len(new.results) == len(old.results):
        return new.names[1:]
    if old.is_transform:  # only one node may take its body
        copies = [node for node in builder.nodes.values() if node.operation.body == old.operation.body]
        return (copies[0] if copies else builder.nodes[builder.copy(old, args)]).names[1:]
    if len(old.results) > 1 and not old.is_separable:
        return builder.nodes[builder.copy(old, args)].names[1:]
    return [builder.copy(part, args) for part in old.parts[1:]]


def _is_alike(new: Node, old: Node) -> bool:
    """Whether what the caller's steps give an input also fits the node that now stands in its place."""
    return (new.op, new.style, new.results) == (old.op, old.style, old.results)


def replaced(graph: Graph, target: Node, make: Callable[[Builder, list[Arg]], str]) -> Graph:
    return rebuilt(graph, lambda builder, node, args: make(builder, args) if node is target else None)


def with_operation(
    graph: Graph, target: Node, operation: Operation, more: Callable[[Builder], list[str]] = lambda _: []
) -> Graph:
    """Gives the node another operation. Its Slots count the node's operands, and then those that `more` adds."""

    def make(builder: Builder, args: list[Arg]) -> str:
        return builder.add(operation, [*args, *more(builder)], target.place_names).name

    return replaced(graph, target, make)


def inlined(graph: Graph, body: int) -> Graph:
    """Without the op that takes this body, but with the body's own ops. A gradient goes into its short form."""

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node.operation.body == body and node.is_gradient:
            return builder.apply("grad", args, {}, name=node.name)
        if node.operation.body == body or (node.is_parameter and node.within[-1] == body):
            return str(args[0])
        return None

    return rebuilt(graph, edit)


def pruned(graph: Graph, *, keep_inputs: bool = True) -> Graph:
    """Without the nodes that nothing observed depends on. `keep_inputs` counts every write to an input as observed."""
    has_writes = any(node.is_write for node in graph.nodes)
    owner = Memory(graph.nodes).owner if has_writes else {name: name for name in graph.by_name}
    live = {*graph.outputs, *graph.objects}
    live_memory = {owner[name] for name in (graph.observed if keep_inputs else (*live, *graph.states))}
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.names) or (
            node.is_write and any(owner[name] in live_memory for name in node.targets)
        ):
            live.update((*node.names, *node.reads))
            live_memory.update(owner[name] for name in node.reads)
    if len(live) == len(graph.by_name):
        return settled(graph)
    nodes = tuple(node for node in graph.nodes if node.name in live)
    return settled(
        Graph(nodes, graph.outputs, graph.steps_on(live) if any(node.op == "input" for node in nodes) else ())
    )
