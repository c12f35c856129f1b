"""Cuts a deep graph into short ones, whose inputs hold the values that the evaluator gives there."""

from collections.abc import Mapping, Sequence

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import first_call
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.regions import is_straight
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.types import FLOATS, Array

# Windows overlap, so that any three ops in a row can be fused in one of them, and each op is near the end of one.
WINDOW_OPS, STEP = 4, 2
_DEEP_OPS = 24


def is_deep(graph: Graph) -> bool:
    return len(graph.ops) >= _DEEP_OPS and graph.is_portable


def windows(graph: Graph) -> list[Graph]:
    """For the first call. If the graph takes gradients, each window takes its own."""
    plain = without_writes(first_call(graph)).graph
    if not is_straight(plain):
        plain = decomposed(plain)
    forward = Graph(tuple(node for node in plain.nodes if not node.is_gradient), ())
    values = evaluate(forward)
    starts = range(0, max(len(forward.ops) - STEP, 1), STEP)
    return [_window(forward, forward.ops[at : at + WINDOW_OPS], values, bool(graph.gradients)) for at in starts]


def _window(graph: Graph, ops: Sequence[Node], values: Mapping[str, Array], takes_gradients: bool) -> Graph:
    builder = Builder(limited=False)
    made, read = [name for node in ops for name in node.names], [name for node in ops for name in node.reads]
    for name in dict.fromkeys(name for name in read if name not in made):
        if graph.by_name[name].is_leaf:
            builder.copy(graph.by_name[name])
        else:
            builder.input(Data.of(values[name], graph.type_of(name).dtype), name)
    for node in ops:
        builder.copy(node)
    read_later = {name for node in graph.ops if node not in ops for name in node.reads}
    outputs = [name for name in made if name not in read or name in read_later]
    window = builder.finish(outputs)
    if not takes_gradients or window.type_of(last := outputs[-1]).dtype not in FLOATS:
        return window
    sources = [node.name for node in window.inputs if node.dtype.is_float and node.name in window.ancestors(last)]
    # With ones for weights, the gradient of a norm or a softmax would be zero.
    weights = builder.input(Data.seeded(window.type_of(last), seed=0))
    return builder.finish([*outputs, *(builder.call("grad", last, source, weights) for source in sources)])
