"""Envelope rules for sorting and scattering."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.ops import OPS
from fuzzer.graph.types import Array
from oracles.envelope.arrays import clipped, some
from oracles.envelope.interval import DOUBTFUL, TIED, UNDEFINED, Context, Interval, doubt_of_nan, interval
from oracles.envelope.reductions import total


def _row_flags(context: Context, x: Interval, axis: int) -> Array:
    has_nan = x.may_nan.any(axis, keepdims=True)
    taints = np.bitwise_or.reduce(x.taints | doubt_of_nan(x), axis, keepdims=True)
    return taints | context.undefined_where(has_nan, "the order of NaNs")


def sort(context: Context, x: Interval, axis: int, descending: bool) -> Interval:
    """The k-th smallest value lies between the k-th smallest lower end and the k-th smallest upper end."""
    ordered: Any = OPS["sort"].numpy
    return interval(
        ordered(x.lo, axis, descending), ordered(x.hi, axis, descending), _row_flags(context, x, axis), x.dtype
    )


def argsort(context: Context, x: Interval, axis: int, descending: bool) -> Interval:
    size, values = x.shape[axis], sort(context, x, axis, descending)
    lo, hi = np.moveaxis(values.lo, axis, -1), np.moveaxis(values.hi, axis, -1)
    touches = (lo[..., 1:] <= hi[..., :-1]) & (lo[..., :-1] <= hi[..., 1:])
    tied = np.zeros(lo.shape, bool)
    tied[..., 1:] |= touches
    tied[..., :-1] |= touches
    tied = np.moveaxis(tied, -1, axis)
    order = np.flip(np.argsort(x.lo, axis), axis if descending else ())

    def members(actual: Array) -> Array:
        at = np.clip(actual, 0, max(size - 1, 0))
        return (np.take_along_axis(x.lo, at, axis) <= values.hi) & (values.lo <= np.take_along_axis(x.hi, at, axis))

    flags = values.flags | tied * TIED | (tied & ~values.is_point) * DOUBTFUL
    result = interval(np.where(tied, 0, order), np.where(tied, size - 1, order), flags, "int64")
    return replace(result, members=members)


def _places(context: Context, x: Interval, indices: Interval, axis: int) -> tuple[Array, Array]:
    """The indices, and flags for the axis that they write along. An uncertain index frees all that it may reach."""
    size = x.shape[axis]
    outside = (indices.lo < 0) | (indices.hi >= size)
    context.undefined_where(outside, "an index out of range", may_raise=True)
    unsure = ~indices.is_point | outside | ((indices.flags & UNDEFINED) != 0)
    flags = np.zeros(size, np.uint8)
    places = clipped(indices.lo, 0, max(size - 1, 0))
    if some(indices.flags):
        np.bitwise_or.at(flags, places, indices.taints)
    if some(unsure):
        is_bounded = (indices.lo[unsure] >= 0).all() and (indices.hi[unsure] < size).all()
        flags[slice(indices.lo[unsure].min(), indices.hi[unsure].max() + 1) if is_bounded else ...] |= UNDEFINED
    return places, flags


def _with_flags_along(result: Interval, flags: Array, axis: int) -> Interval:
    if not some(flags):
        return result
    along = flags.reshape(-1, *[1] * (len(result.shape) - 1 - axis % len(result.shape)))
    return replace(result, flags=result.flags | along)


def scatter(context: Context, x: Interval, indices: Interval, values: Interval, axis: int) -> Interval:
    places, flags = _places(context, x, indices, axis)
    repeated = np.bincount(places, minlength=x.shape[axis]) > 1
    write: Any = OPS["scatter"].numpy
    lo, hi, moved = (write(getattr(x, part), places, getattr(values, part), axis) for part in ("lo", "hi", "flags"))
    return _with_flags_along(
        interval(lo, hi, moved, x.dtype), flags | context.undefined_where(repeated, "two writes to one index"), axis
    )


def scatter_add(context: Context, x: Interval, indices: Interval, values: Interval, axis: int) -> Interval:
    places, flags = _places(context, x, indices, axis)
    size = x.shape[axis]

    def fold(ufunc: np.ufunc, terms: Array) -> Array:
        terms = terms.swapaxes(axis, 0)
        sums = terms[:size].copy()
        ufunc.at(sums, places, terms[size:])
        return sums.swapaxes(axis, 0)

    lo, hi, joined = (np.concatenate([getattr(x, part), getattr(values, part)], axis) for part in ("lo", "hi", "flags"))
    # Every framework adds these up in the tensor's own dtype.
    return _with_flags_along(
        total(replace(context, accumulates_in_half=True), interval(lo, hi, joined, x.dtype), fold), flags, axis
    )


RULES: dict[str, Callable[..., Interval]] = {
    "sort": sort,
    "argsort": argsort,
    "scatter": scatter,
    "scatter_add": scatter_add,
}
