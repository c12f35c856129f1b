"""A program, and then a twin of it that differs in one thing, compiled against the caches that the first has filled.

Both are one graph. A Python bool chooses between them, and a `restart()` makes the second compile afresh.
"""

from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import run_by_caller
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, CallerStep, Graph, Node
from fuzzer.graph.native import CHOICE, Eager
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.regions import has_regions
from fuzzer.graph.rewrite.editing import copy_into, rebuilt, replaced
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.families.views import views_graph
from mutators.generate.generator import new_graph, portable_family
from mutators.generate.recipes import grow
from mutators.generate.samples import Samples
from mutators.mutate.calls import nearby_literal, with_one_literal
from mutators.mutate.python_values import literal_to_argument
from mutators.mutate.sites import pick_node

_MOST_OPS, _MOST_ELEMENTS = 12, 3000
_MOST_SAMPLES = 20  # that are looked at for one twin
_FLAG = "is_first"
_RESTART, _FIRST = CallerStep("restart", {}), CallerStep("again", {})
_TWIN = CallerStep("again", {_FLAG: Data.number(False)})
# In the last of these, the first program comes from the cache, and its guards must still tell the twin from it.
_ORDERS = ((_RESTART, _TWIN), (_RESTART, _TWIN, _RESTART, _FIRST), (_RESTART, _FIRST, _TWIN))

Difference = Callable[[Random, Graph, Options], Graph]


def twins_graph(rng: Random, options: Options) -> Graph:
    if not (options.samples and CHOICE in options.samples.eager.dialect.operators):
        raise GraphError("this framework has no caches to warm")
    difference = picks.weighted(rng, _DIFFERENCES)
    graph = difference(rng, _first_program(rng, options, difference), options)
    if graph.restarted:
        return graph
    if _FLAG not in graph.by_name:
        raise GraphError("nothing depends on the difference")
    return replace(graph, steps=rng.choice(_ORDERS))


def _first_program(rng: Random, options: Options, difference: Difference) -> Graph:
    assert options.samples is not None
    needs_writes, has_gradients = difference is _other_overlap, difference is _not_differentiated
    if difference is _other_float:
        graph = _sample_with_a_float(rng, options.samples)
    elif picks.chance(rng, 0.8 if needs_writes else 0.3) and not has_gradients:
        graph = views_graph(rng, options)
    elif picks.chance(rng, 0.5) and not has_gradients:
        graph = options.samples.pick(rng)
    else:
        plain = replace(options, focus=(), families=(), max_ops=5, max_elements=_MOST_ELEMENTS)
        graph = new_graph(rng, plain, portable_family(rng, plain), gradients=has_gradients)
    most_ops = _MOST_OPS // 2 if has_regions(graph.nodes) else _MOST_OPS  # a body is slow to trace
    is_small = len(graph.ops) <= most_ops and all(node.type.size <= _MOST_ELEMENTS for node in graph.nodes)
    if graph.fatal_call or graph.states or not is_small:
        raise GraphError("it is not worth several compiles")
    return graph


def _sample_with_a_float(rng: Random, samples: Samples) -> Graph:
    for _ in range(_MOST_SAMPLES):
        graph = samples.pick(rng)
        if any(type(atom) is float for node in graph.native_calls for atom in node.operation.atoms):
            return graph
    raise GraphError("few samples have a float")


def _eager(options: Options) -> Eager:
    assert options.samples is not None
    return options.samples.eager


def _either(builder: Builder, options: Options, first: str, twin: str) -> str:
    eager = _eager(options)
    flag = _FLAG if _FLAG in builder.by_name else builder.input(Data.number(True), _FLAG)
    choice = Operation(eager.dialect, eager.dialect.operators[CHOICE], (Slot(0), Slot(1), Slot(2)), eager=eager)
    return builder.add(choice, [first, flag, twin]).name


def _other_op(rng: Random, graph: Graph, options: Options) -> Graph:
    """One call has another literal, or one portable op has other attributes or gives way to another."""
    node = pick_node(rng, graph, lambda node: node.reads and len(node.results) == 1 and _is_plain_op(node))

    def make(builder: Builder, args: list[Arg]) -> str:
        first = builder.copy(node, args)
        if node.dialect.is_portable:
            op = node.op if node.attrs else rng.choice(("negative", "abs", "square", "copy"))
            twin = grow(Draft(rng, options, builder), op, next(arg for arg in args if isinstance(arg, str)))
        else:
            call = with_one_literal(rng, node.operation, (bool, int, float), lambda value: nearby_literal(rng, value))
            twin = builder.add(call, args).name
        return _either(builder, options, first, twin)

    return replaced(graph, node, make)


def _is_plain_op(node: Node) -> bool:
    return not (node.is_write or node.within or node.operation.body or node.family == "boundary")


def _free_input(rng: Random, graph: Graph, fits: Callable[[Node], object] = lambda _: True) -> Node:
    """An input that is not differentiated, since a gradient is taken for the input itself."""
    sources = {node.reads[1] for node in graph.gradients}
    usable = [node for node in graph.inputs if node.type.size and not node.type.is_python and node.name not in sources]
    return pick_node(rng, graph, lambda node: node in usable and fits(node))


def _other_constant(rng: Random, graph: Graph, options: Options) -> Graph:
    """An input becomes a constant, whose elements come in another order in the twin, or in another dtype."""
    leaf = _free_input(rng, graph, lambda node: 1 < node.type.size <= 64)
    array = graph.calls[0][leaf.name].array
    twin = np.roll(array, 1, axis=-1)
    if leaf.dtype == "float32" and "float64" in options.dtypes and picks.chance(rng, 0.3):
        twin = array.astype("float64")

    def make(builder: Builder, _: list[Arg]) -> str:
        return _either(builder, options, builder.constant(Data(array)), builder.constant(Data(twin)))

    return replaced(graph, leaf, make)


