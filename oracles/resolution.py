"""How sharply a result was checked: the relative error that its intervals would let pass."""

from collections.abc import Sequence

import numpy as np

from fuzzer.graph.types import Array, dtype_of, float_format
from oracles.envelope.arrays import some
from oracles.envelope.interval import DOUBTFUL, TIED, UNDEFINED, Interval, least_unflushed, working_eps

# An element that could be off by more than this was not checked. An output with many such elements is `inconclusive`.
BLIND = 0.1
# What stands for "any value would pass", since JSON has no infinity.
UNBOUNDED = 1e9
# An output's resolution is the one that this share of its elements reach.
_SHARE = 0.9
# Masks are this large or larger. Such elements are easy to get right, and must not vouch for the others.
_LARGE = 100
# Two elements are rounded alike if the widths of their intervals are within this many factors of two.
_OCTAVES = 2
# An interval starts at zero if its nearer end is no more than this share of its further end.
_NEXT_TO_ZERO = 0.01
_LEAST_SHOWN = 1e-7


def percentage(share: float) -> str:
    """Spells a relative error with two digits and no exponent. A tiny one is rounded up, so that it stays short."""
    if share:
        share = min(max(share, _LEAST_SHOWN), UNBOUNDED)
    return f"{np.format_float_positional(100 * share, precision=2, fractional=False, trim='-')}%"


def relative_errors(permitted: Interval, centre: Array | None = None) -> Array:
    """For each element, the largest relative error that would pass. It is NaN where no one value is right.

    `centre` is the value without rounding, where that is known. The error of a value of zero is taken as it is.
    """
    lo, hi = np.asarray(permitted.lo, np.float64), np.asarray(permitted.hi, np.float64)
    with np.errstate(all="ignore"):
        middle = lo / 2 + hi / 2 if centre is None else centre
        radius = np.maximum(hi - middle, middle - lo)
        errors = radius / np.abs(middle)
        if centre is not None and permitted.is_float:
            errors = np.where(errors > UNBOUNDED, radius, errors)
    errors = np.where(_has_one_value(permitted, radius), 0, np.fmin(errors, UNBOUNDED))
    if not some(permitted.flags):
        return errors
    is_free = (permitted.flags & (UNDEFINED if permitted.is_float else UNDEFINED | TIED)) != 0
    is_doubtful = (permitted.flags & DOUBTFUL) != 0
    errors = np.where((permitted.flags & UNDEFINED) != 0, UNBOUNDED, errors)
    return np.where(is_free & ~is_doubtful, np.nan, errors)


def _has_one_value(permitted: Interval, radius: Array) -> Array:
    """Also true where every permitted value overflows or underflows in the dtype."""
    if not permitted.is_float:
        return permitted.is_point
    with np.errstate(all="ignore"):
        lo, hi = permitted.lo.astype(permitted.dtype.numpy), permitted.hi.astype(permitted.dtype.numpy)
    # A term that may have been flushed leaves a few of the smallest normal numbers, times the factors that follow.
    flushed = max(
        2 * float_format(permitted.dtype).tiny, least_unflushed(permitted.dtype) / working_eps(permitted.dtype)
    )
    is_underflow = (radius <= 2 * float_format(permitted.dtype).tiny) | (permitted.holds(0) & (radius <= flushed))
    return np.asarray((lo == hi) | permitted.only_nan | is_underflow)


def _width_limit(dtype: str) -> float:
    if not dtype_of(dtype).is_float:
        return 0
    eps = float_format(dtype).eps
    return min(16 * eps, BLIND / 2) if dtype_of(dtype).is_half else 1000 * eps


def wide_elements(permitted: Interval) -> Array:
    """The elements that the statistical reference may judge more sharply."""
    return np.asarray(relative_errors(permitted) > _width_limit(permitted.dtype))


def wide_share(intervals: Sequence[Interval]) -> float:
    """The share of wide elements among those that are not exact."""
    errors = [relative_errors(permitted) for permitted in intervals]
    wide = sum(int((part > _width_limit(intervals[0].dtype)).sum()) for part in errors)
    return wide / max(sum(int((part > 0).sum()) for part in errors), 1)


def resolution_of(errors: Array, permitted: Interval) -> float | None:
    """The relative error to which nine in ten of a tensor's elements are checked. None if no element has a value.

    That must also hold without the zeros, infinities, large values and any other fill value, because a mask
    may fill most of a tensor with them while the few elements that matter are blind.
    """
    is_defined = ~np.isnan(errors)
    if not is_defined.any():
        return None
    errors = errors[is_defined]
    lo, hi = permitted.lo[is_defined], permitted.hi[is_defined]
    with np.errstate(all="ignore"):
        is_on_step = (errors > BLIND) & _is_on_step(lo, hi, permitted.dtype)
        if not permitted.is_float:
            return _reached_by_most(errors, is_on_step)
        errors = with_chance_zeros_excused(errors, hi - lo)
        size, form = np.abs(lo / 2 + hi / 2), float_format(permitted.dtype)
    matters = (errors > BLIND) | ((size > form.tiny) & (size < _LARGE) & ~_is_fill(lo, errors))
    return max(_reached_by_most(errors, is_on_step), _reached_by_most(errors[matters], is_on_step[matters]), form.eps)


def _is_fill(lo: Array, errors: Array) -> Array:
    """Whether an element is exact, and has the value that most elements of its tensor have."""
    if not (errors > BLIND).any():
        return np.zeros(lo.shape, bool)
    is_middle = lo == _quantile(lo, 0.5)
    return np.asarray(is_middle & (errors == 0) & (2 * is_middle.sum() > lo.size))


def _is_on_step(lo: Array, hi: Array, dtype: str) -> Array:
    """Whether an element has two right values: neighbouring whole numbers, or zero and the slope beside a kink."""
    if not dtype_of(dtype).is_float:
        return np.asarray((hi - lo == 1) & (dtype != "bool"))
    nearer, further = np.minimum(np.abs(lo), np.abs(hi)), np.maximum(np.abs(lo), np.abs(hi))
    return np.asarray(
        ((hi - lo == 1) & (lo == np.rint(lo))) | ((nearer <= further * _NEXT_TO_ZERO) & (further < np.inf))
    )


def _reached_by_most(errors: Array, is_on_step: Array) -> float:
    """An element on a step was checked as well as it can be. Such elements are blind only if they are the majority."""
    if not errors.size:
        return 0
    median = _quantile(errors, 0.5)
    return max(median, _quantile(np.where(is_on_step, 0, errors), _SHARE))


def _quantile(values: Array, share: float) -> float:
    rank = int(np.ceil(share * values.size)) - 1
    return float(np.partition(values, rank)[rank])


def with_chance_zeros_excused(errors: Array, widths: Array) -> Array:
    """Gives each blind element the median error of the elements that are rounded alike.

    Among many sums, a few come out near zero by chance. Their intervals are no wider than those of the others, so a
    fault of the usual size shows in them just as well.
    """
    is_blind = (errors > BLIND) & np.isfinite(widths) & (widths > 0)
    if not is_blind.any():
        return errors
    octaves, excused = np.floor(np.log2(widths)), errors.copy()
    for octave in np.unique(octaves[is_blind]):
        typical = np.median(errors[np.abs(octaves - octave) <= _OCTAVES])
        excused = np.where(is_blind & (octaves == octave), np.minimum(errors, typical), excused)
    return excused


def why_blind(resolution: float) -> str:
    if resolution >= UNBOUNDED:
        return "rounding alone could move it by any amount"
    return f"rounding alone could move it by {resolution:,.0%}"
