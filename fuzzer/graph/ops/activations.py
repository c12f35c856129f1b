"""Activations, and the softmax family."""

from typing import Any

import numpy as np

from fuzzer.graph.ops.elementwise import POSITIVE, unary
from fuzzer.graph.ops.record import Composite, Library, Op, Param, X
from fuzzer.graph.ops.shapes import normal_axis
from fuzzer.graph.types import FLOATS, NUMBERS, TensorType


def _along_axis(x: TensorType, axis: int) -> TensorType:
    normal_axis(axis, x.rank)
    return x


def _shifted(xp: Any, x: Any, axis: int) -> Any:
    return xp.subtract(x, xp.max(x, axis=axis, keepdims=True))


def _softmax(xp: Any, x: Any, axis: int) -> Any:
    if 0 in x.shape:
        return x
    weights = xp.exp(_shifted(xp, x, axis))
    return xp.divide(weights, xp.sum(weights, axis=axis, keepdims=True))


def _log_softmax(xp: Any, x: Any, axis: int) -> Any:
    if 0 in x.shape:
        return x
    shifted = _shifted(xp, x, axis)
    return xp.subtract(shifted, xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True)))


def _softmax_op(name: str, expand: Any) -> Op:
    return Op(name, "softmax", (X, Param("axis", "axis", -1)), _along_axis, None, Composite(expand), FLOATS)


OPS = [
    unary("relu", None, Composite(lambda xp, x: xp.maximum(x, 0)), NUMBERS, kin="maximum"),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x)), Library(image=POSITIVE, half_relative=2, underflows=True)),
    _softmax_op("softmax", _softmax),
    _softmax_op("log_softmax", _log_softmax),
]
