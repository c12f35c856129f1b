"""Values for inputs and constants, and the further calls that reuse one compile."""

from collections.abc import Callable
from random import Random

import numpy as np

from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.types import FLOATS, HALVES, INTS, Scalar, TensorType, float_format, int_range
from mutators.generate import picks

Values = Callable[[Random, TensorType], Data]
# On integers, the second operand of these has values for which the result is undefined.
CHOOSY_OPS = ("floor_divide", "trunc_divide", "remainder", "pow", "bitwise_left_shift", "bitwise_right_shift")
# Only ordinary values have a seed. A larger input of any other kind would make a graph's text megabytes long.
_MOST_SPELLED_ELEMENTS = 20_000


def _generator(rng: Random) -> np.random.RandomState:
    # RandomState's streams are frozen, so a seed gives the same graphs under every NumPy.
    return np.random.RandomState(rng.getrandbits(32))


def ordinary(rng: Random, type_: TensorType) -> Data:
    return Data.seeded(type_, rng.randrange(10_000))


def between(rng: Random, type_: TensorType, least: int, most: int) -> Data:
    """Whole numbers, with both ends included as far as the dtype holds them."""
    if type_.dtype not in FLOATS:
        least, most = max(least, int_range(type_.dtype)[0]), min(most, int_range(type_.dtype)[1])
    return Data.of(_generator(rng).randint(least, most + 1, type_.shape), type_.dtype)


def small_integers(rng: Random, type_: TensorType) -> Data:
    """Full of ties and zeros. Their sums and products are exact, so even a half type's envelope has no width."""
    return between(rng, type_, -3, 3)


def sparse_integers(rng: Random, type_: TensorType) -> Data:
    """Small enough that even a long sum of them is exact in bfloat16."""
    return between(rng, type_, -1, 1)


def scattered(rng: Random, type_: TensorType) -> Data:
    """Magnitudes far apart, so that no element can pass for its neighbour."""
    if type_.dtype not in FLOATS:
        return ordinary(rng, type_)
    state = _generator(rng)
    return Data.of(state.choice((-1, 1), type_.shape) * 2.0 ** state.randint(-4, 3, type_.shape), type_.dtype)


def one_signed(rng: Random, type_: TensorType) -> Data:
    """Positive data is inside every function's domain. Negative data shows a maximum that starts from zero."""
    sign = -1 if picks.chance(rng, 0.35) and type_.dtype not in ("bool", "uint8") else 1
    if type_.dtype not in FLOATS:
        return between(rng, type_, *sorted((sign, sign * 20)))
    return Data.of(sign * _generator(rng).uniform(0.05, rng.choice((1, 1, 4)), type_.shape), type_.dtype)


def special(rng: Random, type_: TensorType) -> Data:
    """One number throughout, as rewrite rules look for."""
    return filled(type_, picks.scalar(rng, type_.dtype))


def filled(type_: TensorType, number: Scalar) -> Data:
    return Data.of(np.full(type_.shape, number), type_.dtype)


def edgy(rng: Random, type_: TensorType) -> Data:
    """Ordinary values, with a few of one kind of trouble among them."""
    array = ordinary(rng, type_).array.copy()
    if type_.dtype == "bool":
        return special(rng, type_)
    edges = rng.choice(_float_edges(type_.dtype)) if type_.dtype in FLOATS else rng.choice(_int_edges(type_.dtype))
    state = _generator(rng)
    count = rng.choice((1, 2, max(array.size // 4, 1), array.size)) if array.size else 0
    array.reshape(-1)[state.randint(0, max(array.size, 1), count)] = Data.of(
        state.choice(edges, count), type_.dtype
    ).array
    return Data(array)


def _float_edges(dtype: str) -> list[list[float]]:
    form = float_format(dtype)
    large = 1 / form.eps
    return [
        [np.nan],
        [np.inf, -np.inf],
        [np.nan, np.inf, -np.inf, 0.0],
        [0.0, -0.0, 1.0, -1.0],
        [0.5, -0.5, 1.5, 2.5, -2.5],
        [large + 1, -large - 1, 2 * large, 100.0, -100.0],
        [form.max, -form.max, form.tiny, form.eps, -form.eps],
    ]


def _int_edges(dtype: str) -> list[list[int]]:
    least, most = int_range(dtype)
    beyond_floats = [value for value in (2**24 + 1, -(2**24) - 1, 2**31 + 1, 2**53 + 1) if least <= value <= most]
    return [[least, most], [most, most - 1, least + 1], beyond_floats or [most // 2, most // 2 + 1], [0, 1]]


def distribution(rng: Random, type_: TensorType) -> Data:
    """Along the last axis: one class, or eighths, which every dtype holds exactly."""
    draws = rng.choice((1, 8))
    counts = _generator(rng).multinomial(draws, [1 / type_.shape[-1]] * type_.shape[-1], type_.shape[:-1])
    return Data.of(counts / draws, type_.dtype)


def any_values(rng: Random, type_: TensorType) -> Data:
    kinds: dict[Values, float] = {ordinary: 6, one_signed: 2, small_integers: 2, special: 1, edgy: 1}
    return picks.weighted(rng, kinds)(rng, type_)


def with_further_calls(rng: Random, graph: Graph, count: int) -> Graph:
    """The graph, called `count` times in all, and more if it has a half type."""
    kinds: list[Values] = [edgy, small_integers, one_signed]
    if any(node.type.dtype in HALVES for node in graph.nodes):
        # On ordinary values a half type's envelope is wide. These make it narrow, or keep errors from cancelling.
        kinds += [sparse_integers, sparse_integers, one_signed, scattered]
    constrained = constrained_leaves(graph)
    calls = graph.calls[:1]
    for number in range(count - 1 and count - 4 + len(kinds)):
        call = {}
        for name, data in calls[0].items():
            kind = kinds[number % len(kinds)] if not picks.chance(rng, 0.2) else ordinary
            kind = ordinary if data.type.size > _MOST_SPELLED_ELEMENTS else kind
            call[name] = _shuffled(rng, data) if name in constrained else kind(rng, data.type)
        calls.append(call)
    return with_calls(graph, calls)


def _shuffled(rng: Random, data: Data) -> Data:
    """Along the last axis only, so that a distribution stays one."""
    array = data.array
    return Data(np.ascontiguousarray(array[..., _generator(rng).permutation(array.shape[-1])])) if array.ndim else data


def constrained_leaves(graph: Graph) -> set[str]:
    """The leaves whose values were chosen to meet a precondition: indices, divisors, shifts, labels and the like."""
    names = set()
    for node in graph.ops:
        if OPS[node.op].family in ("gather", "scatter") or (node.op in CHOOSY_OPS and node.type.dtype in INTS):
            names.add(node.args[1])
        elif node.op in ("softmax_cross_entropy", "batch_norm"):
            names.add(node.args[-1])
    return {node.name for node in graph.nodes if node.is_leaf and node.name in names}
