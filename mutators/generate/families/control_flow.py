"""A few ops on small whole numbers, inside one or two transforms. Most such results are exact, in any order of sums."""

from contextlib import suppress
from dataclasses import replace
from random import Random

from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.pack import pack
from fuzzer.graph.types import NUMBERS, GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.grow import random_op
from mutators.generate.recipes import grow
from mutators.mutate.arguments import with_gradients
from mutators.mutate.transforms import with_transform, wrapped_in
from mutators.shrink.shapes import with_data

# These keep whole numbers whole. Those after the first line have batching rules with many cases, or are done in place.
_WHOLE_OPS = {
    "add": 4,
    "subtract": 2,
    "multiply": 5,
    "maximum": 1,
    "square": 1,
    "relu": 1,
    "where": 2,
    "astype": 1,
    "clip": 1,
    "take": 3,
    "take_along_axis": 3,
    "scatter": 2,
    "scatter_add": 3,
    "slice_update": 3,
    "getitem": 4,
    "sort": 2,
    "argsort": 0.5,
    "top_k": 1.5,
    "argmax": 1,
    "sum": 3,
    "max": 1.5,
    "cumulative_sum": 2,
    "matmul": 4,
    "linear": 1,
    "conv2d": 2.5,
    "max_pool2d": 1,
    "concat": 2,
    "stack": 1,
    "pad": 2,
    "roll": 1,
    "flip": 1,
    "tile": 1,
    "repeat": 1,
    "diagonal": 1,
    "tril": 0.5,
    "sliding_window": 0.5,
    "reshape": 2,
    "permute_dims": 2,
    "broadcast_to": 1.5,
    "squeeze": 0.5,
    "expand_dims": 0.5,
}
_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 5, 9)
_MOST_ELEMENTS = 2000


def control_flow_graph(rng: Random, options: Options) -> Graph:
    if picks.chance(rng, 0.15):
        return pack([_small_loop(rng, options) for _ in range(4)])
    graph = with_transform(rng, _with_whole_values(rng, _plain_graph(rng, options)), options)
    for _ in range(rng.choice((0, 0, 0, 1, 1, 2))):
        with suppress(GraphError):
            graph = with_transform(rng, graph, options)
    if options.gradients and picks.chance(rng, 0.3):
        with suppress(GraphError):
            graph = with_gradients(rng, graph)
    return graph


def _small_loop(rng: Random, options: Options) -> Graph:
    """How a loop counts has many cases, and its body matters little to them. So several such loops share a compile."""
    draft = Draft(rng, options)
    x = draft.leaf(values.small_integers(rng, TensorType(rng.choice(((), (2,))), draft.dtype(NUMBERS))), constant=False)
    draft.op("add", x, 1)
    return wrapped_in("while_loop", rng, draft.finish(), options)


def _plain_graph(rng: Random, options: Options) -> Graph:
    draft = Draft(rng, replace(options, max_elements=min(options.max_elements, _MOST_ELEMENTS)))
    shape = tuple(rng.choice(_SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3, 3))))
    dtype = "float32" if "float32" in options.dtypes and draft.chance(0.5) else draft.dtype()
    x = draft.leaf(values.small_integers(rng, TensorType(shape, dtype)), constant=False)
    for _ in range(rng.randint(1, 5)):
        operand = x if draft.chance(0.8) else draft.pick_value()
        fitting = {op: weight for op, weight in _WHOLE_OPS.items() if draft.type(operand).dtype in OPS[op].dtypes}
        if draft.chance(0.2):
            x = draft.attempt(random_op, operand) or x
        else:
            x = draft.attempt(grow, picks.weighted(rng, fitting), operand) or x
    return draft.finish()


def _with_whole_values(rng: Random, graph: Graph) -> Graph:
    constrained = values.constrained_leaves(graph)

    def whole(node: Node, data: Data) -> Data:
        is_free = node.name not in constrained and data.seed is not None and data.distribution == NORMAL
        return values.small_integers(rng, data.type) if is_free else data

    return with_data(graph, whole)
