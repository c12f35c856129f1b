"""Envelope rules for ops that compare, choose or convert. A step that an interval straddles allows both sides."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.ops import OPS
from fuzzer.graph.types import Array, dtype_of, int_range
from oracles.envelope import floats
from oracles.envelope.interval import (
    CAST_OUT_OF_RANGE,
    DOUBTFUL,
    INF,
    NONFINITE,
    UNDEFINED,
    Context,
    Interval,
    interval,
    rounded,
    unknown_where,
    widened,
    wrapped,
)


def _truth(can_be_true: Array, can_be_false: Array, *operands: Interval) -> Interval:
    flags = operands[0].taints | operands[-1].taints
    return interval(~can_be_false, can_be_true, flags, "bool")


def _negated(x: Interval) -> Interval:
    return interval(1 - x.hi, 1 - x.lo, x.flags, "bool")


def less(_context: Context, a: Interval, b: Interval) -> Interval:
    return _truth(a.lo < b.hi, ~(a.hi < b.lo) | a.may_nan | b.may_nan, a, b)


def less_equal(_context: Context, a: Interval, b: Interval) -> Interval:
    return _truth(a.lo <= b.hi, ~(a.hi <= b.lo) | a.may_nan | b.may_nan, a, b)


def equal(_context: Context, a: Interval, b: Interval) -> Interval:
    always = a.is_point & b.is_point & (a.lo == b.lo) & ~a.may_nan & ~b.may_nan
    return _truth((a.lo <= b.hi) & (b.lo <= a.hi), ~always, a, b)


def where(_context: Context, condition: Interval, a: Interval, b: Interval) -> Interval:
    def pick(of_a: Array, of_b: Array, both: Callable[[Array, Array], Array]) -> Array:
        return np.where(condition.is_point, np.where(condition.lo, of_a, of_b), both(of_a, of_b))

    flags = pick(a.flags, b.flags, np.bitwise_or) | condition.taints
    return interval(pick(a.lo, b.lo, np.fmin), pick(a.hi, b.hi, np.fmax), flags, a.dtype)


def clip(context: Context, x: Interval, low: Interval | None, high: Interval | None) -> Interval:
    x = x if low is None else floats.maximum(context, x, low)
    x = x if high is None else floats.minimum(context, x, high)
    if low is None or high is None:
        return x
    # Bounds that rounding alone has crossed are both near the result, whichever is applied last.
    crossed = context.undefined_where(low.lo > high.hi, "clip's min is above its max")
    return interval(x.lo, np.maximum(x.hi, low.hi), x.flags | crossed, x.dtype)


def astype(context: Context, x: Interval, dtype: str) -> Interval:
    if dtype == x.dtype:
        return x
    if dtype == "bool":
        return _truth((x.lo != 0) | (x.hi != 0) | x.may_nan, x.holds(0), x)
    if dtype_of(dtype).is_float:
        lo, hi = x.lo.astype(np.float64), x.hi.astype(np.float64)
        if x.dtype == "int64" and dtype != "float64":  # the reference has rounded once already
            lo, hi = widened(lo, hi, (x.magnitude > 2**53) * 2.0**-52)
        return rounded(lo, hi, x.flags, dtype)
    if x.is_float:
        return _truncated(context, x, dtype)
    return interval(x.lo, x.hi, x.flags, dtype) if dtype == "int64" else wrapped(x.lo, x.hi, x.flags, dtype)


def _truncated(context: Context, x: Interval, dtype: str) -> Interval:
    least, most = int_range(dtype)
    lo, hi = np.trunc(x.lo), np.trunc(x.hi)
    fits = (lo >= least) & (hi < float(most + 1)) & ~x.may_nan
    flags = x.taints | context.undefined_where(~fits, CAST_OUT_OF_RANGE)
    may_fit = (hi >= least) & (lo < float(most + 1)) & ((x.flags & (NONFINITE | UNDEFINED)) == 0)
    flags = flags | (may_fit & ~fits) * DOUBTFUL
    return unknown_where(~fits, interval(np.where(fits, lo, 0), np.where(fits, hi, 0), flags, dtype))


def _gather(name: str) -> Callable[..., Interval]:
    def rule(context: Context, x: Interval, indices: Interval, axis: int | None) -> Interval:
        gather: Any = OPS[name].numpy
        size = x.shape[axis or 0]
        outside = (indices.lo < -size) | (indices.hi >= size)
        flags = indices.taints | context.undefined_where(outside, "an index out of range", may_raise=True)
        result = x.moved(lambda values: gather(values, indices.lo, axis))

        def per_result(per_index: Array) -> Array:
            if name == "take_along_axis":
                return np.asarray(per_index)
            return np.reshape(per_index, indices.shape + (1,) * (len(x.shape) - 1 - (axis or 0) % len(x.shape)))

        result = replace(result, flags=np.asarray(result.flags | per_result(flags)))
        return unknown_where(per_result(~indices.is_point), result)

    return rule


RULES: dict[str, Callable[..., Interval]] = {
    "less": less,
    "less_equal": less_equal,
    "greater": lambda context, a, b: less(context, b, a),
    "greater_equal": lambda context, a, b: less_equal(context, b, a),
    "equal": equal,
    "not_equal": lambda context, a, b: _negated(equal(context, a, b)),
    "isnan": lambda _, x: _truth(x.may_nan, ~x.only_nan, x),
    "isinf": lambda _, x: _truth(x.magnitude == INF, ~x.is_nonfinite | x.may_nan, x),
    "isfinite": lambda _, x: _truth(~x.is_nonfinite, (x.magnitude == INF) | x.may_nan, x),
    "where": where,
    "clip": clip,
    "astype": astype,
    "take": _gather("take"),
    "take_along_axis": _gather("take_along_axis"),
}
