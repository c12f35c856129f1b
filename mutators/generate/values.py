"""Values for inputs and constants, and the further calls that reuse one compile."""

from collections.abc import Callable
from random import Random

import numpy as np

from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL, Distribution
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Scalar, TensorType, int_range
from mutators.generate import picks

Values = Callable[[Random, TensorType], Data]
# Past this, the reference costs more than a compile, so each further call counts.
_MANY_ELEMENTS = 50_000
_MANY_ELEMENTS_BACKWARD = 2**16
_MANY_OPS, _LONG_REDUCTION = 10, 4000


def seeded(rng: Random, type_: TensorType, distribution: Distribution) -> Data:
    return Data.seeded(type_, rng.randrange(10_000), distribution)


def ordinary(rng: Random, type_: TensorType) -> Data:
    return seeded(rng, type_, NORMAL)


def between(rng: Random, type_: TensorType, least: int, most: int) -> Data:
    """Whole numbers, with both ends included as far as the dtype holds them."""
    if not type_.dtype.is_float:
        least, most = max(least, int_range(type_.dtype)[0]), min(most, int_range(type_.dtype)[1])
    return seeded(rng, type_, Distribution("integers", least, most))


def small_integers(rng: Random, type_: TensorType) -> Data:
    """Full of ties and zeros. Their sums and products are exact, so even a half type's envelope has no width."""
    return between(rng, type_, -3, 3)


def whole_numbers(rng: Random, type_: TensorType) -> Data:
    """Gives numbers that stay exact through many sums, and that differ enough to show a wrong index."""
    return small_integers(rng, type_) if type_.dtype.is_half else between(rng, type_, -9, 9)


def sparse_integers(rng: Random, type_: TensorType) -> Data:
    """Small enough that even a long sum of them is exact in bfloat16."""
    return between(rng, type_, -1, 1)


def scattered(rng: Random, type_: TensorType) -> Data:
    """Magnitudes far apart, so that no element can pass for its neighbour."""
    return seeded(rng, type_, Distribution("powers_of_two") if type_.dtype.is_float else NORMAL)


def one_signed(rng: Random, type_: TensorType) -> Data:
    """Positive data is inside every function's domain. Negative data shows a maximum that starts from zero."""
    sign = -1 if picks.chance(rng, 0.35) and type_.dtype.is_signed else 1
    if not type_.dtype.is_float:
        return between(rng, type_, *sorted((sign, sign * 20)))
    return seeded(rng, type_, Distribution("uniform", *sorted((sign * 0.05, sign * rng.choice((1, 1, 4))))))


def special(rng: Random, type_: TensorType) -> Data:
    """One number throughout, as rewrite rules look for."""
    return filled(type_, picks.scalar(rng, type_.dtype))


def filled(type_: TensorType, number: Scalar) -> Data:
    return Data.of(np.full(type_.shape, number), type_.dtype)


def edge_cases(rng: Random, type_: TensorType) -> Data:
    return special(rng, type_) if type_.dtype == "bool" else seeded(rng, type_, Distribution("edge_cases"))


def probabilities(rng: Random, type_: TensorType) -> Data:
    return seeded(rng, type_, Distribution("probabilities"))


def any_values(rng: Random, type_: TensorType) -> Data:
    kinds: dict[Values, float] = {ordinary: 6, one_signed: 2, small_integers: 2, special: 1, edge_cases: 1}
    return picks.weighted(rng, kinds)(rng, type_)


def with_further_calls(rng: Random, graph: Graph, count: int) -> Graph:
    """The graph, called `count` times in all. With a half type and any further call, it is called four times more."""
    if graph.restarted or graph.objects:  # its family has chosen its calls
        return graph
    if _is_deep_and_exact(graph):
        again = {name: other_valid_values(rng, data) for name, data in graph.calls[0].items()}
        return with_calls(graph, [graph.calls[0], again][:count])
    kinds: list[Values] = [edge_cases, small_integers, one_signed]
    if count > 1 and any(node.type.dtype.is_half for node in graph.nodes):
        # On ordinary values a half type's envelope is wide. These make it narrow, or keep errors from cancelling.
        for_halves: list[Values] = [sparse_integers, sparse_integers, one_signed, scattered]
        kinds += for_halves
        count += len(for_halves)
    # The reference works out each gradient from the whole graph.
    backward_elements = len(graph.gradients) * sum(node.type.size for node in graph.nodes)
    if backward_elements > _MANY_ELEMENTS_BACKWARD or any(node.type.size > _MANY_ELEMENTS for node in graph.nodes):
        count, kinds = min(count, 2), [rng.choice(kinds)]
    constrained, calls = constrained_leaves(graph), graph.calls[:1]
    for number in range(count - 1):
        call = {}
        for name, data in calls[0].items():
            kind = ordinary if picks.chance(rng, 0.2) else kinds[number % len(kinds)]
            if name in graph.states:
                call[name] = data
            elif data.is_python:
                call[name] = _next_number(data) if number % 2 == 0 else data
            elif name in constrained and not graph.is_portable and data.seed is None:
                call[name] = data  # it may have to be sorted, or positive definite
            else:
                call[name] = other_valid_values(rng, data) if name in constrained else kind(rng, data.type)
        calls.append(call)
    return with_calls(graph, calls)


def _is_deep_and_exact(graph: Graph) -> bool:
    """Whether the graph has many ops or elements, and mostly whole numbers as inputs.

    It then gets only one more call, on other whole numbers. A NaN or a rounding error would spread through all of such
    a graph, and hide a wrong index.
    """
    whole = [node for node in graph.inputs if node.data and node.data.distribution.kind == "integers"]
    is_plain = graph.is_portable and not graph.states
    is_deep = len(graph.ops) >= _MANY_OPS or any(node.type.size >= _LONG_REDUCTION for node in whole)
    return is_plain and is_deep and 2 * len(whole) > len(graph.inputs)


def _next_number(data: Data) -> Data:
    """There is only one other value, since a static mode compiles again for each. It keeps the first one's sign."""
    value = data.array.item()
    if isinstance(value, bool):
        return Data.number(not value)
    if isinstance(value, float):
        return Data.number(value / 2)
    return Data.number(other_small_integer(value) or (value + 1 if value >= 0 else value - 1))


def other_small_integer(value: int) -> int | None:
    """Such a number may be the code of a mode, and kernels do not check that a larger one is."""
    return {0: 1, 1: 2, 2: 1}.get(value)


def other_valid_values(rng: Random, data: Data) -> Data:
    """Values without a seed are shuffled along their last axis only, so that probabilities still add up to one."""
    if data.seed is not None:
        return seeded(rng, data.type, data.distribution)
    if data.type.rank == 0:
        return data
    length = data.type.shape[-1]
    return Data(np.ascontiguousarray(data.array[..., rng.sample(range(length), length)]))


def constrained_leaves(graph: Graph) -> set[str]:
    """The leaves whose values were chosen to meet a precondition: indices, divisors, shifts, labels and the like.

    No record tells a native call's preconditions. There, only plain normal data is known to be free.
    """
    names = set[object]()
    if not graph.is_portable:
        names.update(node.name for node in graph.nodes if node.data and not _is_plain(node.data))
    for node in reversed(graph.ops):
        names.update(node.dialect.constrained_operands(node))
        if node.is_parameter and node.name in names:
            names.update(node.reads)
    return {node.name for node in graph.nodes if node.is_leaf and node.name in names}


def _is_plain(data: Data) -> bool:
    return data.seed is not None and data.distribution == NORMAL
