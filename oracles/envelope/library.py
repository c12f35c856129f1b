"""The envelope rule for maths-library functions, driven by each op's Library record."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from fuzzer.graph.ops.record import Library
from fuzzer.graph.types import Array, float_format
from fuzzer.targets.allowances import Allowance
from oracles.envelope.arrays import clipped, every
from oracles.envelope.floats import flushed_terms, library_error
from oracles.envelope.interval import INF, MAY_NAN, Context, Interval, rounded, widened, working_eps

Function = Callable[[Array], Array]
# Beyond this, the reference cannot place an interval within a period precisely enough.
_FAR = 1e6
_OVERFLOWS_AT = 711  # for any function that grows like exp, in any dtype


def library(context: Context, name: str, record: Library, function: Function, x: Interval) -> Interval:
    start, end = x.lo, x.hi
    if context.rewrites and record.underflows:
        # exp(a) * exp(b) becomes exp(a + b), which rounds the exponent.
        start, end = widened(start, end, float_format(x.dtype).eps)
    least, most = record.domain
    outside, leaves = (end < least) | (start > most), (start < least) | (end > most)
    start, end = (np.where(outside, np.nan, clipped(point, least, most)) for point in (start, end))
    if every(start == end):
        values = [function(start)] * 3
    else:
        values = [function(start), function(end), function(clipped(0, start, end))]
    lo, hi = reduce(np.fmin, values), reduce(np.fmax, values)
    if record.peaks_at is not None:
        lo, hi = _with_peaks(lo, hi, start, end, record.peaks_at)
    if record.poles_at is not None:
        pole = (values[1] < values[0]) | (end - start > 3)
        lo, hi = np.where(pole, -INF, lo), np.where(pole, INF, hi)
    flags = x.flags | (leaves | np.isnan(values[0]) | np.isnan(values[1])) * MAY_NAN
    for allowance in context.allowed(name, x.dtype):
        lo, hi = _with_allowance(allowance, lo, hi, x)
    lo, hi = _with_error(record, lo, hi, x.dtype)
    if record.keeps_sign:
        lo, hi = np.where(start >= 0, np.maximum(lo, 0), lo), np.where(end <= 0, np.minimum(hi, 0), hi)
    return rounded(lo, hi, flags, x.dtype)


def _with_allowance(allowance: Allowance, lo: Array, hi: Array, x: Interval) -> tuple[Array, Array]:
    applies = np.logical_or.reduce([(x.hi >= least) & (x.lo <= most) for least, most in allowance.ranges])
    working, own = working_eps(x.dtype), float_format(x.dtype).eps
    growth = allowance.growth * np.nan_to_num(np.minimum(x.magnitude, _OVERFLOWS_AT))
    relative = (allowance.relative + growth) * working + allowance.own_relative * own
    absolute = allowance.absolute * working + allowance.own_absolute * own
    return widened(lo, hi, np.where(applies, relative, 0), np.where(applies, absolute, 0))


def _with_peaks(lo: Array, hi: Array, start: Array, end: Array, peaks_at: float) -> tuple[Array, Array]:
    def passes(phase: float) -> Array:
        turns = [np.floor((point - phase) / math.tau) for point in (start, end)]
        return (start < end) & ((turns[0] != turns[1]) | (np.abs(start) > _FAR))

    return np.where(passes(peaks_at + math.pi), -1, lo), np.where(passes(peaks_at), 1, hi)


def _with_error(record: Library, lo: Array, hi: Array, dtype: str) -> tuple[Array, Array]:
    form = float_format(dtype)
    absolute = flushed_terms(lo, hi, dtype) + (form.tiny if record.underflows else 0)
    if dtype == "float16":  # among its subnormals, which hardware keeps, an eps is one step of a fixed size
        absolute = absolute + np.where((lo != 0) | (hi != 0), form.tiny * form.eps, 0)
    lo, hi = widened(lo, hi, library_error(dtype, record.relative, record.half_relative), absolute)
    return clipped(lo, *record.image), clipped(hi, *record.image)
