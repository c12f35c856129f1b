"""The envelope rule for matrix products."""

from dataclasses import replace

import numpy as np

from fuzzer.graph.types import MAX_ELEMENTS, Array, float_format
from oracles.envelope import floats
from oracles.envelope.floats import are_whole
from oracles.envelope.integers import from_wrapped
from oracles.envelope.interval import Context, Interval, exact_where, rounded, unknown_where
from oracles.envelope.reductions import reducing, sum_error, total


def matmul(context: Context, a: Interval, b: Interval) -> Interval:
    spare_axes = tuple(axis for axis, x in ((-2, a), (-1, b)) if len(x.shape) == 1)
    a = a.moved(lambda values: values[None]) if len(a.shape) == 1 else a
    b = b.moved(lambda values: values[:, None]) if len(b.shape) == 1 else b
    flags = _per_result(np.bitwise_or, a.flags, b.flags)
    if not a.is_float:
        known = _per_result(np.logical_and, a.is_point, b.is_point)
        result = from_wrapped(context, a.lo @ b.lo, a.magnitude @ b.magnitude, known, flags, a.dtype)
    elif _is_bounded(a) and _is_bounded(b):
        result = _by_midpoints(context, a, b, flags)
    elif flags.size * a.shape[-1] <= MAX_ELEMENTS:
        result = _term_by_term(context, a, b)
    else:
        result = _by_midpoints(context, a, b, flags)
    return result.moved(lambda values: values.squeeze(spare_axes))


def _is_bounded(x: Interval) -> bool:
    return bool(np.isfinite(x.magnitude).all())


def _per_result(ufunc: np.ufunc, of_a: Array, of_b: Array) -> Array:
    """Combines a row's and a column's elements."""
    return ufunc(ufunc.reduce(of_a, -1, keepdims=True), ufunc.reduce(of_b, -2, keepdims=True))


def _unscaled(x: Interval) -> Array:
    """What a product's size would be without its factors below one, which a compiler may apply after the sum.

    With L for the large factors' product and S for the small ones', 2 ** log2_range is L / S, and the size is L * S.
    """
    if x.log2_range is None:
        return x.magnitude
    # A factor of zero hides the size of the others, which is at most 2 ** log2_range.
    size = np.where(x.magnitude == 0, np.exp2(x.log2_range), np.exp2(x.log2_range / 2) * np.sqrt(x.magnitude))
    return np.fmax(size, x.magnitude)


def _by_midpoints(context: Context, a: Interval, b: Interval, flags: Array) -> Interval:
    """Results from an unbounded row or column are left free."""
    (a_mid, a_radius), (b_mid, b_radius) = ((x.lo / 2 + x.hi / 2, x.hi / 2 - x.lo / 2) for x in (a, b))
    b_magnitude = b.magnitude
    mid, mass = a_mid @ b_mid, a.magnitude @ b_magnitude
    accumulator, count, eps = context.accumulator("matmul", a.dtype), a.shape[-1], float_format(a.dtype).eps
    form = float_format(accumulator)
    radius = a_radius @ b_magnitude + np.abs(a_mid) @ b_radius
    radius = radius + sum_error(count + 1, mass, np.asarray(False), accumulator) + (mass > 0) * count * form.tiny
    if context.rewrites:  # into products that are rounded to the dtype, and then summed
        radius = radius + eps * mass
    overflows = ~(mass + radius <= form.max)
    if a.log2_range is not None or b.log2_range is not None:
        # An operand's scale may be applied to the finished sum instead.
        overflows = overflows | ~(_unscaled(a) @ _unscaled(b) * (1 + count * eps) <= float_format(a.dtype).max)
    if_inexact = unknown_where(overflows, rounded(mid - radius, mid + radius, flags, a.dtype))
    if not context.exact_wholes:
        return if_inexact
    is_whole = _per_result(np.logical_and, are_whole(a), are_whole(b)) & (mass <= 2 / eps)
    result = exact_where(is_whole, mid, if_inexact)
    return result if context.rewrites else replace(result, if_inexact=None)


def _term_by_term(context: Context, a: Interval, b: Interval) -> Interval:
    """Slower, and follows each NaN and infinity."""
    rows, columns = a.moved(lambda values: values[..., None]), b.moved(lambda values: values[..., None, :, :])
    terms = floats.multiply(
        context, replace(rows, log2_range=None, if_inexact=None), replace(columns, log2_range=None, if_inexact=None)
    )
    terms = terms.as_dtype(context.accumulator("matmul", a.dtype))
    return total(replace(context, accumulates_in_half=True), terms, reducing(-2), a.dtype)
