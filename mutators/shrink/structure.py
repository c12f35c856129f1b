"""Shrink passes that remove calls, outputs and ops."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluated_calls, recorded_values
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.native import EagerDied, NoAnswer
from fuzzer.graph.rewrite.editing import inlined, pruned, replaced
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.rewrite.subgraphs import cut
from fuzzer.graph.types import GraphError

# A graph with more ops than this is cut in halves and quarters first, and not only op by op.
_FEW_OPS = 6
# With more ops than this, trying each op alone takes too many compiles. If one failed alone, a half would have too.
_MANY_OPS = 12


def tried(edit: Callable[..., Graph], *args: Any) -> list[Graph]:
    """The edited graph, if it is valid. If the baseline dies on the way, it is the graph that shows that."""
    try:
        return [edit(*args)]
    except EagerDied as death:
        return [death.graph]
    except (GraphError, NoAnswer):
        return []


def with_outputs(graph: Graph, outputs: Collection[str]) -> Graph:
    """Writes to inputs that the outputs do not depend on go too."""
    return pruned(Graph(graph.nodes, tuple(outputs), graph.steps), keep_inputs=False)


def fewer_calls(graph: Graph) -> Iterator[Graph]:
    """One or two of its calls. A state then begins with what the earlier calls left, or becomes a plain input."""
    for call in evaluated_calls(graph):
        yield from tried(with_calls, graph, [call])
    for calls in combinations(graph.calls, 2):
        yield from tried(with_calls, graph, list(calls))
    if graph.states and len(graph.calls) > 3:  # a failure may need several calls in a row
        for at in range(len(graph.calls)):
            yield from tried(with_calls, graph, graph.calls[:at] + graph.calls[at + 1 :])
    for at, step in enumerate(graph.steps):
        if step.kind == "restart":
            yield Graph(graph.nodes, graph.outputs, graph.steps[:at] + graph.steps[at + 1 :])
    for state in (graph.by_name[name] for name in graph.states):
        yield from tried(replaced, graph, state, lambda builder, _, node=state: builder.input(node.data, node.name))


def inlined_bodies(graph: Graph) -> Iterator[Graph]:
    for body in dict.fromkeys(node.operation.body for node in graph.ops if not node.is_transform):
        if body:
            yield from tried(inlined, graph, body)


def fewer_outputs(graph: Graph) -> Iterator[Graph]:
    outputs, half = graph.outputs, len(graph.outputs) // 2
    if half > 2:
        yield from (with_outputs(graph, part) for part in (outputs[:half], outputs[half:]))
    yield from (with_outputs(graph, [name]) for name in outputs[:16])
    for width in {max(half // 4, 1), 1} if half else ():
        yield from (with_outputs(graph, outputs[:at] + outputs[at + width :]) for at in range(0, len(outputs), width))


def fewer_results(graph: Graph) -> Iterator[Graph]:
    """A node with several results gives way to nodes for only those that are used."""
    if (split := graph.split_results()) is not graph:
        yield with_outputs(split, split.outputs)


def prefixes(graph: Graph) -> Iterator[Graph]:
    """Each op's results as the only outputs."""
    for at, node in enumerate(graph.nodes):
        if not node.is_leaf:
            nodes = graph.nodes[: at + 1]
            head = Graph(nodes, (), graph.steps_on({one.name for one in nodes}))
            yield with_outputs(head, node.targets if node.is_write else node.names)


