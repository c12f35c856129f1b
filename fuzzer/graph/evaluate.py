"""A plain NumPy evaluator: one permitted result for every node. Oracles use the envelope instead."""

from collections.abc import Mapping

import numpy as np

from fuzzer.graph.calls import typed_for
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.rewrite.unroll import without_transforms
from fuzzer.graph.transforms import has_transforms
from fuzzer.graph.types import Array


def _gradients(graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
    """Gives each gradient as it is when it is made, before any write to it."""
    functional = without_writes(Graph(graph.nodes, graph.outputs)).graph
    values = evaluate(decomposed(functional), call)
    return {old.name: values[new.name] for old, new in zip(graph.gradients, functional.gradients, strict=True)}


def evaluated_calls(graph: Graph) -> list[dict[str, Data]]:
    """As `Graph.calls`, with each carried state as the evaluator leaves it after the call before."""
    calls = graph.calls[:1]
    for at, call in enumerate(graph.calls[1:], start=1):
        if graph.is_portable and (carried := graph.carried_into(at)):
            left = evaluate(graph, calls[-1])
            calls.append({**call, **{name: Data(left[name]) for name in carried}})
        else:
            calls.append(call)
    return calls


def recorded_values(graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
    """Each value as it was when it was made. A graph with native calls is run by its framework."""
    if graph.eager:
        return graph.eager.recorded_values(graph, call)
    record: dict[str, Array] = {}
    evaluate(graph, call, record)
    return record


def evaluate(
    graph: Graph, call: Mapping[str, Data] | None = None, record: dict[str, Array] | None = None
) -> dict[str, Array]:
    """Every value as it stands after the last node. `record` gets each one as it was when it was made."""
    call = graph.calls[0] if call is None else call
    if has_transforms(graph):
        graph = without_transforms(typed_for(graph, call))
    values: dict[str, Array] = {}
    gradients: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        for node in graph.split_results().nodes:
            if node.data is not None:
                values[node.name] = call.get(node.name, node.data).array.copy()
            elif node.is_gradient:
                gradients = gradients or _gradients(typed_for(graph, call), call)
                values[node.name] = gradients[node.name]
            else:
                node.dialect.evaluate(node, values)
            if record is not None and not node.is_write:
                record[node.name] = values[node.name].copy()
    return values
