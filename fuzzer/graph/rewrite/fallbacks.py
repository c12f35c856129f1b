"""Exact ways to write an op with others, for a framework that has no such op. None of them rounds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.indexing import ALL, Index, axis_index
from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.shapes import Axes, as_tuple, normal_axes, with_size
from fuzzer.graph.types import Array, Scalar, Shape


def _trunc(xp: Any, x: Any) -> Any:
    return xp.where(xp.less(x, 0), xp.ceil(x), xp.floor(x)) if x.dtype.is_float else x


def _clip(xp: Any, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


def _permuted(function: Callable[..., Array]) -> Callable[..., Any]:
    return lambda xp, x, **attrs: xp.permute_dims(x, axes=function(np.empty(range(len(x.shape))), **attrs).shape)


def _flip(xp: Any, x: Any, axis: Axes) -> Any:
    axes = normal_axes(axis, len(x.shape))
    return xp.getitem(x, index=tuple(slice(None, None, -1) if at in axes else ALL for at in range(len(x.shape))))


def _roll(xp: Any, x: Any, shift: int | tuple[int, ...], axis: Axes) -> Any:
    if axis is None:
        return xp.reshape(_roll(xp, xp.reshape(x, shape=(math.prod(x.shape),)), shift, 0), shape=x.shape)
    shifts = shift if isinstance(shift, tuple) else (shift,) * len(as_tuple(axis))
    for by, along in zip(shifts, as_tuple(axis), strict=True):
        if by := by % max(x.shape[along], 1):
            x = xp.concat(xp.slice_axis(x, axis=along, start=-by), xp.slice_axis(x, axis=along, stop=-by), axis=along)
    return x


def _picked(xp: Any, x: Any, axis: int, pick: Callable[[Array], Array]) -> Any:
    """Applies to one axis what `pick` does to the numbers of its elements."""
    numbers = np.arange(x.shape[axis])
    picked = pick(numbers)
    return x if np.array_equal(picked, numbers) else xp.take(x, xp.constant(picked, "int64"), axis=axis)


def _pad(xp: Any, x: Any, fill: Scalar | None, pad_width: Any, mode: Any) -> Any:
    fill = (False if x.dtype == "bool" else 0) if fill is None else fill
    for axis, widths in enumerate(pad_pairs(pad_width, len(x.shape))):
        if any(widths) and mode != "constant":
            x = _picked(xp, x, axis, lambda numbers, widths=widths: np.pad(numbers, widths, mode))  # type: ignore[misc]
        elif any(widths):
            before, after = (
                [xp.full(shape=with_size(x.shape, axis, width), fill_value=fill, dtype=x.dtype)] if width else []
                for width in widths
            )
            x = xp.concat(*before, x, *after, axis=axis)
    return x


def _triangle(function: Callable[..., Array]) -> Callable[..., Any]:
    def expand(xp: Any, x: Any, k: int) -> Any:
        return xp.where(xp.constant(function(np.ones(x.shape[-2:], bool), k), "bool"), x, xp.zeros_like(x))

    return expand


def _numbered(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _slice_update(xp: Any, x: Any, value: Any, index: Index) -> Any:
    value = xp.full(shape=(1,), fill_value=value, dtype=x.dtype) if isinstance(value, Scalar) else value
    if 0 in _numbered(x.shape)[index].shape:
        return x
    sources = _numbered(x.shape)
    sources[index] = sources.size + _numbered(value.shape if math.prod(value.shape) > 1 else ())
    both = xp.concat(xp.reshape(x, shape=(-1,)), xp.reshape(value, shape=(-1,)))
    return xp.take(both, xp.constant(sources, "int64"), axis=0)


def _take_along_axis(xp: Any, x: Any, indices: Any, axis: int) -> Any:
    if 0 in (shape := np.broadcast_shapes(with_size(x.shape, axis % len(x.shape), 1), indices.shape)):
        return xp.zeros(shape=shape, dtype=x.dtype)
    starts = xp.constant(np.take(_numbered(x.shape), [0], axis), "int64")
    steps = xp.remainder(xp.astype(indices, dtype="int64"), x.shape[axis])
    places = xp.add(starts, xp.multiply(steps, math.prod(x.shape[axis % len(x.shape) + 1 :])))
    return xp.take(xp.reshape(x, shape=(-1,)), places, axis=0)


def _repeat(xp: Any, x: Any, repeats: int, axis: int | None) -> Any:
    x = xp.reshape(x, shape=(math.prod(x.shape),)) if axis is None else x
    return _picked(xp, x, axis or 0, lambda numbers: np.repeat(numbers, repeats))


def _filled(fixed: int | None) -> Callable[..., Any]:
    def expand(xp: Any, x: Any = None, *, dtype: str | None, shape: Shape = (), fill_value: Any = fixed) -> Any:
        dtype, shape = (dtype or x.dtype, x.shape) if x else (dtype, shape)
        return xp.full(shape=shape, fill_value=bool(fill_value) if dtype == "bool" else fill_value, dtype=dtype)

    return expand


def _arange(xp: Any, start: int, stop: int | None, step: int, dtype: str) -> Any:
    return xp.constant(np.arange(0, start, step) if stop is None else np.arange(start, stop, step), dtype)


FALLBACKS: dict[str, Callable[..., Any]] = {
    "positive": lambda _xp, x: x,
    "square": lambda xp, x: xp.multiply(x, x),
    "trunc": _trunc,
    "clip": _clip,
    "not_equal": lambda xp, a, b: xp.logical_not(xp.equal(a, b)),
    "isfinite": lambda xp, x: xp.logical_not(xp.logical_or(xp.isnan(x), xp.isinf(x))),
    "slice_axis": lambda xp, x, **attrs: xp.getitem(x, index=axis_index(len(x.shape), **attrs)),
    "slice_update": _slice_update,
    "take_along_axis": _take_along_axis,
    "matrix_transpose": _permuted(np.matrix_transpose),
    "moveaxis": _permuted(np.moveaxis),
    "stack": lambda xp, *xs, axis: xp.concat(*(xp.expand_dims(x, axis=axis) for x in xs), axis=axis),
    "flip": _flip,
    "roll": _roll,
    "repeat": _repeat,
    "pad": _pad,
    "tril": _triangle(np.tril),
    "triu": _triangle(np.triu),
    "arange": _arange,
    **dict.fromkeys(("zeros", "zeros_like"), _filled(0)),
    **dict.fromkeys(("ones", "ones_like"), _filled(1)),
    "full_like": _filled(None),
}
