"""Envelope rules for floating-point arithmetic."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fuzzer.graph.types import Array, dtype_of, float_format
from oracles.envelope.arrays import broadcast, clipped, every, finite_or_zero, some
from oracles.envelope.interval import (
    INF,
    MAY_NAN,
    NONFINITE,
    Context,
    Interval,
    all_flags,
    exact_where,
    interval,
    least_unflushed,
    rounded,
    unknown_where,
    widened,
    working_eps,
)

Unrounded = tuple[Array, Array, Array]  # lo, hi and flags, before rounding
LIBRARY_EPS = 8


def _landmarks(x: Interval, *inner: float) -> list[Array]:
    """The ends, and those inner points where a function may turn."""
    if every(x.is_point):
        return [x.lo]
    return [x.lo, x.hi, *(clipped(point, x.lo, x.hi) for point in inner if some((x.lo < point) & (point < x.hi)))]


def over_corners(function: Callable[[Array, Array], Array], a: Interval, b: Interval, *turns_of_a: float) -> Unrounded:
    """The range of a function that is monotone in each operand, on each side of zero."""
    of_b = _landmarks(b, 0)
    first, *others = (function(x, y) for x in _landmarks(a, 0, *turns_of_a) for y in of_b)
    lo, hi, gives_nan = first, first, np.isnan(first)
    for value in others:
        lo, hi, gives_nan = np.fmin(lo, value), np.fmax(hi, value), gives_nan | np.isnan(value)
    if not (some(a.flags) or some(b.flags)):
        return lo, hi, gives_nan * MAY_NAN
    # What a certain NaN does has just been worked out: pow(nan, 0) is 1.
    gives_nan = gives_nan | (a.may_nan & ~a.only_nan) | (b.may_nan & ~b.only_nan)
    return lo, hi, a.taints | b.taints | gives_nan * MAY_NAN


def library_error(dtype: str, relative: float = LIBRARY_EPS, half_relative: float = 1) -> float:
    return relative * working_eps(dtype) + (half_relative * float_format(dtype).eps if dtype_of(dtype).is_half else 0)


def are_whole(x: Interval) -> Array:
    return x.is_point & (x.lo == np.rint(x.lo))


def _unless_whole(
    context: Context, rule: Callable[[Interval, Interval], Interval], ufunc: np.ufunc, a: Interval, b: Interval
) -> Interval:
    """Whole numbers add and multiply exactly in any order, while all is within half the dtype's exact range."""
    result = rule(a.if_inexact or a, b.if_inexact or b)
    if not (context.rewrites and context.exact_wholes):
        return result
    if not some(are_both_whole := are_whole(a) & are_whole(b)):
        return result
    is_small = ufunc(a.magnitude, b.magnitude) * float_format(a.dtype).eps <= 1
    return exact_where(are_both_whole & is_small, ufunc(a.lo, b.lo), result)


def add(context: Context, a: Interval, b: Interval) -> Interval:
    return _unless_whole(context, partial(_add, context), np.add, a, b)


def _add(context: Context, a: Interval, b: Interval) -> Interval:
    lo, hi, flags = over_corners(np.add, a, b)
    if context.rewrites:
        # Reassociated, this sum's terms meet others first, and are rounded at their own size.
        eps = float_format(a.dtype).eps
        lo = np.where(np.isfinite(lo), lo - (eps * np.abs(a.lo) + eps * np.abs(b.lo)), lo)
        hi = np.where(np.isfinite(hi), hi + (eps * np.abs(a.hi) + eps * np.abs(b.hi)), hi)
    return rounded(lo, hi, flags, a.dtype)


def negative(context: Context, x: Interval) -> Interval:
    return Interval(
        np.asarray(-x.hi),
        np.asarray(-x.lo),
        x.flags,
        x.dtype,
        x.log2_range,
        x.if_inexact and negative(context, x.if_inexact),
    )


def absolute(_context: Context, x: Interval) -> Interval:
    return interval(x.least_magnitude, x.magnitude, x.flags, x.dtype)


def multiply(context: Context, a: Interval, b: Interval) -> Interval:
    return _unless_whole(
        context, lambda x, y: _product(context, over_corners(np.multiply, x, y), x, y), np.multiply, a, b
    )


def square(context: Context, x: Interval) -> Interval:
    def squared(one: Interval, _: Interval) -> Interval:
        return _product(context, (np.square(one.least_magnitude), np.square(one.magnitude), one.flags), one, one)

    return _unless_whole(context, squared, np.multiply, x, x)


def divide(context: Context, a: Interval, b: Interval) -> Interval:
    a = a.if_inexact or a
    lo, hi, flags = over_corners(np.divide, a, b)
    if some(zero := b.holds(0)):
        # The sign of zero is free, so the sign of the infinity is too.
        pole = zero & (a.magnitude > 0)
        lo, hi = np.where(pole, -INF, lo), np.where(pole, INF, hi)
        flags = flags | (b.magnitude == 0) * NONFINITE
    return _product(context, (lo, hi, flags), a, b, by_reciprocal=True)


