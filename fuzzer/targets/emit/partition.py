"""Decides what goes inside the compiled function, and what happens around it."""

from collections.abc import Collection
from dataclasses import dataclass

from fuzzer.graph.calls import run_by_caller
from fuzzer.graph.gradients.flow import feeding, writes_that_autograd_refuses
from fuzzer.graph.gradients.limits import broken_limit
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.autograd import CHANGE_GRADIENTS
from fuzzer.graph.regions import final_gradients, has_regions
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.transforms import has_transforms
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.framework import Framework


@dataclass(frozen=True)
class Partition:
    graph: Graph  # as the framework can express it
    updated: dict[str, str]  # the final value of each input whose writes became functional
    outside: list[Node]  # views that are taken before the call
    inside: list[Node]
    afterwards: list[Node]  # what the caller runs once the call has returned, before any backward pass
    parameters: list[str]
    backward_passes: list[list[Node]]  # the final gradients that each pass gives. Any others are among `inside`.


def partition(graph: Graph, framework: Framework) -> Partition:
    _check_autograd(graph, framework)
    memory = Memory(graph.nodes)
    owners = framework.writing.immutable(graph, memory) | _written_near_gradients(graph, memory, framework)
    owners |= _written_under_transforms(graph, memory)
    functional = without_writes(graph, owners - _reached_by_native_calls(graph, memory))
    try:
        graph = decomposed_for(functional.graph, framework)
    except GraphError as error:
        raise Unsupported(
            "decomposition", f"it lacks one of these ops, whose definition does not fit here: {error}"
        ) from None
    if not (final := final_gradients(graph)) and graph.gradients and _written_before_gradients(graph):
        raise Unsupported("grad", "an earlier write cannot be made functional, since a native call may see it")
    # A gradient that is taken inside cannot pass through a view that was taken outside.
    is_around = final and framework.autodiff and framework.autodiff.style == "around"
    is_cut_off = graph.gradients and not is_around
    passed = _passed_views(graph) if framework.writing.has_strides and not is_cut_off else set()
    before = graph.ancestors(*passed)
    # A view that is taken outside is taken again inside if something there reads it.
    needed = {*graph.outputs, *functional.updated.values(), *(graph.by_name.keys() - before)}
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.names) and node.name not in passed:
            needed.add(node.name)
            needed.update(node.reads[::2] if node.is_gradient and is_around else node.reads)
    used = [node for node in graph.nodes if node.name in needed and node not in final]
    parameters = [node.name for node in used if node.op == "input" or node.name in passed]
    computed = [node for node in used if node.name not in parameters]
    afterwards = list(run_by_caller(computed)) if "returned" in framework.table and not is_cut_off else []
    return Partition(
        graph,
        functional.updated,
        outside=[node for node in graph.ops if not before.isdisjoint(node.names)],
        inside=computed[: len(computed) - len(afterwards)],
        afterwards=afterwards,
        parameters=parameters,
        backward_passes=_backward_passes(graph),
    )


def _check_autograd(graph: Graph, framework: Framework) -> None:
    if broken := broken_limit(graph):
        raise Unsupported(broken[0].op, broken[1])
    for node in graph.ops if graph.gradients and framework.autodiff else ():
        # With the body in line, the framework would take its derivative.
        if node.op in CHANGE_GRADIENTS and framework.decomposes(node.op):
            raise Unsupported(node.op, "its table has no line for this op, which changes a gradient")


def decomposed_for(graph: Graph, framework: Framework, keep: Collection[str] = (), *, limited: bool = False) -> Graph:
    """The graph in ops that the framework has."""
    graph = graph.split_results(lambda node: not framework.lowers_all_results(node.op))
    if not any(framework.decomposes(node.op) and node.op not in keep for node in graph.ops):
        return graph
    return decomposed(graph, {op for op in OPS if op in keep or not framework.decomposes(op)}, limited=limited)


def _passed_views(graph: Graph) -> set[str]:
    if not any(node.op == "argument" for node in graph.ops):
        return set()
    owner = Memory(graph.nodes).owner
    return {node.name for node in graph.ops if node.op == "argument" and graph.by_name[owner[node.name]].op == "input"}


def _reached_by_native_calls(graph: Graph, memory: Memory) -> set[str]:
    """Nobody knows which of this memory they share or write, so its writes must stay as they are."""
    return {memory.owner[name] for node in graph.ops for name in node.may_alias}


def _written_near_gradients(graph: Graph, memory: Memory, framework: Framework) -> set[str]:
    """Autograd refuses a write to what it has saved, so a write that it might not follow becomes functional."""
    if not graph.gradients or not memory.written:
        return set()
    if not final_gradients(graph):  # a write that follows the last gradient, such as an optimizer's, can stay
        return _written_before_gradients(graph)
    if len(_backward_passes(graph)) > 1:
        return memory.written
    refused = memory.written
    if framework.autodiff and framework.autodiff.writable and not (has_transforms(graph) or run_by_caller(graph.nodes)):
        refused = writes_that_autograd_refuses(graph, memory)
    if has_regions(graph.nodes):
        return refused
    linked, count = {node.name for node in graph.gradients}, 0
    while count < len(linked):
        count = len(linked)
        linked = graph.ancestors(*graph.descendants(*linked))
    return refused & linked


def _written_under_transforms(graph: Graph, memory: Memory) -> set[str]:
    """A value that is the same for every slice of a vmap has no room for one that is not. Forward mode is alike."""
    bodies = {node.operation.body for node in graph.ops if node.op in ("vmap", "jvp")}
    return {owner for owner in memory.written if bodies.intersection(graph.by_name[owner].within)}


def _written_before_gradients(graph: Graph) -> set[str]:
    return Memory(graph.nodes[: graph.nodes.index(graph.gradients[-1])]).written


def _backward_passes(graph: Graph) -> list[list[Node]]:
    """Gradients share a pass if they are of one value, or if neither value depends on the other's input."""
    passes: list[list[Node]] = []
    reach = {node: feeding(graph, node.reads[0]) for node in graph.gradients}

    def fit(a: Node, b: Node) -> bool:
        return a.args[::2] == b.args[::2] or (a.args[1] not in reach[b] and b.args[1] not in reach[a])

    for node in final_gradients(graph):
        shared = next(
            (backward_pass for backward_pass in passes if all(fit(node, other) for other in backward_pass)), None
        )
        if shared is None:
            passes.append([node])
        else:
            shared.append(node)
    return passes
