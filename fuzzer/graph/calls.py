"""The same program on other values, which may have other shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from fuzzer.graph.builder import retyped
from fuzzer.graph.data import Data
from fuzzer.graph.graph import CallerStep, Graph, Node


def with_calls(graph: Graph, calls: Sequence[Mapping[str, Data]]) -> Graph:
    """Each call gives every input. Raises GraphError if the first has shapes that the ops do not take."""
    if keeps_shapes(graph, calls[0]):
        nodes = tuple(replace(node, data=calls[0][node.name]) if node.op == "input" else node for node in graph.nodes)
    else:
        nodes = retyped(graph.nodes, calls[0])
    nodes = tuple(node for node in nodes if node.operation.after_call < len(calls))
    restarted = [at for at, call in enumerate(calls) if _follows_restart(graph, call, at)]
    return Graph(nodes, graph.outputs, steps_for(calls, graph.states, restarted) if graph.inputs else ())


def _follows_restart(graph: Graph, call: Mapping[str, Data], at: int) -> bool:
    """One of the graph's own calls keeps its restart. Any other call takes that of the one whose place it has."""
    return next((number for number, own in enumerate(graph.calls) if own is call), at) in graph.restarted


def steps_for(
    calls: Sequence[Mapping[str, Data]], states: Collection[str], restarted: Collection[int] = ()
) -> tuple[CallerStep, ...]:
    """The steps that give these calls. A state is overwritten where its Data is not that of the call before."""
    steps = []
    for number, (before, call) in enumerate(pairwise(calls), start=1):
        if number in restarted:
            steps.append(CallerStep("restart", {}))
        if written := {name: call[name] for name in states if call[name] is not before[name]}:
            steps.append(CallerStep("overwrite", written))
        steps.append(CallerStep("again", {name: data for name, data in call.items() if name not in states}))
    return tuple(steps)


def run_by_caller(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes from the first `returned` on. The compiled function ends there, and its caller runs the rest."""
    end = next((at for at, node in enumerate(nodes) if node.op == "returned" and not node.within), len(nodes))
    return nodes[end:]


def first_call(graph: Graph) -> Graph:
    """For a rewrite that spells out sizes, which the graph's other calls may not have."""
    return Graph(graph.nodes, graph.outputs) if graph.steps else graph


def keeps_shapes(graph: Graph, call: Mapping[str, Data]) -> bool:
    return all(data.array.shape == graph.type_of(name).shape for name, data in call.items())


def changes_shapes(graph: Graph) -> bool:
    return not all(keeps_shapes(graph, step.values) for step in graph.steps)


def may_compile_twice(graph: Graph) -> bool:
    """Whether its program can need a second compile, which a cache that the first has filled may answer."""
    has_break = any(node.op == "graph_break" for node in graph.ops)
    has_number = any(node.type.is_python for node in graph.nodes)
    return bool(graph.restarted or graph.objects) or has_break or has_number or changes_shapes(graph)


def changed_arguments(graph: Graph) -> frozenset[str]:
    """Says how its later calls differ from the first, if they run the same program. Tensors' values do not count.

    It is empty if a Python bool changes, since that may choose another program.
    """
    changes = set()
    for name, first in graph.calls[0].items():
        for later in (call[name] for call in graph.calls[1:]):
            if later.type != first.type:
                changes.add("sizes" if later.type.dtype == first.type.dtype else "dtype")
            elif first.is_python and later.key != first.key:
                changes.add(f"Python {first.type.dtype}")
    return frozenset() if "Python bool" in changes else frozenset(changes)


def typed_for(graph: Graph, call: Mapping[str, Data]) -> Graph:
    """A graph whose nodes have the types that they take in this call. Native calls have types for the first alone."""
    return graph if not graph.is_portable or keeps_shapes(graph, call) else with_calls(graph, [call])
