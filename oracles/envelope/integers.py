"""Envelope rules for integer and boolean arithmetic, which is exact wherever it is defined."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fuzzer.graph.types import Array, dtype_of, int_range
from oracles.envelope import floats
from oracles.envelope.interval import (
    SIGNED_OVERFLOW,
    Context,
    Interval,
    all_flags,
    interval,
    unknown_where,
    whole_numbers,
)

Rule = Callable[..., Interval]
# Values that are estimated in float64 count as overflowing a little early, to cover the estimate's error.
SURELY_FITS = 2.0**63 * (1 - 1e-9)


def roomy(values: Array) -> Array:
    """As Python integers, if a product or a long sum of them could overflow int64."""
    is_large = values.size and (values.max() >= 2**31 or values.min() <= -(2**31))
    return values.astype(object) if is_large else values


def _over_corners(function: Callable[[Any, Any], Any], a: Interval, b_lo: Array, b_hi: Array) -> tuple[Array, Array]:
    of_a, of_b = ([lo] if lo is hi else [lo, hi] for lo, hi in ((a.lo, a.hi), (b_lo, b_hi)))
    # A spare axis keeps NumPy from turning a rank-0 object array into a Python integer, which has no dtype.
    of_a, of_b = ([roomy(np.asarray(end))[..., None] for end in ends] for ends in (of_a, of_b))
    values = [function(x, y) for x in of_a for y in of_b]
    return reduce(np.minimum, values)[..., 0], reduce(np.maximum, values)[..., 0]


def _monotone(function: Callable[[Any, Any], Any]) -> Rule:
    def rule(context: Context, a: Interval, b: Interval) -> Interval:
        return whole_numbers(context, *_over_corners(function, a, b.lo, b.hi), all_flags(a, b), a.dtype)

    return rule


subtract = _monotone(operator.sub)
multiply = _monotone(operator.mul)


def _negative(context: Context, x: Interval) -> Interval:
    return subtract(context, interval(0, 0, 0, x.dtype), x)


def _absolute(context: Context, x: Interval) -> Interval:
    if not x.dtype.is_signed:
        return x
    either = floats.maximum(context, x, _negative(context, x))
    return interval(np.maximum(either.lo, 0), either.hi, either.flags, x.dtype)


def _divisor(context: Context, a: Interval, b: Interval) -> tuple[Array, Array, Array]:
    """The divisor's ends, with 1 where the division is undefined, and the result's flags. Hardware traps on both."""
    zero, overflow = b.holds(0), (a.lo == int_range(a.dtype)[0]) & b.holds(-1)
    flags = context.undefined_where(zero, "integer division by zero", may_raise=True)
    flags = flags | context.undefined_where(overflow, SIGNED_OVERFLOW, may_raise=True)
    return np.where(zero | overflow, 1, b.lo), np.where(zero | overflow, 1, b.hi), flags | all_flags(a, b)


def _floor_divide(context: Context, a: Interval, b: Interval) -> Interval:
    lo, hi, flags = _divisor(context, a, b)
    return interval(*_over_corners(operator.floordiv, a, lo, hi), flags, a.dtype)


def _remainder(context: Context, a: Interval, b: Interval) -> Interval:
    lo, hi, flags = _divisor(context, a, b)
    known, value = a.is_point & b.is_point, a.lo % lo
    return interval(
        np.where(known, value, np.minimum(lo, 0)), np.where(known, value, np.maximum(hi, 0)), flags, a.dtype
    )


def from_wrapped(context: Context, value: Array, size: Array, known: Array, flags: Array, dtype: str) -> Interval:
    """A result worked out modulo 2**64, whose true magnitude is at most `size`."""
    if dtype_of(dtype).is_signed:
        flags = flags | context.undefined_where(~(size <= SURELY_FITS), SIGNED_OVERFLOW)
        known = known & (size <= SURELY_FITS)
    return unknown_where(~known, whole_numbers(context, value, value, flags, dtype))


def _power(context: Context, a: Interval, b: Interval) -> Interval:
    flags = all_flags(a, b) | context.undefined_where(b.lo < 0, "a negative integer exponent", may_raise=True)
    value = np.power(a.lo, np.maximum(b.lo, 0))
    return from_wrapped(context, value, a.magnitude ** np.maximum(b.hi, 0), a.is_point & b.is_point, flags, a.dtype)


def _shift(function: Callable[[Any, Any], Any]) -> Rule:
    def rule(context: Context, a: Interval, b: Interval) -> Interval:
        oversized = (b.lo < 0) | (b.hi >= 8 * a.dtype.numpy.itemsize)
        flags = all_flags(a, b) | context.undefined_where(oversized, "an oversized shift")
        factors = [1 << np.where(oversized, 0, end).astype(object)[..., None] for end in (b.lo, b.hi)]
        lo, hi = _over_corners(function, a, factors[0][..., 0], factors[1][..., 0])
        return whole_numbers(context, lo, hi, flags, a.dtype)

    return rule


def _bitwise(function: Callable[[Any, Any], Any]) -> Rule:
    def rule(_context: Context, a: Interval, b: Interval) -> Interval:
        result = interval(*_over_corners(function, a, b.lo, b.hi), all_flags(a, b), a.dtype)
        # The corners of two booleans are all their values.
        return result if a.dtype == "bool" else unknown_where(~(a.is_point & b.is_point), result)

    return rule


def _invert(_context: Context, x: Interval) -> Interval:
    all_ones = sum(int_range(x.dtype))
    return interval(all_ones - x.hi, all_ones - x.lo, x.flags, x.dtype)


RULES: dict[str, Rule] = {
    "add": _monotone(operator.add),
    "subtract": subtract,
    "multiply": multiply,
    "square": lambda context, x: multiply(context, x, x),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "pow": _power,
    "maximum": floats.maximum,
    "minimum": floats.minimum,
    "negative": _negative,
    "abs": _absolute,
    "bitwise_left_shift": _shift(operator.mul),
    "bitwise_right_shift": _shift(operator.floordiv),
    "bitwise_invert": _invert,
    "logical_not": _invert,
    **{
        f"{kind}_{name}": _bitwise(function)
        for kind in ("bitwise", "logical")
        for name, function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor))
    },
}