def _product(context: Context, bounds: Unrounded, a: Interval, b: Interval, *, by_reciprocal: bool = False) -> Interval:
    lo, hi, flags = bounds
    eps = float_format(a.dtype).eps
    if a.dtype == "float64" and not by_reciprocal:
        # The reference has rounded this product, and a fused multiply-add would not.
        lo, hi = widened(lo, hi, np.where(_is_short(a) & _is_short(b), 0, eps))
    if not context.rewrites:
        return rounded(lo, hi, flags, a.dtype)
    error = eps  # for a / b, that covers a * (1 / b)
    if by_reciprocal and a.dtype == "float64":
        error += eps  # the reference has rounded its own quotient
    elif by_reciprocal:
        allowed = [allowance.relative for allowance in context.allowed("divide", a.dtype)]
        error += max(allowed, default=0) * working_eps(a.dtype)
    result = rounded(*widened(lo, hi, error), flags, a.dtype)
    log2_range = broadcast(_log2_range(a) + _log2_range(b), result.shape)
    if a.log2_range is not None or b.log2_range is not None:
        result = _out_of_range(result, log2_range, a, b)
    elif by_reciprocal:
        result = _out_of_range(result, _log2_range(b), a, b)
    return Interval(result.lo, result.hi, result.flags, result.dtype, log2_range)


def _is_short(x: Interval) -> Array:
    """Two such factors have a product that float64 holds exactly."""
    return x.is_point & (x.lo.astype(np.float32) == x.lo)


def _log2_range(x: Interval) -> Array:
    if x.log2_range is not None:
        return x.log2_range
    size = x.magnitude
    if not every(is_finite := np.isfinite(size)):
        size = np.where(is_finite, size, x.least_magnitude)  # it may, or may not, have overflowed
    # A factor that may have been flushed counts as a zero, since the product's interval then holds zero in any order.
    if some(is_tiny := size <= 2 * float_format(x.dtype).tiny):
        size = np.where(x.holds(0) & is_tiny, 0, size)
    return finite_or_zero(np.abs(np.log2(size)))


def _out_of_range(result: Interval, log2_range: Array, a: Interval, b: Interval) -> Interval:
    """Frees the elements where some order of the chain's factors, or a reciprocal, leaves the normal range."""
    risky = log2_range >= -math.log2(float_format(a.dtype).tiny)
    if not some(risky):
        return result
    # An infinity times a product that underflowed is NaN, but no order makes either finite.
    stays_nonfinite = a.is_nonfinite | b.only_nan
    stays_nonfinite = stays_nonfinite | (b.is_nonfinite & result.is_nonfinite)
    return unknown_where(risky & ~stays_nonfinite, replace(result, flags=result.flags | risky * MAY_NAN))


def floor_divide(context: Context, a: Interval, b: Interval) -> Interval:
    """The floor of the rounded quotient, or Python's floor of the exact one. The standard permits both."""
    quotient = divide(context, a, b)
    lo, hi, flags = over_corners(np.floor_divide, a, b)
    lo, hi = np.fmin(lo, np.floor(quotient.lo)), np.fmax(hi, np.floor(quotient.hi))
    # Python's way is (a - a % b) / b. Its two roundings show once the spacing of floats nears one.
    eps = float_format(a.dtype).eps
    coarse = np.maximum(np.abs(lo), np.abs(hi)) * eps >= 0.25
    return rounded(*widened(lo, hi, coarse * 2 * eps), flags | quotient.flags, a.dtype)


def remainder(context: Context, a: Interval, b: Interval) -> Interval:
    slack: Array | float = 0.0
    if context.rewrites:
        # As a - b * floor(a / b) it is rounded at the size of a. Past an eighth of b, that is no remainder any more.
        slack = np.nan_to_num(np.minimum(2 * float_format(a.dtype).eps * a.magnitude, b.magnitude / 8), posinf=0)
        a = interval(*widened(a.lo, a.hi, absolute=slack), a.flags, a.dtype)
    lo, hi, flags = over_corners(np.remainder, a, b)
    least, most, _ = over_corners(np.floor_divide, a, b)
    same_turn = (least == most) & (np.abs(least) < 2**50) & ~b.holds(0) & np.isfinite(a.magnitude)
    jumps = ~(same_turn | (a.is_point & b.is_point) | a.is_nonfinite | b.only_nan)
    lo, hi = np.where(jumps, np.minimum(b.lo, 0), lo), np.where(jumps, np.maximum(b.hi, 0), hi)
    # Where subnormals count as zero, one is not moved to the sign of b, and comes out as it went in.
    is_subnormal = jumps & (a.magnitude < least_unflushed(a.dtype))
    lo, hi = np.where(is_subnormal, np.minimum(lo, a.lo), lo), np.where(is_subnormal, np.maximum(hi, a.hi), hi)
    return rounded(*widened(lo, hi, absolute=slack), flags, a.dtype)


