"""Which values a gradient can flow through when a graph writes, and which writes autograd can follow."""

from collections.abc import Iterator

from fuzzer.graph.gradients.own import takers_of
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops.autograd import BACKWARD_BODIES, CHANGE_GRADIENTS
from fuzzer.graph.ops.record import DataMovement, Trait

# The derivatives of these ops need neither an operand nor the result.
_LINEAR = ("add", "subtract", "negative", "positive", "sum", "mean", "astype", "setitem", "memory_budget")
_FOLLOWED_WRITES = ("setitem", "add", "subtract", "multiply", "divide")
_FOLLOWED_VIEWS = ("index", "permute", "reshape", "broadcast")


def feeding(graph: Graph, name: str, memory: Memory | None = None) -> set[str]:
    """The values and the writes that this value is computed from, as it stands at the end of the graph."""
    if not any(node.is_write for node in graph.ops):
        return graph.ancestors(name)
    owner = (memory or Memory(graph.nodes)).owner
    found, read_memory = {name}, {owner[name]}
    for node in reversed(graph.ops):
        if found.intersection(node.names) or (node.is_write and any(owner[x] in read_memory for x in node.targets)):
            found.update(node.names, node.reads)
            read_memory.update(owner[x] for x in node.reads)
    return found


def carries_gradient(graph: Graph, name: str, memory: Memory) -> bool:
    """Whether a value may depend on an input that a gradient is taken for."""
    sources = {node.reads[1] for node in graph.gradients}
    return bool(sources) and not sources.isdisjoint(feeding(graph, name, memory))


def inputs_written_aside(graph: Graph, y: str, memory: Memory) -> set[str]:
    """The inputs with a write that `y` does not depend on.

    A compiler treats the last value of a written input as one more output, and sends a gradient of zeros through it.
    Zero times NaN is NaN, so that can spoil a gradient in a way that the graph does not show.
    """
    reached = feeding(graph, y, memory)
    aside = [node for node in graph.ops if node.is_write and node.name not in reached]
    return {memory.owner[name] for node in aside for name in node.targets} & {node.name for node in graph.inputs}


def root_of(graph: Graph, name: str, memory: Memory) -> str:
    """The owner of the memory that a framework may give this value, which is often less of a copy than the graph's."""
    node = graph.by_name[memory.owner[name]]
    if node.is_leaf or not node.dialect.is_portable:
        return node.name
    if node.operation.body:
        return root_of(graph, node.reads[1 if node.op in BACKWARD_BODIES else 0], memory)
    if node.is_parameter or node.record.view or Trait.MAY_ALIAS in node.record.traits:
        return root_of(graph, node.reads[0], memory)
    return node.name


def writes_that_autograd_refuses(graph: Graph, memory: Memory) -> set[str]:
    """The owners of the written memory that a backward pass over the graph itself could not follow.

    Autograd raises if a write changes a value that it has saved. This takes every op to save all that it touches,
    unless it is known to save nothing.
    """
    refused, saved = set(graph.states), set[str]()
    takers = takers_of(graph)
    for node in graph.ops:
        saved.update(_memory_saved_by(graph, node, memory, takers))
        if node.is_write:
            written = {memory.owner[name] for name in node.targets}
            is_followed = node.op in _FOLLOWED_WRITES and not node.within
            refused.update(written & saved if is_followed else written)
        elif node.dialect.is_portable and memory.is_view(node.name) and node.record.view not in _FOLLOWED_VIEWS:
            refused.add(memory.owner[node.name])
    for node in graph.gradients:
        refused.update(inputs_written_aside(graph, node.reads[0], memory))
        refused.update(memory.owner[dy] for dy in node.reads[2:])
    return refused & memory.written


def _memory_saved_by(graph: Graph, node: Node, memory: Memory, takers: dict[int, Node]) -> Iterator[str]:
    around = {takers[body].op for body in node.within}
    if node.is_gradient:  # it sees the values as they are now, though its backward pass comes last
        names = node.reads
    elif around - CHANGE_GRADIENTS - {"autocast"} or (around & BACKWARD_BODIES and not node.is_parameter):
        names = node.reads  # the backward pass runs this op, perhaps for the second time
    elif around & CHANGE_GRADIENTS or _saves_nothing(node):
        names = []
    elif node.is_write:
        names = node.reads[1:]  # autograd makes its own copy of what is overwritten
    elif node.op in ("multiply", "matmul"):
        names = node.reads
    else:
        names = [*node.reads, *node.names]
    for name in names:
        yield memory.owner[name]
        yield root_of(graph, name, memory)


def _saves_nothing(node: Node) -> bool:
    if not node.dialect.is_portable:
        return False
    if node.op == "multiply":
        return bool(node.numbers)
    return node.op in _LINEAR or bool(node.operation.body) or isinstance(node.record.error, DataMovement)
