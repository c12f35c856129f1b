"""From shadow runs to a band for each element: how far from the plain run rounding alone could take it."""

from collections.abc import Iterable

import numpy as np

from fuzzer.graph.types import FLOATS, Array, float_format
from oracles.envelope.interval import DOUBTFUL, MAY_NAN, UNDEFINED, Interval, interval
from oracles.statistical import MARGIN

UNDECIDED = UNDEFINED | DOUBTFUL
# Once rounding moves an element by more than its own size, errors no longer add up: they may multiply, as in a product
# or an exponential. A few runs then show only the order of magnitude, and the margin applies twice over.
MARGIN_WITHOUT_DIGITS = MARGIN * MARGIN
# These integers are never indices. They are pixels or quantized values, so a near miss is a rounding error.
_LEVELS = ("uint8", "int8")
# If more than this share of the runs give NaN, the others are too few to make a band.
_MOST_NANS = 2 / 3


def band_around(
    plain: Array, shadows: Iterable[Array], margin_without_digits: float = MARGIN_WITHOUT_DIGITS
) -> Interval:
    """The band of each element, from its own values alone. With no shadows, that is the element's last place.

    An element is undecided if it is an index or a truth value that varies among the runs, or if its finiteness does.
    So is every element of a tensor whose shape varies. At the edge of a domain, as in acosh(1), only some of the runs
    give NaN. The others still show how far rounding can move a result that is finite.
    """
    dtype, centre = plain.dtype.name, plain.astype(np.float64)
    is_finite = np.isfinite(centre)
    varies, deviation = np.zeros(plain.shape, bool), np.zeros(plain.shape)
    least = most = plain
    nans, runs = np.zeros(plain.shape, np.int32), 0
    for shadow in shadows:
        runs += 1
        if shadow.shape != plain.shape:
            varies |= True
        elif dtype not in (*FLOATS, *_LEVELS):
            varies |= shadow != plain
            least, most = np.minimum(least, shadow), np.maximum(most, shadow)
        else:
            sample = shadow.astype(np.float64)
            is_same = (sample == centre) | (np.isnan(sample) & np.isnan(centre))
            varies |= np.where(is_finite, np.isinf(sample), ~is_same)
            nans += is_finite & np.isnan(sample)
            deviation = np.fmax(deviation, np.where(np.isfinite(sample), np.abs(sample - centre), 0))
    if dtype in _LEVELS:
        return interval(centre - MARGIN * deviation, centre + MARGIN * deviation, varies * UNDECIDED, dtype)
    if dtype not in FLOATS:
        return interval(least, most, varies * UNDECIDED, dtype)
    form = float_format(dtype)
    margin = np.where(deviation > np.abs(centre), margin_without_digits, MARGIN)
    # A result may always be rounded the other way, or be flushed if it is below the smallest normal number.
    reach = np.where(is_finite, margin * deviation + np.abs(centre) * form.eps + form.tiny, 0)
    lo, hi = centre - reach, centre + reach
    lo, hi = np.where(is_finite & (lo < -form.max), -np.inf, lo), np.where(is_finite & (hi > form.max), np.inf, hi)
    varies |= nans > _MOST_NANS * runs
    return interval(lo, hi, varies * UNDECIDED | (np.isnan(centre) | (nans > 0)) * MAY_NAN, dtype)
