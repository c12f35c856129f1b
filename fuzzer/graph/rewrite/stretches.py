"""Consecutive ops of a model, as a graph of their own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.portable import INPUT
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.printer import MAX_LISTED_ELEMENTS
from fuzzer.graph.types import MAX_ELEMENTS, Array, GraphError

# Every run sends each source's values and its gradient back, and each is judged against seven more runs.
MOST_ELEMENTS_WITH_GRADIENTS = 2**21


def stretch(graph: Graph, start: int, stop: int) -> Graph:
    """Its inputs hold what the framework's baseline has made by then. If the graph takes gradients, so does it."""
    forward = [node for node in graph.ops if not node.is_gradient]
    ops, needed = forward[start:stop], _made_before(graph, forward[start:stop])
    values = {}
    if needed:
        assert graph.eager is not None
        before = Graph((*(node for node in graph.nodes if node.is_leaf), *forward[:start]), tuple(needed))
        values = dict(zip(needed, graph.eager.outputs_of(pruned(before)), strict=True))
    piece = on_values(graph, ops, values)
    if not graph.gradients:
        return piece
    return with_gradients_for(piece, graph.descendants(*(node.reads[1] for node in graph.gradients)))


def _made_before(graph: Graph, ops: Sequence[Node]) -> list[str]:
    """A leaf that something writes is among them, since it may no longer hold its first values."""
    made = {name for node in ops for name in node.names}
    written = {node.reads[0] for node in graph.ops if node.is_write}
    read = dict.fromkeys(name for node in ops for name in node.reads if name not in made)
    return [name for name in read if name in written or not graph.by_name[name].is_leaf]


def on_values(graph: Graph, ops: Sequence[Node], values: Mapping[str, Array]) -> Graph:
    """These ops, with inputs for the values that they read. It outputs all that the rest of the graph needs."""
    made = [name for node in ops if not node.is_write for name in node.names]
    read = dict.fromkeys(name for node in ops for name in node.reads)
    leaves = [_leaf(graph.by_name[name], values.get(name)) for name in read if name not in made]
    inside = set(ops)
    later = {name for node in graph.ops if node not in inside for name in node.reads} | set(graph.outputs)
    results = {node.reads[0] for node in ops if node.is_write}
    outputs = [name for name in made if name in later or name not in read or name in results] or list(read)[:1]
    return with_stored_values(Graph((*leaves, *ops), tuple(outputs)), MAX_LISTED_ELEMENTS)


def _leaf(node: Node, array: Array | None) -> Node:
    if array is None:
        return node
    return Node(INPUT, node.results, node.type.dtype, data=Data(array, is_python=node.type.is_python))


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
    """As Graph.ancestors, and through writes too, as a residual `out += x` needs."""
    found = {name}
    for node in reversed(graph.ops):
        if not found.isdisjoint(node.reads[:1] if node.is_write else node.names):
            found.update(node.reads)
    return found
