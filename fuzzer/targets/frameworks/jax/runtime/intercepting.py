"""Passes each primitive that eager JAX runs to a step of the shadows.

A user's code is not traced for that, so its Python runs on every call and on real values, as it does without jax.jit.
"""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax._src import core
from jax._src.lax.lax import _convert_element_type

from fuzzer.targets.frameworks.jax.runtime.shadows import CALLS

STOCK = core.EvalTrace.process_primitive


def like(array: np.ndarray, example: Any, dtype: Any = None) -> jax.Array:
    """A JAX array of these values. It is weakly typed if the example is, since that decides how it is promoted."""
    with mock.patch.object(core.EvalTrace, "process_primitive", STOCK):
        result = jax.device_put(np.asarray(array).astype(dtype or example.dtype))
        return _convert_element_type(result, result.dtype, weak_type=True) if example.weak_type else result


def has_numpy_dtype(value: Any) -> bool:
    dtype = getattr(jax.typeof(value), "dtype", None)
    return isinstance(dtype, np.dtype) and dtype != jax.dtypes.float0 and not isinstance(value, jax.Ref)


def has_effects(primitive: Any, params: dict[str, Any]) -> bool:
    """Such a primitive, as that of a callback or of a write to a Ref, must run only once."""
    return "callback" in primitive.name or any(getattr(value, "effects", None) for value in params.values())


@contextlib.contextmanager
def intercepted(step: Callable[..., list[np.ndarray]]) -> Iterator[None]:
    """`step(equation, operands)` gives what stands for the results of a primitive, as NumPy arrays."""

    def process(trace: Any, primitive: Any, args: Any, params: dict[str, Any]) -> Any:
        if primitive.name in CALLS and CALLS[primitive.name] in params:
            closed = params[CALLS[primitive.name]]
            return core.eval_jaxpr(getattr(closed, "jaxpr", closed), getattr(closed, "consts", []), *args)
        with mock.patch.object(core.EvalTrace, "process_primitive", STOCK):
            returned = STOCK(trace, primitive, args, params)
            own = list(returned) if primitive.multiple_results else [returned]
            is_plain = all(map(has_numpy_dtype, [*args, *own])) and all(isinstance(y, jax.Array) for y in own)
            if not is_plain or has_effects(primitive, params):
                return returned
            equation = types.SimpleNamespace(primitive=primitive, params=params)
            with np.errstate(all="ignore"):
                arrays = step(equation, [np.asarray(x, jax.typeof(x).dtype) for x in args])
            results = [like(array, y) for array, y in zip(arrays, own)]
        return results if primitive.multiple_results else results[0]

    with jax.disable_jit(), mock.patch.object(core.EvalTrace, "process_primitive", process):
        yield


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """The caller widens the arguments. Random draws are refused, since they give other numbers in float64."""

    def process(trace: Any, primitive: Any, args: Any, params: dict[str, Any]) -> Any:
        if primitive.name == "random_bits":
            raise NotImplementedError("it draws other random numbers in float64")
        return STOCK(trace, primitive, args, params)

    with jax.disable_jit(), jax.enable_x64(), mock.patch.object(core.EvalTrace, "process_primitive", process):
        yield
