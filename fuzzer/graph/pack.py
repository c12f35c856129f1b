"""Several independent graphs as one, so that they share one compile."""

from collections.abc import Sequence
from typing import TypeVar

from fuzzer.graph.graph import Graph

T = TypeVar("T")


def pack(graphs: Sequence[Graph]) -> Graph:
    """A graph with fewer calls than the others repeats its first."""
    if len(graphs) == 1:
        return graphs[0]
    parts = [
        graph.renamed({name: f"g{number}_{name}" for name in graph.by_name}) for number, graph in enumerate(graphs)
    ]
    further_calls = tuple(
        {name: data for part in parts for call in part.further_calls[at : at + 1] for name, data in call.items()}
        for at in range(max(len(part.further_calls) for part in parts))
    )
    nodes = tuple(node for part in parts for node in part.nodes)
    return Graph(nodes, tuple(name for part in parts for name in part.outputs), further_calls)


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
