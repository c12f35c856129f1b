"""Derivatives of ops that combine elements: `rule(xp, g, y, at, *operands, **attributes)` for operand number `at`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.shapes import Axes, normal_axes, reduced
from fuzzer.graph.types import Shape


def unbroadcast(xp: Any, g: Any, shape: Shape) -> Any:
    if g.shape == shape:
        return g
    extra = len(g.shape) - len(shape)
    axes = tuple(axis for axis in range(len(g.shape)) if axis < extra or shape[axis - extra] == 1)
    return xp.reshape(xp.sum(g, axis=axes), shape=shape)


def _sum(xp: Any, g: Any, _y: Any, _at: int, x: Any, axis: Axes, **_: Any) -> Any:
    return xp.broadcast_to(xp.reshape(g, shape=reduced(x.shape, axis, True)), shape=x.shape)


def _by_rows(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `rule(xp, g, y, rows)` a matrix whose rows are what was reduced, with g and y as columns."""

    def reshaped(xp: Any, g: Any, y: Any, _at: int, x: Any, axis: Axes, **_: Any) -> Any:
        gone = normal_axes(axis, len(x.shape))
        order = (*(one for one in range(len(x.shape)) if one not in gone), *gone)
        moved = xp.permute_dims(x, axes=order)
        rows = xp.reshape(moved, shape=(math.prod(y.shape), -1))
        result = rule(xp, xp.reshape(g, shape=(-1, 1)), xp.reshape(y, shape=(-1, 1)), rows)
        return xp.permute_dims(xp.reshape(result, shape=moved.shape), axes=tuple(np.argsort(order).tolist()))

    return reshaped


def _extreme(position: str, short_of: str) -> Callable[..., Any]:
    """Among ties the position is an interval, so each of them may get anything from none of g to all of it."""

    def rule(xp: Any, g: Any, y: Any, rows: Any) -> Any:
        chosen = xp.equal(xp.arange(start=rows.shape[1]), getattr(xp, position)(rows, axis=1, keepdims=True))
        none = xp.multiply(g, 0)
        return xp.where(getattr(xp, short_of)(rows, y), none, xp.where(chosen, g, none))

    return _by_rows(rule)


def _prod(xp: Any, g: Any, y: Any, rows: Any) -> Any:
    def before(values: Any) -> Any:
        return xp.getitem(xp.cumulative_prod(values, axis=1, include_initial=True), index=(..., slice(-1)))

    others = xp.multiply(xp.multiply(g, before(rows)), xp.flip(before(xp.flip(rows, axis=1)), axis=1))
    return xp.where(xp.equal(rows, 0), others, xp.either(others, xp.divide(xp.multiply(g, y), rows)))


def _cumulative_sum(
    xp: Any, g: Any, _y: Any, _at: int, _x: Any, axis: int | None, include_initial: bool, **_: Any
) -> Any:
    g = xp.slice_axis(g, axis=axis or 0, start=int(include_initial))
    return xp.flip(xp.cumulative_sum(xp.flip(g, axis=axis or 0), axis=axis), axis=axis or 0)


def _cumulative_prod(xp: Any, g: Any, y: Any, at: int, x: Any, **attrs: Any) -> Any:
    """At a zero this divides by it, so that element is not judged."""
    return xp.divide(_cumulative_sum(xp, xp.multiply(g, y), y, at, x, **attrs), x)


def _matmul(xp: Any, g: Any, _y: Any, at: int, a: Any, b: Any) -> Any:
    shape = (a, b)[at].shape
    if len(b.shape) == 1:
        b, g = xp.expand_dims(b, axis=-1), xp.expand_dims(g, axis=-1)
    if len(a.shape) == 1:
        a, g = xp.expand_dims(a, axis=0), xp.expand_dims(g, axis=-2)
    part = xp.matmul(xp.matrix_transpose(a), g) if at else xp.matmul(g, xp.matrix_transpose(b))
    return xp.reshape(unbroadcast(xp, part, (a, b)[at].shape), shape=shape)


def _scatter_add(xp: Any, g: Any, _y: Any, at: int, _x: Any, indices: Any, _values: Any, axis: int) -> Any:
    return xp.take(g, indices, axis=axis) if at else g


COMBINING: dict[str, Callable[..., Any]] = {
    "astype": lambda xp, g, _y, _at, x, dtype: xp.astype(g, dtype=x.dtype),
    "sum": _sum,
    "prod": _by_rows(_prod),
    "max": _extreme("argmax", "less"),
    "min": _extreme("argmin", "greater"),
    "cumulative_sum": _cumulative_sum,
    "cumulative_prod": _cumulative_prod,
    "matmul": _matmul,
    "scatter_add": _scatter_add,
}
