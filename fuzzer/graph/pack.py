"""Several independent graphs as one, so that they share one compile."""

from collections.abc import Sequence
from typing import TypeVar

from fuzzer.graph.calls import run_by_caller, steps_for
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.regions import with_bodies_after

T = TypeVar("T")


def pack(graphs: Sequence[Graph]) -> Graph:
    """A graph with fewer calls than the others repeats its first."""
    if len(graphs) == 1:
        return graphs[0]
    parts = [
        graph.renamed({name: f"g{number}_{name}" for name in graph.by_name}) for number, graph in enumerate(graphs)
    ]
    calls = [
        {name: data for part in parts for name, data in part.calls[at if at < len(part.calls) else 0].items()}
        for at in range(max(len(part.calls) for part in parts))
    ]
    nodes: list[Node] = []
    of_callers: list[Node] = []  # these go last, since the compiled function ends at the first of them
    for part in parts:
        own = with_bodies_after(len(nodes) + len(of_callers), part.nodes)
        later = [node for node in run_by_caller(own) if node.op != "input"]
        nodes += [node for node in own if node not in later]
        of_callers += later
    states = [name for part in parts for name in part.states]
    steps = steps_for(calls, states, {number for part in parts for number in part.restarted})
    return Graph((*nodes, *of_callers), tuple(name for part in parts for name in part.outputs), steps)


def is_of_member(statement: str, number: int) -> bool:
    """Whether a statement of a pack's program belongs to its graph of this number."""
    return statement.lstrip().startswith(f"g{number}_")


def unpack(graphs: Sequence[Graph], calls: Sequence[Sequence[T]]) -> list[list[list[T]]]:
    """Splits what was observed of `pack(graphs)` into each graph's own calls, and the repeat of its first."""
    results, repeat = [], calls[max(len(graph.calls) for graph in graphs) :]
    outputs_at, inputs_at = 0, sum(len(graph.outputs) for graph in graphs)
    for graph in graphs:
        outputs = slice(outputs_at, outputs_at + len(graph.outputs))
        inputs = slice(inputs_at, inputs_at + len(graph.inputs))
        results.append([[*call[outputs], *call[inputs]] for call in [*calls[: len(graph.calls)], *repeat]])
        outputs_at, inputs_at = outputs.stop, inputs.stop
    return results
