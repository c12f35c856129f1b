"""The kinds of values that a seed can stand for, so that a large tensor takes one line of graph text.

Stored graphs rely on these rules, so a kind never changes once it is released. NumPy freezes RandomState's streams.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import RandomState

from fuzzer.errors import suggest
from fuzzer.graph.types import Array, GraphError, TensorType, cast, float_format, int_range


@dataclass(frozen=True)
class Distribution:
    kind: str = "normal"
    low: Any = None  # only "integers" and "uniform" have bounds
    high: Any = None

    def sample(self, type_: TensorType, seed: int) -> Array:
        """Raises GraphError if the distribution does not suit the type."""
        if self.kind in _BOUNDED:
            return cast(_BOUNDED[self.kind](_seeded(seed), type_, self.low, self.high), type_.dtype)
        if self.kind not in _UNBOUNDED:
            raise GraphError(f"unknown kind {self.kind!r}{suggest(str(self.kind), [*_UNBOUNDED, *_BOUNDED])}")
        if (self.low, self.high) != (None, None):
            raise GraphError(f"low and high go with the kinds {' and '.join(_BOUNDED)}, and not with {self.kind}")
        return cast(_UNBOUNDED[self.kind](_seeded(seed), type_), type_.dtype)


NORMAL = Distribution()
_per_thread = threading.local()


def _seeded(seed: int) -> RandomState:
    """Gives the stream of `RandomState(seed)`. Seeding a state again is some fifty times as fast as making one."""
    if not hasattr(_per_thread, "state"):
        _per_thread.state = RandomState()
    _per_thread.state.seed(seed)
    return _per_thread.state


def normal_integers(dtype: str) -> Distribution:
    """What "normal" means for a dtype that is no float."""
    least, most = int_range(dtype)
    return Distribution("integers", max(least, -9), min(most, 9))


def _normal(state: RandomState, type_: TensorType) -> Any:
    if type_.dtype.is_float:
        return state.standard_normal(type_.shape)
    small = normal_integers(type_.dtype)
    return _integers(state, type_, small.low, small.high)


def _integers(state: RandomState, type_: TensorType, low: Any, high: Any) -> Any:
    least, most = int_range("int64" if type_.dtype.is_float else type_.dtype)
    if not (isinstance(low, int) and isinstance(high, int) and least <= low <= high <= most):
        raise GraphError(f"integers needs whole numbers low and high, in that order, from {least} to {most}")
    _check_finite(type_, low, high)
    return state.randint(low, high + 1, type_.shape, dtype=np.int64)


def _uniform(state: RandomState, type_: TensorType, low: Any, high: Any) -> Any:
    _check_float("uniform", type_)
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low <= high):
        raise GraphError("uniform needs numbers low and high, in that order")
    _check_finite(type_, low, high)
    share = state.random_sample(type_.shape)
    return low * (1 - share) + high * share


def _powers_of_two(state: RandomState, type_: TensorType) -> Any:
    _check_float("powers_of_two", type_)
    return state.choice((-1, 1), type_.shape) * 2.0 ** state.randint(-4, 3, type_.shape)


def _probabilities(state: RandomState, type_: TensorType) -> Any:
    """Along the last axis, either one class or eighths, which every dtype holds exactly."""
    _check_float("probabilities", type_)
    if type_.rank == 0 or type_.shape[-1] == 0:
        raise GraphError("probabilities needs a last axis with at least one element")
    draws, classes = int(state.choice((1, 8))), type_.shape[-1]
    return state.multinomial(draws, [1 / classes] * classes, type_.shape[:-1]) / draws


def _edge_cases(state: RandomState, type_: TensorType) -> Any:
    """Normal values, of which one, two, a quarter or most are replaced from one group of awkward values."""
    values = np.array(_normal(state, type_))
    groups = _float_edges(type_.dtype) if type_.dtype.is_float else _integer_edges(type_.dtype)
    if values.size:
        group = groups[state.randint(len(groups))]
        count = state.choice((1, 2, max(values.size // 4, 1), values.size))
        values.reshape(-1)[state.randint(0, values.size, count)] = state.choice(group, count)
    return values


def _float_edges(dtype: str) -> list[list[Any]]:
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


def _integer_edges(dtype: str) -> list[list[Any]]:
    least, most = int_range(dtype)
    beyond_floats = [value for value in (2**24 + 1, -(2**24) - 1, 2**31 + 1, 2**53 + 1) if least <= value <= most]
    return [[least, most], [most, most - 1, least + 1], beyond_floats or [most // 2, most // 2 + 1], [0, 1]]


def _check_float(kind: str, type_: TensorType) -> None:
    if not type_.dtype.is_float:
        raise GraphError(f"{kind} needs a float dtype, not {type_.dtype}")


def _check_finite(type_: TensorType, low: float, high: float) -> None:
    if type_.dtype.is_float and max(abs(low), abs(high)) > float_format(type_.dtype).max:
        raise GraphError(f"low and high must be finite in {type_.dtype}")


_UNBOUNDED: dict[str, Callable[[RandomState, TensorType], Any]] = {
    "normal": _normal,
    "edge_cases": _edge_cases,
    "powers_of_two": _powers_of_two,
    "probabilities": _probabilities,
}
_BOUNDED: dict[str, Callable[[RandomState, TensorType, Any, Any], Any]] = {"integers": _integers, "uniform": _uniform}
