"""From shadow runs to a band for each element: how far from the plain run rounding alone could take it."""

from collections.abc import Sequence

import numpy as np

from fuzzer.graph.types import FLOATS, Array, float_format
from oracles.envelope.interval import DOUBTFUL, MAY_NAN, UNDEFINED, Interval, interval, working_eps
from oracles.statistical import MARGIN

_LEFT_OUT = UNDEFINED | DOUBTFUL
# Once rounding moves an element by more than its own size, errors no longer add up: they may multiply, as in a product
# or an exponential. A few runs then show only the order of magnitude, and the margin applies twice over.
_MARGIN_WITHOUT_DIGITS = MARGIN * MARGIN


def least_reach(plain: Array) -> Array:
    """What is allowed whatever the shadows show.

    A decomposition may take a difference where the eager kernel does not, and is then accurate only relative to the
    tensor's larger elements. And it may flush what is below the smallest normal number.
    """
    size, dtype = np.abs(np.nan_to_num(plain.astype(np.float64), posinf=0, neginf=0)), plain.dtype.name
    form = float_format(dtype)
    return np.asarray(size * form.eps + 2 * working_eps(dtype) * size.max(initial=0) + form.tiny)


def is_close(actual: Array, plain: Array) -> bool:
    """Whether it is inside any band that shadows could give, so that none need to run."""
    is_equal = (actual == plain) | ((actual != actual) & (plain != plain))
    if plain.dtype.name in FLOATS and not is_equal.all():
        is_equal |= np.abs(actual.astype(np.float64) - plain.astype(np.float64)) <= least_reach(plain)
    return bool(is_equal.all())


def band_around(plain: Array, shadows: Sequence[Array]) -> Interval:
    """An element is left out if its integer value, or whether it is finite, varies among the runs."""
    dtype = plain.dtype.name
    shadows = [shadow for shadow in shadows if shadow.shape == plain.shape]
    if not shadows:
        return left_out(plain, _LEFT_OUT)
    if dtype not in FLOATS:
        return interval(plain, plain, np.any([shadow != plain for shadow in shadows], axis=0) * _LEFT_OUT, dtype)
    centre, samples = plain.astype(np.float64), np.array(shadows, np.float64)
    is_finite = np.isfinite(centre)
    is_alike = np.where(is_finite, np.isfinite(samples), (samples == centre) | (np.isnan(samples) & np.isnan(centre)))
    deviation = np.nan_to_num(np.abs(samples - centre), nan=0, posinf=0).max(axis=0)
    margin = np.where(deviation > np.abs(centre), _MARGIN_WITHOUT_DIGITS, MARGIN)
    reach = np.where(is_finite, margin * deviation + least_reach(plain), 0)
    lo, hi, largest = centre - reach, centre + reach, float_format(dtype).max
    lo, hi = np.where(is_finite & (lo < -largest), -np.inf, lo), np.where(is_finite & (hi > largest), np.inf, hi)
    return interval(lo, hi, ~is_alike.all(axis=0) * _LEFT_OUT | np.isnan(centre) * MAY_NAN, dtype)


def left_out(plain: Array, flags: np.uint8 = UNDEFINED) -> Interval:
    return interval(plain, plain, flags, plain.dtype.name)
