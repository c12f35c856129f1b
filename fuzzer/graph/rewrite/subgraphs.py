"""Some of a graph's ops as a graph of their own, which runs on the values that the other ops gave."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import first_call, with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate, evaluated_calls, recorded_values
from fuzzer.graph.graph import Arg, Graph, Node, Value
from fuzzer.graph.portable import INPUT
from fuzzer.graph.regions import is_straight
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.editing import pruned, rebuilt
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.printer import MAX_LISTED_ELEMENTS
from fuzzer.graph.types import MAX_ELEMENTS, Array, GraphError

# Every run sends each source's values and its gradient back, and each is judged against seven more runs.
MOST_ELEMENTS_WITH_GRADIENTS = 2**21
# Windows overlap, so that any three ops in a row can be fused in one of them, and each op is near the end of one.
_WINDOW_OPS, _WINDOW_STEP = 4, 2
_DEEP_OPS = 24


def subgraph(
    graph: Graph, ops: Collection[Node], records: Sequence[Mapping[str, Array]], outputs: Collection[str] = ()
) -> Graph:
    """Keeps only these ops. Whatever else they read becomes an input, which holds its value in each call's record.

    A leaf that the records lack stays as it is. Unless `outputs` are given, they are all that the other ops need.
    """
    kept, outputs = set(ops), outputs or _needed_from(graph, ops)
    needed = {*outputs, *(name for node in ops for name in node.reads)}
    nodes = []
    for node in graph.nodes:
        if node in kept or (node.is_leaf and node.name in needed and node.name not in records[0]):
            nodes.append(node)
            continue
        for value in (value for value in node.results if value.name in needed):
            nodes.append(Node(INPUT, (value,), value.type.dtype, data=_recorded(records[0], value)))
    piece = Graph(tuple(nodes), tuple(outputs))
    calls = [
        {
            node.name: _recorded(record, node.results[0]) if node.name in record else call[node.name]
            for node in piece.inputs
        }
        for call, record in zip(graph.calls, records, strict=False)
    ]
    return with_calls(piece, calls)


def _recorded(record: Mapping[str, Array], value: Value) -> Data:
    if value.name not in record:
        raise GraphError(f"{value.name} has no recorded value")
    return Data(np.asarray(record[value.name], order="C"), is_python=value.type.is_python)


def _needed_from(graph: Graph, ops: Collection[Node]) -> list[str]:
    """The results of these ops that the rest of the graph reads, that they write to, or that nothing reads."""
    made = [name for node in ops if not node.is_write for name in node.names]
    read, inside = dict.fromkeys(name for node in ops for name in node.reads), set(ops)
    later = {name for node in graph.ops if node not in inside for name in node.reads} | set(graph.outputs)
    written = {node.reads[0] for node in ops if node.is_write}
    return [name for name in made if name in later or name not in read or name in written] or list(read)[:1]


def overlapping_runs(ops: Sequence[Node], length: int, step: int) -> list[Sequence[Node]]:
    return [ops[at : at + length] for at in range(0, max(len(ops) - step, 1), step)]


def cut(graph: Graph, names: Collection[str], outputs: Collection[str] = ()) -> Graph:
    """Each named op becomes an input that holds its recorded value, and each named write is left out."""
    graph = graph.split_results(lambda node: any(name in names for name in node.names))
    kept = {node for node in graph.ops if not any(name in names for name in node.names)}
    stand_ins = {name for node in graph.ops if node not in kept for name in node.names}
    records = [recorded_values(graph, call) for call in evaluated_calls(graph)]
    records = [{name: record[name] for name in stand_ins & record.keys()} for record in records]

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        """What a gradient flowed through is gone, so it is taken for the input that now stands there."""
        if node.is_gradient and not node.operation.body:
            return builder.copy(node, [args[0], _new_source(graph, node, stand_ins), args[2]])
        return None

    return rebuilt(subgraph(graph, kept, records, outputs or graph.outputs), edit)


def _new_source(graph: Graph, gradient: Node, stand_ins: Collection[str]) -> str:
    y, x = gradient.reads[:2]
    reached, on_the_way = {y}, graph.descendants(x)
    for node in reversed(graph.by_name.values()):
        if node.name in reached and node.name not in stand_ins:
            reached.update(node.reads)
    return x if x in reached else max(reached & on_the_way & {*stand_ins}, default=x)


def is_deep(graph: Graph) -> bool:
    """Whether the graph is also checked in windows. An imported model is not, since it would have hundreds."""
    return len(graph.ops) >= _DEEP_OPS and graph.is_portable


def windows(graph: Graph) -> list[Graph]:
    """Cuts the first call into short graphs. If the graph takes gradients, each window takes its own."""
    plain = without_writes(first_call(graph)).graph
    if not is_straight(plain):
        plain = decomposed(plain)
    forward = Graph(tuple(node for node in plain.nodes if not node.is_gradient), ())
    values = {name: array for name, array in evaluate(forward).items() if not forward.by_name[name].is_leaf}
    found = [subgraph(forward, ops, [values]) for ops in overlapping_runs(forward.ops, _WINDOW_OPS, _WINDOW_STEP)]
    for at, window in enumerate(found if graph.gradients else ()):
        with suppress(GraphError):  # no output of this window has a gradient
            found[at] = with_gradients_for(window, window.calls[0])
    return found


def stretch(graph: Graph, start: int, stop: int) -> Graph:
    """Consecutive ops of a model, on what its baseline has made by then. It takes gradients if the model does."""
    forward = [node for node in graph.ops if not node.is_gradient]
    values = {}
    if needed := _made_before(graph, forward[start:stop]):
        assert graph.eager is not None
        before = Graph((*(node for node in graph.nodes if node.is_leaf), *forward[:start]), tuple(needed))
        values = dict(zip(needed, graph.eager.outputs_of(pruned(before)), strict=True))
    piece = with_stored_values(subgraph(graph, forward[start:stop], [values]), MAX_LISTED_ELEMENTS)
    if not graph.gradients:
        return piece
    return with_gradients_for(piece, graph.descendants(*(node.reads[1] for node in graph.gradients)))


def _made_before(graph: Graph, ops: Sequence[Node]) -> list[str]:
    """The values that these ops need from earlier ones. That includes a leaf that some op writes to."""
    made = {name for node in ops for name in node.names}
    written = {node.reads[0] for node in graph.ops if node.is_write}
    read = dict.fromkeys(name for node in ops for name in node.reads if name not in made)
    return [name for name in read if name in written or not graph.by_name[name].is_leaf]


def with_gradients_for(graph: Graph, trainable: Collection[str]) -> Graph:
    """Also outputs the gradients of its deepest output, for as many of these leaves as fit, the smallest first."""
    sources = _sources(graph, trainable)
    reached = graph.descendants(*sources) - set(sources)
    ends = [name for name in graph.outputs if name in reached and graph.type_of(name).dtype.is_float]
    if not ends:
        raise GraphError("no output has a gradient")
    y = max(ends, key=lambda name: len(graph.ancestors(name)))
    builder = Builder(limited=False)
    for node in graph.nodes:
        builder.adopt(replace(node, operation=INPUT) if node.name in sources else node)
    # With ones for weights, the gradient of a norm or a softmax would be zero.
    dy = builder.input(Data.seeded(graph.type_of(y), seed=0)) if graph.type_of(y).size <= MAX_ELEMENTS else None
    feeding = _feeding(graph, y)
    return builder.finish([*graph.outputs, *(builder.call("grad", y, x, dy) for x in sources if x in feeding)])


def _sources(graph: Graph, trainable: Collection[str]) -> list[str]:
    written = {node.reads[0] for node in graph.ops if node.is_write}  # autograd refuses a write to a leaf
    leaves = [node for node in graph.nodes if node.is_leaf and node.name in trainable and node.name not in written]
    chosen, elements = [], 0
    for node in sorted(leaves, key=lambda node: node.type.size):
        elements += node.type.size
        if node.dtype.is_float and not node.type.is_python and elements <= MOST_ELEMENTS_WITH_GRADIENTS:
            chosen.append(node.name)
    return chosen


def _feeding(graph: Graph, name: str) -> set[str]:
    """The values that this one is computed from, also by way of writes such as a residual `out += x`."""
    found = {name}
    for node in reversed(graph.ops):
        if not found.isdisjoint(node.reads[:1] if node.is_write else node.names):
            found.update(node.reads)
    return found
