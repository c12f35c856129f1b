"""Mutators that change what autograd does with a graph that takes gradients."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.gradients.flow import feeding
from fuzzer.graph.gradients.limits import AUTOCAST_OPS, broken_limit
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.autograd import DRAWS
from fuzzer.graph.rewrite.editing import rebuilt, replaced
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Options
from mutators.mutate.bodies import enclosed, end_body, pick_run, unused_body, with_checkpoint
from mutators.mutate.sites import pick_node

Wrapper = Callable[[Random, Graph, Options], Graph]


def _on_the_way(graph: Graph) -> set[str]:
    """The float values that some gradient may pass through. In a graph without gradients, all of them."""
    names = {name for name, node in graph.by_name.items() if node.type.dtype.is_float and not node.type.is_python}
    names -= {node.name for node in graph.ops if node.is_write or node.is_gradient}
    if not graph.gradients:
        return names
    sources = [node.reads[1] for node in graph.gradients]
    return (
        names & graph.descendants(*sources) & set().union(*(feeding(graph, node.reads[0]) for node in graph.gradients))
    )


def _inserted(rng: Random, graph: Graph, step: Callable[[Builder, str], str]) -> Graph:
    """Puts `step` between a value on a gradient's way and all that reads it. An input stays the gradient's source."""
    names = _on_the_way(graph)
    target = pick_node(rng, graph, lambda node: node.name in names and not node.within)

    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | None:
        if node is target:
            return step(builder, builder.copy(node, args))
        return builder.copy(node, [args[0], node.args[1], args[2]]) if node.is_gradient else None

    return rebuilt(graph, edit)


def _changed_gradient(rng: Random, builder: Builder, gradient: str, readable: Sequence[str]) -> str:
    """Adds a few ops that keep the gradient's type, and give zero for a gradient of zero."""
    type_ = builder.type_of(gradient)
    alike = [name for name in readable if builder.type_of(name) == type_]
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2))):
        kind = picks.weighted(rng, {"scale": 3, "saved": 5, "clip": 2, "relu": 1, "flip": 1, "product": 1.5})
        if kind == "saved" and alike:
            gradient = builder.call("multiply", gradient, rng.choice(alike))
        elif kind == "product" and alike and type_.rank == 2 and type_.size < 400:
            other = rng.choice(alike)
            gradient = builder.call("matmul", gradient, builder.call("matrix_transpose", other))
            gradient = builder.call("matmul", gradient, other)
        elif kind == "clip":
            gradient = builder.call("clip", gradient, -1, 1)
        elif kind in ("relu", "flip"):
            gradient = builder.call(kind, gradient)
        else:
            gradient = builder.call("multiply", gradient, rng.choice((2, -1, 3, 0.5, -2)))
    return gradient


def _fitted_gradient(builder: Builder, gradient: str, parameter: str) -> str:
    """Gives a gradient the type of a parameter."""
    wanted: TensorType = builder.type_of(parameter)
    if builder.type_of(gradient).dtype != wanted.dtype:
        gradient = builder.call("astype", gradient, dtype=wanted.dtype)
    if builder.type_of(gradient) != wanted:
        gradient = builder.call("multiply", builder.call("sum", gradient), parameter)
    return gradient