def _part_of(builder: Builder, buffer: str, type_: TensorType, start: int, step: int = 1) -> str:
    part = builder.call("getitem", buffer, index=(slice(start, start + type_.size * step, step),))
    return builder.call("reshape", part, shape=type_.shape)


def _other_layout(rng: Random, graph: Graph, options: Options) -> Graph:
    """An argument has the same values at another offset, with a step, or with its axes in another order."""
    leaf = _free_input(rng, graph)
    array = graph.calls[0][leaf.name].array

    def placed(builder: Builder, start: int, step: int) -> str:
        buffer = np.resize(array.ravel()[::-1], start + array.size * step)
        buffer[start::step] = array.ravel()
        return _part_of(builder, builder.input(Data(buffer)), leaf.type, start, step)

    def make(builder: Builder, _: list[Arg]) -> str:
        first = placed(builder, rng.choice((0, 0, 1, 4)), 1)
        if array.ndim > 1 and picks.chance(rng, 0.25):
            twin = builder.call("matrix_transpose", builder.input(Data(array.swapaxes(-1, -2).copy())))
        else:
            twin = placed(builder, rng.choice((2, 3, 16)), rng.choice((1, 1, 1, 2)))
        return builder.call("argument", _either(builder, options, *rng.sample([first, twin], 2)))

    return replaced(graph, leaf, make)


def _other_overlap(rng: Random, graph: Graph, options: Options) -> Graph:
    """Two arguments lie in one buffer, and the second is at another distance from the first in the twin."""
    free = [_free_input(rng, graph, lambda node: node.data and node.data.seed is not None) for _ in range(4)]
    first, second = min(free, key=graph.nodes.index), max(free, key=graph.nodes.index)
    if first is second or first.dtype != second.dtype:
        raise GraphError("no two inputs fit")
    starts = rng.sample(sorted({0, 1, first.type.size // 2, first.type.size}), 2)
    type_ = TensorType((first.type.size + second.type.size,), first.dtype)
    buffer: list[str] = []

    def edit(builder: Builder, node: Node, _: list[Arg]) -> str | None:
        if node is first:
            buffer.append(builder.input(values.seeded(rng, type_, graph.calls[0][first.name].distribution)))
            return builder.call("argument", _part_of(builder, buffer[0], first.type, 0))
        if node is second:
            parts = [_part_of(builder, buffer[0], second.type, start) for start in starts]
            return builder.call("argument", _either(builder, options, *parts))
        return None

    return rebuilt(graph, edit)


def _not_differentiated(rng: Random, graph: Graph, options: Options) -> Graph:
    """An argument requires a gradient in one of the two."""
    eager, sources = _eager(options), {node.reads[1] for node in graph.gradients}
    source = pick_node(rng, graph, lambda node: node.name in sources and node.op == "input")

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node is source:
            name = builder.copy(node)
            detach = Operation(eager.dialect, f"{eager.dialect.methods}detach", (Slot(0),), eager=eager)
            sides = rng.sample([name, builder.add(detach, [name]).name], 2)
            return builder.call("argument", _either(builder, options, *sides))
        if node.is_gradient and node.reads[1] == source.name:
            return builder.copy(node, [args[0], source.name, *args[2:]])
        return None

    return rebuilt(graph, edit)


def _other_integer(rng: Random, graph: Graph, options: Options) -> Graph:
    return _with_three_values(rng, literal_to_argument(rng, graph, options, (int,)), options)


def _other_float(rng: Random, graph: Graph, options: Options) -> Graph:
    return _with_three_values(rng, literal_to_argument(rng, graph, options, (float,)), options)


def _with_second_use(rng: Random, graph: Graph, options: Options, number: str) -> Graph:
    """A compiler may keep a number symbolic for arithmetic, and yet need its value for another op."""
    builder, eager = Builder(), _eager(options)
    copy_into(builder, graph)
    tensor = rng.choice([name for name in graph.observed if not graph.type_of(name).is_python] or [number])
    operator = eager.dialect.operators[f"{{}} {rng.choice('**+-/<')} {{}}"]
    use = builder.add(Operation(eager.dialect, operator, (Slot(0), Slot(1)), eager=eager), [tensor, number])
    return builder.finish([*graph.outputs, use.name])


def _with_three_values(rng: Random, graph: Graph, options: Options) -> Graph:
    """Its Python number takes two more values. A compiler makes it symbolic once it has changed."""
    node = pick_node(rng, graph, lambda node: node.op == "input" and node.type.is_python)
    if any(node.name in later.reads for later in run_by_caller(graph.nodes)):
        raise GraphError("the compiled function does not take this number")
    if picks.chance(rng, 0.6):
        graph = _with_second_use(rng, graph, options, node.name)
    numbers = [graph.calls[0][node.name].array.item()]
    for _ in range(2):
        numbers.append(numbers[-1] / 2 if isinstance(numbers[-1], float) else nearby_literal(rng, numbers[-1]))
    calls = [CallerStep("again", {node.name: Data.number(number)}) for number in numbers]
    return replace(graph, steps=(calls[1], calls[2], _RESTART, rng.choice(calls)))


def _no_difference(_rng: Random, graph: Graph, _options: Options) -> Graph:
    """The twin is the program itself, so all that runs in the second call has been through the caches."""
    return replace(graph, steps=(_RESTART, _FIRST))


_DIFFERENCES: dict[Difference, float] = {
    _other_op: 1,
    _other_constant: 1,
    _other_layout: 2,
    _other_overlap: 4,
    _not_differentiated: 0.7,
    _other_integer: 2,
    _other_float: 3,
    _no_difference: 1.5,
}