def flushed_terms(lo: Array, hi: Array, dtype: str) -> Array:
    """A function's terms turn subnormal before its result does. They may be flushed, so that much may be lost."""
    return np.asarray(least_unflushed(dtype) * ((lo != 0) | (hi != 0)))


def power(context: Context, a: Interval, b: Interval) -> Interval:
    # np.power would take a square root for an exponent of 0.5, but only for some shapes.
    lo, hi, flags = over_corners(np.float_power, a, b, 1)
    has_integer = np.floor(b.hi) >= b.lo
    # A negative base has a value at each whole exponent, of either sign, and NaN between them.
    if (ragged := (a.lo < 0) & has_integer & ~b.is_point).any():
        reach = over_corners(np.float_power, absolute(context, a), b, 1)[1]
        lo, hi, flags = np.where(ragged, -reach, lo), np.where(ragged, reach, hi), flags | ragged * MAY_NAN
    pole = a.holds(0) & (b.lo < 0)
    lo, hi = np.where(pole, -INF, lo), np.where(pole, INF, hi)
    # C makes pow(-inf, 0.5) infinite, and its usual rewrite as a square root makes it NaN.
    flags = flags | ((a.lo == -INF) & ~(has_integer & b.is_point)) * MAY_NAN | (pole & a.is_point) * NONFINITE
    # pow is exp(b * log(a)), which turns an absolute error in the exponent into a relative one.
    growth = finite_or_zero(np.fmax(np.abs(np.log(np.abs(lo))), np.abs(np.log(np.abs(hi)))))
    error = library_error(a.dtype) + growth * working_eps(a.dtype)
    if context.rewrites:  # into a few multiplications and a reciprocal, each rounded to the dtype
        error = error + np.minimum(np.nan_to_num(b.magnitude), 8) * float_format(a.dtype).eps
    # A reciprocal's Newton step adds a term far smaller than the result, which is flushed while the result is normal.
    wide_lo, wide_hi = widened(lo, hi, error, flushed_terms(lo, hi, a.dtype))
    return rounded(np.where(lo >= 0, np.maximum(wide_lo, 0), wide_lo), wide_hi, flags, a.dtype)


def atan2(_context: Context, y: Interval, x: Interval) -> Interval:
    lo, hi, flags = over_corners(np.arctan2, y, x)
    on_cut = y.holds(0) & (x.lo <= 0)
    lo, hi = np.where(on_cut, -math.pi, lo), np.where(on_cut, math.pi, hi)
    return rounded(*widened(lo, hi, library_error(x.dtype)), flags, x.dtype)


def hypot(_context: Context, a: Interval, b: Interval) -> Interval:
    lo, hi, flags = over_corners(np.hypot, a, b)
    return rounded(*widened(lo, hi, library_error(a.dtype)), flags, a.dtype)


def logaddexp(_context: Context, a: Interval, b: Interval) -> Interval:
    lo, hi, flags = over_corners(np.logaddexp, a, b)
    # It is max(a, b) plus a logarithm of at most ln 2, and the two may cancel.
    error = library_error(a.dtype)
    return rounded(*widened(lo, hi, error, error * math.log(2)), flags, a.dtype)


def copysign(_context: Context, a: Interval, b: Interval) -> Interval:
    positive, negative = (b.lo > 0) & ~b.may_nan, (b.hi < 0) & ~b.may_nan
    lo = np.where(positive, a.least_magnitude, -a.magnitude)
    hi = np.where(negative, -a.least_magnitude, a.magnitude)
    return interval(lo, hi, a.flags | b.taints, a.dtype)


def maximum(_context: Context, a: Interval, b: Interval) -> Interval:
    return interval(np.maximum(a.lo, b.lo), np.maximum(a.hi, b.hi), all_flags(a, b), a.dtype)


def minimum(_context: Context, a: Interval, b: Interval) -> Interval:
    return interval(np.minimum(a.lo, b.lo), np.minimum(a.hi, b.hi), all_flags(a, b), a.dtype)


RULES: dict[str, Callable[..., Interval]] = {
    "add": add,
    "subtract": lambda context, a, b: add(context, a, negative(context, b)),
    "multiply": multiply,
    "divide": divide,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "pow": power,
    "maximum": maximum,
    "minimum": minimum,
    "atan2": atan2,
    "hypot": hypot,
    "copysign": copysign,
    "logaddexp": logaddexp,
    "negative": negative,
    "abs": absolute,
    "square": square,
}