def with_hook(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A hook on an input or on a value that is computed. A graph break may come before or after it."""
    place_of_break = rng.choice(("before", "after", "", "", "", "")) if graph.dialect.has_graph_breaks else ""

    def step(builder: Builder, x: str) -> str:
        readable = [name for name, node in builder.by_name.items() if not (node.within or node.is_write)]
        x = builder.call("graph_break", x) if place_of_break == "before" else x
        builder.within = (body := unused_body(graph),)
        gradient = builder.parameter(x)
        changed = _changed_gradient(rng, builder, gradient, readable)
        x = end_body(builder, "hook", body, [builder.call("negative", changed), gradient])
        builder.within = ()
        return builder.call("graph_break", x) if place_of_break == "after" else x

    return _inserted(rng, graph, step)


def _with_backwards(
    rng: Random, builder: Builder, y: str, parameters: Sequence[str], readable: Sequence[str], first_body: int
) -> str:
    """Gives most float parameters a share of the gradient of `y`."""
    floats = [name for name in parameters if builder.type_of(name).dtype.is_float]
    if not builder.type_of(y).dtype.is_float or not floats:
        return y
    outer, sure = builder.within, rng.choice(floats)
    for parameter in floats:
        if parameter == sure or picks.chance(rng, 0.75):
            body = first_body + len(builder.nodes)
            builder.within = (*outer, body)
            gradient = builder.parameter(y)
            share = _fitted_gradient(builder, _changed_gradient(rng, builder, gradient, readable), parameter)
            y = end_body(builder, "backward", body, [share, gradient, parameter])
    builder.within = outer
    return y


def with_custom_gradient(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Some ops get a backward that is not their derivative, so a compiler that skips it gives another gradient."""
    names, attrs = _on_the_way(graph), {"stashes": picks.chance(rng, 0.25)}
    returned: list[str] = []

    def ending(builder: Builder, y: str, parameters: Sequence[str], made: Sequence[str]) -> str:
        returned.append(y)
        if len(returned) > 1 and picks.chance(rng, 0.3):  # this result is not differentiable
            return y
        return _with_backwards(rng, builder, y, parameters, [*parameters, *made], unused_body(graph))

    return enclosed(
        rng, graph, pick_run(rng, graph, 3, lambda node: node.name in names), "custom_gradient", attrs, ending
    )


def with_custom_identity(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A custom gradient that returns its argument, as a gradient reversal does, or that writes over its argument."""

    def step(builder: Builder, x: str) -> str:
        is_dirty = picks.chance(rng, 0.5)
        builder.within = (body := unused_body(graph),)
        y = parameter = builder.parameter(x)
        if is_dirty:
            y = builder.call(rng.choice(("multiply", "add")), parameter, 2)
        y = _with_backwards(rng, builder, y, [parameter], [y], body)
        result = end_body(builder, "custom_gradient", body, [y])
        builder.within = ()
        if is_dirty:
            builder.call("setitem", x, result, index=(...,))
        return x if is_dirty else result

    return _inserted(rng, graph, step)


def with_no_grad(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Mostly the gradient can still go round the region, so that not all of it is zero."""
    if picks.chance(rng, 0.3):
        return enclosed(rng, graph, pick_run(rng, graph, 3), "no_grad", {})

    def step(builder: Builder, x: str) -> str:
        builder.within = (body := unused_body(graph),)
        y = builder.parameter(x)
        kind = rng.choice(("", "view", "view", "abs", "negative", "copy"))
        if kind:
            y = builder.call("getitem", y, index=(...,)) if kind == "view" else builder.call(kind, y)
        result = end_body(builder, "no_grad", body, [y])
        builder.within = ()
        if picks.chance(rng, 0.25) and graph.dialect.has_graph_breaks:
            result = builder.call("graph_break", result)
        return builder.call(rng.choice(("multiply", "add")), x, result)

    return _inserted(rng, graph, step)


def with_autocast(rng: Random, graph: Graph, options: Options) -> Graph:
    """Each float32 product in the region gets narrow operands, or stays wide in a region that turns autocast off."""
    if not (dtypes := [dtype for dtype in ("bfloat16", "bfloat16", "float16") if dtype in options.dtypes]):
        raise GraphError("autocast needs a half type")
    dtype = rng.choice(dtypes)

    def is_wide_product(node: Node) -> bool:
        return node.op in AUTOCAST_OPS and node.dtype == "float32"

    graph = enclosed(rng, graph, pick_run(rng, graph, 6, is_wide_product), "autocast", {"dtype": dtype})
    # Each change mends one product, and names may change with it.
    while (broken := broken_limit(graph)) and is_wide_product(product := broken[0]):

        def narrow(builder: Builder, args: list[Arg], product: Node = product) -> str:
            cast = [builder.call("astype", arg, dtype=dtype) if arg else None for arg in args]
            return builder.call("astype", builder.copy(product, cast), dtype="float32")

        def wide(builder: Builder, args: list[Arg], product: Node = product, body: int = unused_body(graph)) -> str:
            builder.within = (*product.within, body)
            y = builder.apply(product.op, args, product.attrs)
            return end_body(builder, "autocast", body, [y], {"dtype": dtype, "enabled": False})

        graph = replaced(graph, product, wide if picks.chance(rng, 0.35) else narrow)
    return graph


def with_memory_budget(rng: Random, graph: Graph, _options: Options) -> Graph:
    fraction = rng.choice(OPS["memory_budget"].attributes[0].samples)
    return _inserted(rng, graph, lambda builder, x: builder.call("memory_budget", x, fraction=fraction))


def with_random_signs(rng: Random, graph: Graph, options: Options) -> Graph:
    """What is differentiated gets random signs, and so does `dy`, since it is that same value.

    The signs cancel in the gradient only if the backward pass uses the ones that the forward pass drew.
    """
    if not graph.is_portable:
        raise GraphError("eager is the reference of a native call, and it need not draw the same numbers")
    if len({node.args[::2] for node in graph.gradients}) != 1:
        raise GraphError("the graph must differentiate one value")
    builder, y = Builder(), graph.gradients[0].reads[0]
    for node in graph.nodes:
        if not node.is_gradient:
            builder.copy(node)
    signed, draw = y, rng.choice((*DRAWS, "dropout"))
    for _ in range(rng.choice((1, 1, 2))):
        signed = builder.call("flip_signs", signed, draw=draw if picks.chance(rng, 0.7) else rng.choice(DRAWS))
        if picks.chance(rng, 0.3):
            signed = builder.call("multiply", signed, builder.input(values.ordinary(rng, builder.type_of(y))))
        elif picks.chance(rng, 0.2):
            signed = builder.call(rng.choice(("tanh", "sin")), signed)
    gradients = [builder.call("grad", signed, node.args[1], signed) for node in graph.gradients]
    kept = [name for name in graph.outputs if name != y and not graph.by_name[name].is_gradient]
    graph = rebuilt(builder.finish([*kept, *gradients], graph.steps), lambda *_: None)
    if picks.chance(rng, 0.4):
        run = pick_run(rng, graph, 5, lambda node: node.op == "flip_signs")
        return enclosed(rng, graph, run, "checkpoint", {"saves": rng.choice(("nothing", "nothing", "products"))})
    return with_memory_budget(rng, graph, options) if picks.chance(rng, 0.3) else graph


def with_break_in_region(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The compiler must leave a no_grad or an autocast region for the break, and then enter it again."""
    bodies = {node.operation.body for node in graph.ops if node.op in ("no_grad", "autocast")}
    target = pick_node(rng, graph, lambda node: node.within and bodies.issuperset(node.within) and not node.is_write)
    return replaced(graph, target, lambda builder, args: builder.call("graph_break", builder.copy(target, args)))


WRAPPERS: dict[Wrapper, float] = {
    with_custom_gradient: 7,
    with_custom_identity: 2,
    with_hook: 4,
    with_no_grad: 2,
    with_autocast: 5,
    with_checkpoint: 3,
    with_memory_budget: 2,
    with_random_signs: 2,
    with_break_in_region: 1,
}


def wrapped(rng: Random, graph: Graph, options: Options) -> Graph:
    """Applies one of the wrappers. It gives the graph itself if several in a row do not apply."""
    for _ in range(6):
        with suppress(GraphError):
            mutant = picks.weighted(rng, WRAPPERS)(rng, graph, options)
            if not broken_limit(mutant):
                return mutant
    return graph
