"""What is known of some composite ops as a whole, and lost when intervals go through their parts one by one.

A softmax of finite logits lies in [0, 1] however wide their intervals are, though exp(x - max(x)) alone could overflow.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.ops.networks import attention_scale
from fuzzer.graph.ops.record import Library
from fuzzer.graph.types import Array, float_format
from oracles.envelope.floats import library_error
from oracles.envelope.interval import INF, MAY_NAN, Context, Interval, widened
from oracles.envelope.library import library


def _within(result: Interval, where: Any, lo: Any, hi: Any) -> Interval:
    """Where the mask is true, the result is no NaN and lies between these ends."""
    return replace(
        result,
        lo=np.where(where, np.fmin(np.fmax(result.lo, lo), hi), result.lo),
        hi=np.where(where, np.fmax(np.fmin(result.hi, hi), lo), result.hi),
        flags=np.where(where, result.flags & ~MAY_NAN, result.flags),
        if_inexact=None,
    )


def _sum_slack(context: Context, count: int, dtype: str) -> float:
    """The relative error of a sum of like-signed terms, and of the few steps around it."""
    return count * float_format(context.accumulator("sum", dtype)).eps + 4 * library_error(dtype)


def _has_finite_logits(x: Interval, axis: int) -> Array:
    """Some of a row's may also be masked with -inf."""
    is_masked = (x.hi == -INF) & ~x.may_nan
    return np.asarray((x.is_finite | is_masked).all(axis, keepdims=True) & x.is_finite.any(axis, keepdims=True))


def _softmax(_context: Context, result: Interval, x: Interval, axis: int) -> Interval:
    return _within(result, _has_finite_logits(x, axis), 0, 1 + 2 * library_error(x.dtype))


def _log_softmax(_context: Context, result: Interval, x: Interval, axis: int) -> Interval:
    """Some kernels take x - (max + log(sum)), which rounds at the size of the logits. So no upper end is claimed."""
    return _within(result, _has_finite_logits(x, axis), -INF, INF)


def _normalised(
    context: Context, result: Interval, x: Interval, vectors: list[Any], axes: tuple[int, ...], eps: float
) -> Interval:
    """None of n values is more than sqrt(n) standard deviations from their mean."""
    count = math.prod(x.shape[axis] for axis in axes)
    slack, largest = _sum_slack(context, count, x.dtype), x.magnitude.max(axes, keepdims=True)
    scale, bias = (default if one is None else one for one, default in zip(vectors, (1, 0), strict=True))
    # The mean is rounded at the size of x, and that error is divided by a deviation of as little as sqrt(eps).
    unshifted = 2 * largest / math.sqrt(eps)
    reach = ((math.sqrt(count) + unshifted * slack) * scale + bias) * (1 + slack)
    steps = np.maximum(count * np.square(2 * largest), unshifted * np.maximum(scale, 1) + reach)
    cannot_overflow = steps * (1 + slack) < float_format(x.dtype).max
    # In float16 a small eps is lost, and equal values then give 0 / 0.
    keeps_eps = eps >= float_format(x.dtype).tiny * float_format(x.dtype).eps
    return _within(result, x.is_finite.all(axes, keepdims=True) & cannot_overflow & keeps_eps, -reach, reach)


def _finite_magnitude(x: Interval) -> Array:
    return np.where(x.is_finite, x.magnitude, INF)


def _layer_norm(context: Context, result: Interval, x: Interval, *vectors: Interval | None, eps: float) -> Interval:
    sizes = [None if vector is None else _finite_magnitude(vector) for vector in (*vectors, None, None)[:2]]
    return _normalised(context, result, x, sizes, (-1,), eps)


def _batch_norm_train(context: Context, result: Interval, x: Interval, *vectors: Interval, eps: float) -> Interval:
    rank = len(x.shape)
    sizes = [_finite_magnitude(vector).reshape(-1, *[1] * (rank - 2)) for vector in vectors]
    return _normalised(context, result, x, sizes, (0, *range(2, rank)), eps)


def _attention(
    context: Context, result: Interval, q: Interval, k: Interval, v: Interval, scale: float | None, causal: bool
) -> Interval:
    """Each result is a weighted mean of a column of v, causal or not."""
    width, count = q.shape[-1], k.shape[-2]
    of_q, of_k, of_v = (_finite_magnitude(x).max((-2, -1), keepdims=True) for x in (q, k, v))
    # The scale may be applied to either operand, or to their product.
    scores = 2 * width * np.maximum(of_q, 1) * np.maximum(of_k, 1) * max(attention_scale(width, scale), 1)
    slack = 2 * _sum_slack(context, count, v.dtype) + count * float_format(context.accumulator("matmul", v.dtype)).eps
    cannot_overflow = np.maximum(scores, count * of_v) * (1 + slack) < float_format(v.dtype).max
    error = slack * of_v + count * float_format(v.dtype).tiny
    lo, hi = widened(v.lo.min(-2, keepdims=True), v.hi.max(-2, keepdims=True), absolute=error)
    return _within(result, cannot_overflow, lo, hi)


def _elu(context: Context, result: Interval, x: Interval) -> Interval:
    """Just below zero, exp(x) - 1 loses every digit, and expm1 none."""
    if context.allowed("elu", x.dtype):
        return result
    exact = library(context, "expm1", Library(), np.expm1, x)
    return _within(result, x.is_finite & (x.hi <= 0), exact.lo, exact.hi)


RANGES: dict[str, Callable[..., Interval]] = {
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "layer_norm": _layer_norm,
    "batch_norm_train": _batch_norm_train,
    "attention": _attention,
    "elu": _elu,
}


def in_range(context: Context, op: str, result: Interval, operands: list[Any], attrs: Any) -> Interval:
    return RANGES[op](context, result, *operands, **attrs) if op in RANGES and result.flags.size else result