def halves(graph: Graph) -> Iterator[Graph]:
    """Keeps half of the ops, or three quarters. The later ops come first, since they make the wrong output."""
    count = len(graph.ops)
    if count <= _FEW_OPS:
        return
    for start, stop in ((2, 4), (0, 2), (1, 3), (1, 4), (0, 3)):
        yield from tried(_with_only, graph, graph.ops[count * start // 4 : count * stop // 4])


def _with_only(graph: Graph, kept: Sequence[Node]) -> Graph:
    """Outputs what the later ops needed from these. The earlier ones become inputs with their recorded values."""
    others = [node for node in graph.ops if node not in kept]
    needed = {*graph.outputs, *(name for node in others for name in node.reads)}
    made = [name for node in kept for name in (node.targets if node.is_write else node.names)]
    if not (outputs := [name for name in dict.fromkeys(made) if name in needed]):
        raise GraphError("nothing reads these ops")
    nodes = graph.nodes[: graph.nodes.index(kept[-1]) + 1]
    head = with_outputs(Graph(nodes, (), graph.steps_on({node.name for node in nodes})), outputs)
    return cut(head, {name for node in others for name in node.names if name not in outputs})


def fragments(graph: Graph) -> Iterator[Graph]:
    """Each op alone, then with the ops that feed it, then with all that it depends on. Most bugs are that small."""
    if len(graph.ops) > _MANY_OPS:
        yield from reversed(list(prefixes(graph)))
        return
    yield from last_ops(graph, 1)
    yield from last_ops(graph, 2)
    yield from prefixes(graph)
    if any(node.is_write for node in graph.ops):  # a framework may have been given the writes as plain ops
        for functional in tried(_out_of_place, graph):
            yield from last_ops(functional, 2)


def last_ops(graph: Graph, depth: int) -> Iterator[Graph]:
    for head in prefixes(graph):
        near = set(head.ops[-1].names) if head.ops else set()
        for _ in range(depth - 1):
            near |= {name for one in near for name in head.by_name[one].reads}
        yield from tried(cut, head, {name for node in head.ops if near.isdisjoint(node.names) for name in node.names})


def earlier_gradients(graph: Graph) -> Iterator[Graph]:
    """A gradient of an earlier value, or a plain sum of the same one's."""

    def retargeted(node: Node, y: str) -> Graph:
        def make(builder: Builder, args: list[Arg]) -> str:
            return builder.copy(node, [y, args[1], builder.input(Data.seeded(builder.type_of(y), 0))])

        return with_outputs(replaced(graph, node, make), [node.name])

    for node in graph.gradients:
        yield from tried(replaced, graph, node, lambda builder, args, node=node: builder.copy(node, args[:2]))
        between = graph.ancestors(node.reads[0]) & graph.descendants(node.reads[1])
        for earlier in (op.name for op in graph.ops if op.name in between):
            yield from tried(retargeted, node, earlier)


def cuts(graph: Graph) -> Iterator[Graph]:
    for node in reversed(graph.ops):
        yield from tried(cut, graph, set(node.names))
    for node in graph.ops:
        yield from tried(_as_constant, graph, node)


def _as_constant(graph: Graph, node: Node) -> Graph:
    """For a failure that needs the compiler to know the value."""
    if node.is_write or node.type.size > 256 or node.name not in (record := recorded_values(graph, graph.calls[0])):
        raise GraphError("no constant can stand in")
    return replaced(graph, node, lambda builder, _: builder.constant(Data(record[node.name]), node.name))


def bypasses(graph: Graph) -> Iterator[Graph]:
    for node in reversed(graph.ops):
        for at, arg in enumerate(node.args):
            if isinstance(arg, str) and not node.is_write:
                yield from tried(replaced, graph, node, lambda _, args, at=at: args[at])
            if node.dialect.is_portable and node.record.variadic and len(node.args) > 1:
                yield from tried(_without_operand, graph, node, at)
    yield from tried(_out_of_place, graph)
    for first, second in combinations([node for node in graph.nodes if node.is_leaf], 2):
        if first.type == second.type:
            yield from tried(replaced, graph, second, lambda *_, name=first.name: name)


def _without_operand(graph: Graph, node: Node, at: int) -> Graph:
    return replaced(graph, node, lambda builder, args: builder.copy(node, args[:at] + args[at + 1 :]))


def _out_of_place(graph: Graph) -> Graph:
    if any(node.may_alias for node in graph.ops):
        raise GraphError("nobody knows what memory a native call shares")
    functional = without_writes(graph)
    return with_outputs(functional.graph, dict.fromkeys([*functional.graph.outputs, *functional.updated.values()]))
