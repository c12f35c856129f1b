"""Envelope rules for ops that combine many elements. Each allows every order of combining them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuzzer.graph.types import Array, float_format
from oracles.envelope.arrays import every
from oracles.envelope.choices import astype
from oracles.envelope.floats import are_whole
from oracles.envelope.integers import from_wrapped, roomy
from oracles.envelope.interval import (
    DOUBTFUL,
    INF,
    MAY_NAN,
    TIED,
    Context,
    Interval,
    doubt_of_nan,
    interval,
    rounded,
    whole_numbers,
    widened,
)

# Combines elements with a ufunc, as a reduction or as a scan. So one rule serves both.
Fold = Callable[[np.ufunc, Array], Array]


def reducing(axis: Any, keepdims: bool = False) -> Fold:
    return lambda ufunc, values: np.asarray(ufunc.reduce(np.asarray(values), axis=axis, keepdims=keepdims))


def scanning(axis: int | None, include_initial: bool) -> Fold:
    def fold(ufunc: np.ufunc, values: Array) -> Array:
        running = ufunc.accumulate(values, axis=axis or 0)
        return np.insert(running, 0, ufunc.identity, axis=axis or 0) if include_initial else running

    return fold


def sum_error(count: Any, mass: Array, is_whole: Any, accumulator: str) -> Array:
    """The most that any order of `count` roundings can lose, on terms whose magnitudes add up to `mass`."""
    eps = float_format(accumulator).eps
    # A bound that grows with the square root of the count is too tight. In float64 the reference errs as much again.
    error = count * (eps if accumulator == "float64" else eps / 2) * mass
    return np.where(is_whole & (mass <= 2 / eps), 0, error)


def total(context: Context, x: Interval, fold: Fold, result_dtype: str | None = None, *, op: str = "sum") -> Interval:
    flags = fold(np.bitwise_or, x.flags)
    if not x.is_float:
        return whole_numbers(context, fold(np.add, roomy(x.lo)), fold(np.add, roomy(x.hi)), flags, x.dtype)
    accumulator = context.within(op, fused=False).accumulator("sum", x.dtype)
    is_bounded = every(np.isfinite(x.hi - x.lo))
    low, high = (x.lo, x.hi) if is_bounded else (np.where(np.isfinite(end), end, 0) for end in (x.lo, x.hi))
    # Adding zero is exact, and one term alone is not rounded.
    count = fold(np.add, (x.magnitude > 0) * 1.0)
    count = count * (count > 1)
    is_whole = fold(np.logical_and, are_whole(x)) if context.exact_wholes else np.False_
    masses = [fold(np.add, np.abs(end)) for end in (low, high)]
    errors = [sum_error(count, mass, is_whole, accumulator) for mass in masses]
    lo, hi = fold(np.add, low) - errors[0], fold(np.add, high) + errors[1]
    limit = float_format(accumulator).max
    if is_bounded and every(masses[0] + masses[1] + errors[0] + errors[1] < limit / 2):  # far from any overflow
        lo = np.where(fold(np.logical_and, x.lo >= 0), np.maximum(lo, 0), lo)
        return rounded(lo, hi, flags, result_dtype or x.dtype)
    # Some order overflows if the terms of one sign do.
    falls = fold(np.logical_or, x.lo == -INF) | (fold(np.add, np.minimum(low, 0)) - errors[0] < -limit)
    rises = fold(np.logical_or, x.hi == INF) | (fold(np.add, np.maximum(high, 0)) + errors[1] > limit)
    lo, hi = np.where(falls, -INF, lo), np.where(rises, INF, hi)
    lo = np.where(fold(np.logical_and, x.lo >= 0), np.maximum(lo, 0), lo)
    lo, hi = np.where(np.isnan(lo), -INF, lo), np.where(np.isnan(hi), INF, hi)
    certain = fold(np.add, np.where(x.is_nonfinite, x.lo, 0))
    lo, hi = np.where(certain == 0, lo, certain), np.where(certain == 0, hi, certain)
    return rounded(lo, hi, flags | (falls & rises) * MAY_NAN, result_dtype or x.dtype)


def product(context: Context, x: Interval, fold: Fold) -> Interval:
    flags = fold(np.bitwise_or, x.flags)
    if not x.is_float:
        known, size = fold(np.logical_and, x.is_point), fold(np.multiply, x.magnitude)
        return from_wrapped(context, fold(np.multiply, x.lo), size, known, flags, x.dtype)
    least, most, may_nan = _product_magnitudes(x, fold)
    either_sign = fold(np.logical_or, (x.lo < 0) & (x.hi > 0))
    is_negative = fold(np.logical_xor, x.lo < 0)
    lo, hi = np.where(either_sign | is_negative, -most, least), np.where(is_negative & ~either_sign, -least, most)
    has_zero = fold(np.logical_or, x.magnitude == 0)
    only_nan = fold(np.logical_or, x.only_nan) | (has_zero & fold(np.logical_or, x.is_nonfinite))
    lo, hi = (np.where(only_nan, np.nan, np.where(has_zero, 0, end)) for end in (lo, hi))
    return rounded(lo, hi, flags | may_nan * MAY_NAN, x.dtype)


def _product_magnitudes(x: Interval, fold: Fold) -> tuple[Array, Array, Array]:
    """Even frameworks that sum half types in float32 multiply them in the half type."""
    form = float_format(x.dtype)
    # The largest and the smallest that a partial product can be.
    up = fold(np.multiply, np.maximum(x.magnitude, 1))
    down = fold(np.multiply, np.minimum(x.least_magnitude, 1))
    error = np.expm1(fold(np.add, np.ones(x.shape)) * form.eps)
    error = np.where(fold(np.logical_and, are_whole(x)) & (up <= 2 / form.eps), 0, error)
    least, most = widened(fold(np.multiply, x.least_magnitude), fold(np.multiply, x.magnitude), error)
    overflows, underflows = up * (1 + error) > form.max, down * (1 - np.minimum(error, 0.5)) < form.tiny
    # Where the reference itself overflowed, its product says nothing.
    is_lost = (up == INF) & ~fold(np.logical_or, x.is_nonfinite)
    least = np.where(underflows | is_lost, 0, np.maximum(least, 0))
    return least, np.where(overflows, INF, most + underflows * form.tiny * up), overflows & underflows


def _in_dtype(
    rule: Callable[[Context, Interval, Fold], Interval], fold: Callable[..., Fold]
) -> Callable[..., Interval]:
    def converted(context: Context, x: Interval, dtype: str | None, **attrs: Any) -> Interval:
        return rule(context, astype(context, x, dtype or x.dtype), fold(**attrs))

    return converted


def _extreme(ufunc: np.ufunc) -> Callable[..., Interval]:
    def rule(_context: Context, x: Interval, **attrs: Any) -> Interval:
        fold = reducing(**attrs)
        return interval(fold(ufunc, x.lo), fold(ufunc, x.hi), fold(np.bitwise_or, x.flags), x.dtype)

    return rule


def _position(is_candidate: Callable[[Interval, int], Array]) -> Callable[..., Interval]:
    def rule(context: Context, x: Interval, axis: int | None, keepdims: bool) -> Interval:
        shape = reducing(axis, keepdims)(np.bitwise_or, x.flags).shape
        rows = x.moved(np.ravel if axis is None else lambda values: np.moveaxis(values, axis, -1))
        candidates = is_candidate(rows, -1)
        first, last = candidates.argmax(-1), candidates.shape[-1] - 1 - candidates[..., ::-1].argmax(-1)
        flags = np.bitwise_or.reduce(rows.taints | doubt_of_nan(rows), -1) | (first != last) * TIED
        flags = flags | ((first != last) & (candidates & ~rows.is_point).any(-1)) * DOUBTFUL
        flags = flags | context.undefined_where(rows.may_nan.any(-1), "the position of an extreme among NaNs")

        def members(actual: Array) -> Array:
            at = np.clip(actual, 0, candidates.shape[-1] - 1).reshape((*candidates.shape[:-1], 1))
            return np.take_along_axis(candidates, at, -1).reshape(shape)

        return replace(
            interval(first, last, flags, "int64").moved(lambda values: values.reshape(shape)), members=members
        )

    return rule


RULES: dict[str, Callable[..., Interval]] = {
    "sum": _in_dtype(total, reducing),
    "prod": _in_dtype(product, reducing),
    "cumulative_sum": _in_dtype(partial(total, op="cumulative_sum"), scanning),
    "cumulative_prod": _in_dtype(product, scanning),
    "max": _extreme(np.maximum),
    "min": _extreme(np.minimum),
    "argmax": _position(lambda x, axis: x.hi >= x.lo.max(axis, keepdims=True)),
    "argmin": _position(lambda x, axis: x.lo <= x.hi.min(axis, keepdims=True)),
}
