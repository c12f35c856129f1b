"""Small steps of training, in which something changes what autograd does; and programs round custom ops that write."""

from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import FLOATS, NUMBERS, GraphError, TensorType
from mutators.generate import motifs, picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.families.memory import memory_graph
from mutators.generate.grow import random_op
from mutators.generate.recipes import grow, write_in_place
from mutators.mutate.arguments import shared_arguments, strided_argument, with_gradients
from mutators.mutate.autograd import with_memory_budget, wrapped
from mutators.mutate.custom_ops import add_custom_op, with_custom_op

_SIZES = (2, 3, 3, 4, 5, 8)
_POINTWISE = ("multiply", "multiply", "add", "subtract", "relu", "tanh", "sin", "sigmoid", "square", "abs")
_OTHERS = ("softmax", "layer_norm", "sum", "cumulative_sum", "max", "getitem", "matrix_transpose", "concat", "gelu")


def autograd_graph(rng: Random, options: Options) -> Graph:
    """The graph comes with its gradients."""
    if not options.gradients:
        raise GraphError("the options rule gradients out")
    draft = Draft(rng, options)
    dtype = "float32" if "float32" in options.dtypes and draft.chance(0.85) else draft.dtype(FLOATS)
    if draft.chance(0.15):
        graph = with_memory_budget(rng, with_gradients(rng, _layers(draft, dtype)), options)
        return wrapped(rng, graph, options) if draft.chance(0.4) else graph
    has_writes = draft.chance(0.3)
    graph = _with_other_arguments(
        rng, _few_ops(draft, dtype, has_writes=has_writes), options, 0.4 if has_writes else 0.1
    )
    graph = with_gradients(rng, graph)
    for _ in range(rng.choice((0, 0, 1, 1, 2) if has_writes else (1, 1, 1, 2, 2, 3))):
        graph = wrapped(rng, graph, options)
    return graph


def _input(draft: Draft, shape: tuple[int, ...], dtype: str) -> str:
    return draft.leaf(values.ordinary(draft.rng, TensorType(shape, dtype)), constant=False)


def _product(draft: Draft, x: str, width: int) -> str:
    if not draft.type(x).rank:
        raise GraphError("a product needs an axis")
    return draft.op("matmul", x, _input(draft, (draft.type(x).shape[-1], width), draft.type(x).dtype))


def _few_ops(draft: Draft, dtype: str, *, has_writes: bool) -> Graph:
    rng = draft.rng
    x = _input(draft, tuple(rng.choices(_SIZES, k=rng.choice((1, 2, 2, 2, 3)))), dtype)
    for _ in range(rng.randint(2, 5)):
        kind = picks.weighted(rng, {"pointwise": 6, "product": 2, "other": 2, "any": 1, "write": 5 * has_writes})
        if kind == "write":
            target = rng.choice(draft.pool) if draft.chance(0.6) else x
            if draft.attempt(write_in_place, target) and target != x:
                x = draft.attempt(lambda draft, x=x, target=target: _joined(draft, x, target)) or x
        elif kind == "product":
            x = draft.attempt(_product, x, rng.choice(_SIZES)) or x
        elif kind == "any":
            x = draft.attempt(random_op, x) or x
        else:
            x = draft.attempt(grow, rng.choice(_POINTWISE if kind == "pointwise" else _OTHERS), x) or x
    return draft.finish()


def _joined(draft: Draft, x: str, other: str) -> str:
    """Makes the rest of the graph depend on a value that was written."""
    if draft.type(other) != draft.type(x):
        other = draft.op("sum", other)
    return draft.op(draft.rng.choice(("add", "multiply")), x, other)


def _layers(draft: Draft, dtype: str) -> Graph:
    """The activations are larger than the inputs. Only then has a memory budget anything to choose."""
    rng = draft.rng
    x = _input(draft, (rng.choice((12, 16, 24)), 2), dtype)
    for _ in range(rng.randint(2, 3)):
        before, x = x, _product(draft, x, rng.choice((4, 4, 6)))
        x = draft.op(rng.choice(("relu", "tanh", "sin", "square", "softmax", "gelu")), x)
        if draft.type(before) == draft.type(x):
            x = draft.op(rng.choice(("add", "multiply")), x, before)
        elif draft.chance(0.3):
            x = draft.attempt(grow, rng.choice(("layer_norm", "cumulative_sum", "sort", "roll")), x) or x
    return draft.finish()


def _with_other_arguments(rng: Random, graph: Graph, options: Options, probability: float) -> Graph:
    """Now and then an argument is a view, or two arguments share their memory."""
    if not picks.chance(rng, probability):
        return graph
    return rng.choice((strided_argument, shared_arguments))(rng, graph, options)


def custom_op_graph(rng: Random, options: Options) -> Graph:
    """Values are read before and after a custom op writes to them, so the compiler must keep each read in its place."""
    if picks.chance(rng, 0.2):
        return with_custom_op(rng, memory_graph(rng, options), options)
    draft = Draft(rng, options)
    dtype = "float32" if "float32" in options.dtypes and draft.chance(0.7) else draft.dtype(NUMBERS)
    x = _input(draft, tuple(rng.choices(_SIZES, k=rng.choice((1, 2, 2, 3)))), dtype)
    for body in range(1, rng.choice((2, 2, 3))):
        if draft.chance(0.6):
            made = motifs.then(draft, ("add", "multiply", "copy", "negative", "zeros_like", "ones_like", "concat"), x)
            x = made if draft.chance(0.6) else x
        x = add_custom_op(draft, x, body)
        if draft.chance(0.15):
            draft.attempt(write_in_place, x)
    if draft.chance(0.7):
        motifs.then(draft, ("add", "multiply", "sum", "getitem", "copy"), x)
    return _with_other_arguments(rng, draft.finish(), options, 0.25)
