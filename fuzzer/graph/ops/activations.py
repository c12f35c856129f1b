"""Activations, and the softmax family."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.elementwise import POSITIVE, unary
from fuzzer.graph.ops.record import Composite, Library, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import normal_axis, same_type
from fuzzer.graph.types import FLOATS, NUMBERS, GraphError, TensorType


def _along_axis(x: TensorType, axis: int) -> TensorType:
    normal_axis(axis, x.rank)
    return x


def _softmax(xp: Any, shifted: Any, axis: int) -> Any:
    weights = xp.exp(shifted)
    return xp.divide(weights, xp.sum(weights, axis=axis, keepdims=True))


def _log_softmax(xp: Any, shifted: Any, axis: int) -> Any:
    return xp.subtract(shifted, xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True)))


def _softmax_op(name: str, finish: Callable[..., Any], about: str) -> Op:
    def expand(xp: Any, x: Any, axis: int) -> Any:
        if 0 in x.shape:
            return x
        shifted = xp.subtract(x, xp.neutral_shift(xp.max(x, axis=axis, keepdims=True)))
        # Beside +inf the shift makes a whole row NaN. Its limit, which an unshifted formula also gives, is as right.
        return finish(xp, xp.either(shifted, lambda: xp.where(xp.isinf(xp.maximum(x, 0)), 0, shifted)), axis)

    return Op(
        name,
        "softmax",
        (X, Param("axis", "axis", -1)),
        _along_axis,
        None,
        Composite(expand),
        FLOATS,
        min_rank=1,
        about=about,
    )


def _gelu(xp: Any, x: Any, approximate: bool) -> Any:
    if approximate:
        cubic = xp.add(x, xp.multiply(xp.multiply(xp.square(x), x), 0.044715))
        step = xp.tanh(xp.multiply(cubic, math.sqrt(2 / math.pi)))
    else:
        step = xp.erf(xp.multiply(x, math.sqrt(0.5)))
    return xp.multiply(xp.multiply(x, 0.5), xp.add(step, 1))


def _two_sided(below: Callable[..., Any]) -> Composite:
    """As a sum of the two sides, so that the kink at zero is one for gradients too."""
    return Composite(lambda xp, x, **attrs: xp.add(xp.maximum(x, 0), below(xp, xp.minimum(x, 0), **attrs)))


def _slope_rule(x: TensorType, slope: float) -> TensorType:
    if not abs(slope) <= 1000:
        raise GraphError("slope must be from -1000 to 1000")
    return x


OPS = [
    Op(
        "gelu",
        "unary",
        (X, Param("approximate", "flag", False)),
        same_type,
        None,
        Composite(_gelu),
        FLOATS,
        traits=Trait.ACTIVATION,
        about="By `erf`, or by `tanh` if approximate.",
    ),
    Op(
        "leaky_relu",
        "unary",
        (X, Param("slope", "number", 0.01, samples=(0.01, 0.2, 0.5, 0.0, 1.5, -0.5))),
        _slope_rule,
        None,
        _two_sided(lambda xp, x, slope: xp.multiply(x, slope)),
        FLOATS,
        about="`x * slope` below zero, and else `x`.",
    ),
    # This is how a framework without the op gets it. One that has it is held to expm1, unless it has an allowance.
    unary(
        "elu", None, _two_sided(lambda xp, x: xp.subtract(xp.exp(x), 1)), about="`exp(x) - 1` below zero, and else `x`."
    ),
    unary(
        "silu",
        None,
        Composite(lambda xp, x: xp.multiply(x, xp.sigmoid(x))),
        traits=Trait.ACTIVATION,
        about="`x * sigmoid(x)`",
    ),
    unary(
        "softplus",
        lambda x: np.logaddexp(x, 0),
        Library(image=POSITIVE, half_relative=2, underflows=True),
        about="`log(1 + exp(x))`",
    ),
    unary(
        "relu",
        None,
        Composite(lambda xp, x: xp.maximum(x, 0)),
        NUMBERS,
        bug_group="maximum",
        traits=Trait.ACTIVATION,
        about="`maximum(x, 0)`",
    ),
    unary(
        "sigmoid",
        lambda x: 1 / (1 + np.exp(-x)),
        Library(image=POSITIVE, half_relative=2, underflows=True),
        traits=Trait.ACTIVATION,
        about="`1 / (1 + exp(-x))`",
    ),
    _softmax_op("softmax", _softmax, "`exp(x) / sum(exp(x))` along one axis."),
    _softmax_op("log_softmax", _log_softmax, "`log(softmax(x))`"),
]
