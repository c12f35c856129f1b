"""What surrounds a graph's ops: gradients, the layout of arguments, and calls with other sizes."""

from dataclasses import replace
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.gradients.flow import feeding, inputs_written_aside
from fuzzer.graph.graph import Arg, CallerStep, Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.rewrite.editing import copy_into, rebuilt, replaced
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import MAX_GENERATED_ELEMENTS, Options
from mutators.mutate.sites import pick_node


def with_gradients(rng: Random, graph: Graph) -> Graph:
    """Also outputs the gradients of one output, for up to three of the inputs that it depends on."""

    def sources(name: str) -> list[str]:
        reached = feeding(graph, name)
        return [node.name for node in graph.inputs if node.name in reached and node.type.dtype.is_float]

    ends = [name for name in graph.outputs if graph.type_of(name).dtype.is_float and sources(name)]
    if any(node.may_alias for node in graph.ops):  # then its writes stay in place, whatever autograd makes of them
        ends = [name for name in ends if not inputs_written_aside(graph, name, Memory(graph.nodes))]
    if not ends:
        raise GraphError("no output has a gradient")
    y = max(ends, key=lambda name: len(feeding(graph, name)) * rng.uniform(0.5, 1))
    builder = Builder()
    copy_into(builder, graph)
    dy = builder.input(values.ordinary(rng, graph.type_of(y))) if picks.chance(rng, 0.8) else None
    chosen = rng.sample(sources(y), min(len(sources(y)), rng.randint(1, 3)))
    return builder.finish([*graph.outputs, *(builder.call("grad", y, x, dy) for x in chosen)], graph.steps)


def _strided_view(rng: Random, builder: Builder, type_: TensorType) -> str:
    """A view of a new input, with this type and a transposed, broadcast, stepped or offset layout."""

    def base(shape: tuple[int, ...]) -> str:
        return builder.input(values.ordinary(rng, TensorType(shape, type_.dtype)))

    if type_.rank > 1 and picks.chance(rng, 0.4):
        order = rng.sample(range(type_.rank), type_.rank)
        source = base(tuple(type_.shape[order.index(axis)] for axis in range(type_.rank)))
        return builder.call("permute_dims", source, axes=tuple(order))
    if picks.chance(rng, 0.25):
        return builder.call("broadcast_to", base(picks.narrower(rng, type_.shape)), shape=type_.shape)
    axis, step, offset = rng.randrange(type_.rank), rng.choice((1, 2, 3)), rng.randint(0, 3)
    stop = offset + type_.shape[axis] * step
    source = base(with_size(type_.shape, axis, stop + rng.randint(0, 2)))
    return builder.call("getitem", source, index=(*[slice(None)] * axis, slice(offset, stop, step)))


def _plain_inputs(graph: Graph) -> list[Node]:
    constrained = values.constrained_leaves(graph)
    return [
        node for node in graph.inputs if node.name not in constrained and node.type.rank and 0 < node.type.size < 3000
    ]


def strided_argument(rng: Random, graph: Graph, _options: Options) -> Graph:
    if not (inputs := _plain_inputs(graph)):
        raise GraphError("no input fits")
    leaf = rng.choice(inputs)
    return replaced(graph, leaf, lambda builder, _: builder.call("argument", _strided_view(rng, builder, leaf.type)))


def stored_transposed(rng: Random, graph: Graph, _options: Options) -> Graph:
    """An input's axes get another order in memory. Its values stay, so this suits a constrained input too."""
    leaf = pick_node(rng, graph, lambda node: node.op == "input" and node.type.rank > 1 and node.type.size < 1500)
    order = rng.sample(range(leaf.type.rank), leaf.type.rank)
    stored = Data(graph.calls[0][leaf.name].array.transpose(order).copy())
    back = tuple(order.index(axis) for axis in range(leaf.type.rank))

    def make(builder: Builder, _: list[Arg]) -> str:
        return builder.call("argument", builder.call("permute_dims", builder.input(stored), axes=back))

    return replaced(graph, leaf, make)


def shared_arguments(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Two arguments become views of one buffer, which may overlap."""
    inputs = _plain_inputs(graph)
    pairs = [(a, b) for at, a in enumerate(inputs) for b in inputs[at + 1 :] if a.type.dtype == b.type.dtype]
    if not pairs:
        raise GraphError("no two inputs fit")
    pair = rng.choice(pairs)
    size = max(node.type.size for node in pair) + rng.randint(0, 8)
    buffer: list[str] = []

    def edit(builder: Builder, node: Node, _: list[Arg]) -> str | None:
        if node not in pair:
            return None
        if not buffer:
            buffer.append(builder.input(values.ordinary(rng, TensorType((size,), node.type.dtype))))
        start = rng.randint(0, size - node.type.size)
        part = builder.call("getitem", buffer[0], index=(slice(start, start + node.type.size),))
        return builder.call(
            "argument", builder.call("reshape", part, shape=node.type.shape) if node.type.rank > 1 else part
        )

    return rebuilt(graph, edit)


def with_resized_call(graph: Graph) -> Graph:
    """One more call, on inputs that are one larger along each axis but those of size 0 or 1.

    A compiler may give equal sizes one symbol, across all the graphs of a pack. Only a rule that is the same for them
    all keeps its guards true, and so reuses the compile.
    """
    rng, constrained, call = Random(graph.digest), values.constrained_leaves(graph), {}
    for node in graph.inputs:
        type_ = replace(node.type, shape=tuple(size + 1 if size > 1 else size for size in node.type.shape))
        if type_.size > MAX_GENERATED_ELEMENTS or (node.name in constrained and type_ != node.type):
            raise GraphError("this input cannot be resized")
        if type_ != node.type:
            call[node.name] = values.ordinary(rng, type_)
    if not call:
        raise GraphError("no input has a size to change")
    builder = Builder()
    copy_into(builder, graph)
    return builder.finish(graph.outputs, [*graph.steps, CallerStep("again", call)])


def with_larger_batch(graph: Graph) -> Graph:
    """Adds a call in which the first input is longer along its first axis. Raises GraphError if an op refuses that."""
    if not (graph.is_portable and graph.inputs and graph.inputs[0] in _plain_inputs(graph)):
        raise GraphError("the first input cannot be resized")
    rng, batch = Random(graph.digest), graph.inputs[0]
    type_ = replace(batch.type, shape=with_size(batch.type.shape, 0, batch.type.shape[0] + rng.choice((1, 2, 7))))
    builder = Builder()
    copy_into(builder, graph)
    step = CallerStep("again", {batch.name: values.small_integers(rng, type_)})
    return builder.finish(graph.outputs, [*graph.steps, step])
