"""Rebuilds a graph of objects with one thing changed. No node is pruned, since any read may change its object."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import CallerStep, Graph, Node
from fuzzer.graph.objects.dialect import is_tensor
from fuzzer.graph.operation import Operation


def edited(graph: Graph, edit: Callable[[Node], Operation | None], steps: Sequence[CallerStep] | None = None) -> Graph:
    """Gives each op the operation that `edit` returns. With None it goes, and its readers get the tensor that it read.

    Raises GraphError if the result is not valid.
    """
    builder = Builder()
    names: dict[str, str] = {}
    only_outputs = []  # results that were tensors, and are no longer
    for node in graph.nodes:
        operation, args = edit(node), [names.get(name, name) for name in node.reads]
        if node.is_leaf:
            names[node.name] = builder.copy(node)
        elif operation is not None:
            names[node.name] = builder.add(operation, args, node.names).name
            if is_tensor(node) and not is_tensor(builder.by_name[node.name]):
                only_outputs.append(node.name)
        if not node.is_leaf and is_tensor(node) and (operation is None or node.name in only_outputs):
            names[node.name] = args[-1]
    outputs = dict.fromkeys([*(names[name] for name in graph.outputs if name in names), *only_outputs])
    return builder.finish(list(outputs), graph.steps if steps is None else steps)


def without_nodes(graph: Graph, names: Collection[str]) -> Graph:
    """An object takes its reads and writes with it."""
    objects = set(graph.objects).intersection(names)
    return edited(
        graph, lambda node: None if node.name in names or objects.intersection(node.reads) else node.operation
    )


def without_call(graph: Graph, number: int) -> Graph:
    """Leaves out a later call, which is counted from 0. What the caller changed before it stays for the next one."""
    at = [at for at, step in enumerate(graph.steps) if step.kind == "again"][number - 1]
    is_last = number == len(graph.calls) - 1

    def edit(node: Node) -> Operation | None:
        after_call = node.operation.after_call
        if is_last and after_call == number:
            return None
        return replace(node.operation, after_call=after_call - 1) if after_call > number else node.operation

    return edited(graph, edit, (*graph.steps[:at], *graph.steps[at + 1 :]))


def restarting(graph: Graph) -> Graph:
    """The same program, compiled afresh for each call."""
    steps = [one for step in graph.steps if step.kind == "again" for one in (CallerStep("restart", {}), step)]
    return replace(graph, steps=tuple(steps))
