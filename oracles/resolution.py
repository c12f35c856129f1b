"""How sharply a result was checked: the relative error that its intervals would let pass."""

from collections.abc import Sequence

import numpy as np

from fuzzer.graph.types import FLOATS, HALVES, Array, cast, float_format
from oracles.envelope.interval import DOUBTFUL, TIED, UNDEFINED, Interval

# If most elements of an output could be off by more than this, the verdict is `inconclusive`.
BLIND = 0.1
# What stands for "any value would pass", since JSON has no infinity.
UNBOUNDED = 1e9


def relative_errors(permitted: Interval, centre: Array | None = None) -> Array:
    """For each element, the largest that would pass; NaN where no one value is right.

    `centre` is the value without rounding, where that is known. The error of a value of zero is taken as it is.
    """
    lo, hi = permitted.lo.astype(np.float64), permitted.hi.astype(np.float64)
    with np.errstate(all="ignore"):
        middle = lo / 2 + hi / 2 if centre is None else centre
        radius = np.maximum(hi - middle, middle - lo)
        errors = radius / np.abs(middle)
        if centre is not None and permitted.is_float:
            errors = np.where(errors > UNBOUNDED, radius, errors)
    errors = np.nan_to_num(errors, nan=UNBOUNDED, posinf=UNBOUNDED)
    is_free = (permitted.flags & (UNDEFINED if permitted.is_float else UNDEFINED | TIED)) != 0
    errors = np.where(_has_one_value(permitted, radius), 0, np.minimum(errors, UNBOUNDED))
    is_doubtful = (permitted.flags & DOUBTFUL) != 0
    errors = np.where((permitted.flags & UNDEFINED) != 0, UNBOUNDED, errors)
    return np.where(is_free & ~is_doubtful, np.nan, errors)


def _has_one_value(permitted: Interval, radius: Array) -> Array:
    """Also where every permitted value overflows or underflows in the dtype."""
    if not permitted.is_float:
        return permitted.is_point
    lo, hi = cast(permitted.lo, permitted.dtype), cast(permitted.hi, permitted.dtype)
    return np.asarray((lo == hi) | permitted.only_nan | (radius <= 2 * float_format(permitted.dtype).tiny))


def _width_limit(dtype: str) -> float:
    if dtype not in FLOATS:
        return 0
    eps = float_format(dtype).eps
    return min(16 * eps, BLIND / 2) if dtype in HALVES else 1000 * eps


def wide_elements(permitted: Interval) -> Array:
    """Those that the statistical reference may judge more sharply."""
    return np.asarray(relative_errors(permitted) > _width_limit(permitted.dtype))


def wide_share(intervals: Sequence[Interval]) -> float:
    """Of the elements that are not exact."""
    errors = [relative_errors(permitted) for permitted in intervals]
    wide = sum(int((part > _width_limit(intervals[0].dtype)).sum()) for part in errors)
    return wide / max(sum(int((part > 0).sum()) for part in errors), 1)


def resolution_of(errors: Sequence[Array], dtype_floor: float) -> float | None:
    """What half of an output's elements, over all calls, are checked to. None if it has none with a defined value."""
    pooled = np.concatenate([np.ravel(part) for part in errors])
    pooled = pooled[~np.isnan(pooled)]
    return max(float(np.quantile(pooled, 0.5, method="lower")), dtype_floor) if pooled.size else None
