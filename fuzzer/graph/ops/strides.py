"""Ops that some frameworks do with strides alone. In a graph their results are new values, and no views."""

from typing import Any

from fuzzer.graph.ops.record import Composite, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import MAX_WINDOW, normal_axis, with_size
from fuzzer.graph.types import GraphError, TensorType


def _diagonal_length(rows: int, columns: int, offset: int) -> int:
    return min(rows - max(-offset, 0), columns - max(offset, 0))


def _diagonal_rule(x: TensorType, offset: int) -> TensorType:
    if x.rank < 2 or (length := _diagonal_length(x.shape[-2], x.shape[-1], offset)) < 1:
        raise GraphError(f"the last two axes of {x} have no diagonal at offset {offset}")
    return TensorType((*x.shape[:-2], length), x.dtype)


def _diagonal(xp: Any, x: Any, offset: int) -> Any:
    *batch, rows, columns = x.shape
    first = offset if offset >= 0 else -offset * columns
    last = first + (_diagonal_length(rows, columns, offset) - 1) * (columns + 1)
    flat = xp.reshape(x, shape=(*batch, rows * columns))
    return xp.getitem(flat, index=(..., slice(first, last + 1, columns + 1)))


def _window_rule(x: TensorType, size: int, step: int, axis: int) -> TensorType:
    axis = normal_axis(axis, x.rank)
    if not (1 <= size <= min(x.shape[axis], MAX_WINDOW) and 1 <= step < 2**20):
        raise GraphError(f"size must be from 1 to {MAX_WINDOW} and fit in axis {axis} of {x}, and step be positive")
    return TensorType((*with_size(x.shape, axis, (x.shape[axis] - size) // step + 1), size), x.dtype)


def _windows(xp: Any, x: Any, size: int, step: int, axis: int) -> Any:
    reach = x.shape[axis] - size + 1
    return xp.stack(*(xp.slice_axis(x, axis=axis, start=at, stop=at + reach, step=step) for at in range(size)), axis=-1)


OPS = [
    Op(
        "diagonal",
        "shape",
        (X, Param("offset", "int", 0, samples=(0, 0, 1, -1, 2, -3))),
        _diagonal_rule,
        None,
        Composite(_diagonal),
        traits=Trait.MAY_ALIAS,
        min_rank=2,
        about="Of the last two axes. It must have an element, and is no view.",
    ),
    Op(
        "sliding_window",
        "shape",
        (
            X,
            Param("size", "int", samples=(1, 2, 2, 3, 4)),
            Param("step", "int", 1, samples=(1, 1, 2, 3, 5)),
            Param("axis", "axis", -1),
        ),
        _window_rule,
        None,
        Composite(_windows),
        traits=Trait.MAY_ALIAS,
        min_rank=1,
        about="Windows along one axis, with their elements on a new last axis. It is no view.",
    ),
]
