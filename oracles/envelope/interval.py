"""What the reference carries through a graph: for each element, all that a correct implementation may give."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.types import (
    Array,
    DType,
    Scalar,
    Shape,
    dtype_of,
    float_format,
    int_range,
)
from fuzzer.targets.allowances import Allowance
from oracles.envelope.arrays import broadcast, clipped, every, some

# Bits of Interval.flags. All but the first are taints: they pass to every element that is computed from this one.
MAY_NAN = np.uint8(1)
UNDEFINED = np.uint8(2)  # any value is right
NONFINITE = np.uint8(4)  # a NaN or an infinity went into it
TIED = np.uint8(8)  # it follows from a free choice, so two modes may differ by any amount
DOUBTFUL = np.uint8(16)  # it is undefined or tied only because an interval is wide, and may well have one right value
TAINTS = UNDEFINED | NONFINITE | TIED | DOUBTFUL

# The reasons for which a framework may also say that a number does not fit.
CAST_OUT_OF_RANGE, SIGNED_OVERFLOW = "a cast from float that is out of range", "signed overflow"

INF = math.inf
LARGEST = float(np.finfo(np.float64).max)


@dataclass
class Context:
    """What an envelope allows, and what it met on the way."""

    rewrites: bool = False
    allowances: Sequence[Allowance] = ()
    inside: tuple[str, ...] = ()  # the composite ops that are being expanded, or the op that is being differentiated
    accumulates_in_half: bool = False  # whatever the allowances say
    exact_wholes: bool = True  # whether arithmetic on small whole numbers may be taken to be exact
    undefined: list[str] = field(default_factory=list)  # why some element is undefined
    may_raise: bool = False  # whether one of those reasons also lets a framework refuse the whole call
    is_broken: bool = False  # whether an op's precondition is
    # Each function and dtype that allowances were looked up for. Modes that agree on those can share the envelope.
    consulted: set[tuple[str, str]] = field(default_factory=set)

    def allowed(self, function: str, dtype: str) -> list[Allowance]:
        self.consulted.add((function, dtype))
        return [
            allowance
            for allowance in self.allowances
            if allowance.function == function
            and dtype in allowance.dtypes
            and (not allowance.inside or any(op in allowance.inside for op in self.inside))
        ]

    def accumulator(self, function: str, dtype: str) -> str:
        """The narrowest dtype in which a "sum" or a "matmul" may keep its partial sums."""
        if dtype_of(dtype).is_half and not (self.accumulates_in_half or self.allowed(function, dtype)):
            return "float32"
        return dtype

    def through(self, graph: Graph) -> Iterator[Node]:
        """Each node in turn. One that depends on no input counts as inside "constant", since it may be folded."""
        outer, varying = self.inside, graph.descendants(*(node.name for node in graph.inputs))
        for node in graph.split_results().nodes:
            self.inside = outer if node.name in varying else (*outer, "constant")
            yield node
        self.inside = outer

    def within(self, op: str, *, fused: bool) -> "Context":
        """For the parts of a composite op."""
        inner = replace(self, inside=(*self.inside, op))
        return replace(inner, rewrites=True, exact_wholes=False) if fused else inner

    def backward(self) -> "Context":
        """No framework says how its backward pass is written, so a gradient always gets the allowances for rewrites.

        And what is one sum in our rules, such as a window's overlaps, may be added up piece by piece in a framework's.
        """
        return Context(True, self.allowances, accumulates_in_half=True, exact_wholes=False, consulted=self.consulted)

    def undefined_where(self, mask: Any, reason: str, *, may_raise: bool = False) -> Array:
        """The flags for elements that are undefined for this reason."""
        mask = np.asarray(mask, bool)
        if some(mask):
            self.undefined.append(reason)
            self.may_raise |= may_raise
        return mask * UNDEFINED


@dataclass(frozen=True, eq=False)
class Interval:
    """Closed intervals: float64 for floats, and int64 for integers and booleans.

    A float element that can only be NaN has NaN for both ends. The ends may be one array, so neither is ever written.
    """

    lo: Array
    hi: Array
    flags: Array
    dtype: DType
    # For a product or quotient under rewrites: the sum of abs(log2(factor)) over its whole chain of factors.
    log2_range: Array | None = None
    # Where a result is exact only because its operands are whole: what it would be otherwise. A later factor that is
    # not whole may be distributed over those operands.
    if_inexact: "Interval | None" = None
    # Narrows the intervals to a set, where not every integer between the ends is right.
    members: Callable[[Array], Array] | None = None

    @property
    def shape(self) -> Shape:
        return self.lo.shape

    @property
    def is_float(self) -> bool:
        return self.dtype.is_float

    @property
    def may_nan(self) -> Array:
        return (self.flags & MAY_NAN) != 0

    @property
    def only_nan(self) -> Array:
        return np.isnan(self.lo)

    @property
    def is_nonfinite(self) -> Array:
        """Certainly NaN or infinite."""
        return ~((self.lo < INF) & (self.hi > -INF))

    @property
    def is_finite(self) -> Array:
        """Certainly neither NaN nor infinite, and defined."""
        return np.isfinite(self.lo) & np.isfinite(self.hi) & ((self.flags & (MAY_NAN | UNDEFINED)) == 0)

    @property
    def is_point(self) -> Array:
        return self.lo == self.hi

    @property
    def magnitude(self) -> Array:
        if self.lo is self.hi:
            return np.abs(self.lo, dtype=np.float64)
        return np.maximum(np.abs(self.lo, dtype=np.float64), np.abs(self.hi, dtype=np.float64))

    @property
    def least_magnitude(self) -> Array:
        return np.abs(clipped(0, self.lo, self.hi), dtype=np.float64)

    @property
    def taints(self) -> Array:
        return self.flags & TAINTS

    def holds(self, value: float) -> Array:
        return (self.lo <= value) & (value <= self.hi)

    def admits(self, actual: Array) -> Array:
        values = actual.astype(self.lo.dtype)
        inside = (self.lo <= values) & (values <= self.hi)
        if self.is_float:
            inside |= np.isnan(values) & self.may_nan
        if self.members:
            inside &= self.members(values)
        return inside | ((self.flags & UNDEFINED) != 0)

    def moved(self, move: Callable[[Array], Any]) -> "Interval":
        lo, flags = np.asarray(move(self.lo)), np.asarray(move(self.flags))
        hi = lo if self.hi is self.lo else np.asarray(move(self.hi))
        log2_range = None if self.log2_range is None else np.asarray(move(self.log2_range))
        return Interval(lo, hi, flags, self.dtype, log2_range, self.if_inexact and self.if_inexact.moved(move))

    def as_dtype(self, dtype: str) -> "Interval":
        """The same values, for arithmetic that goes on in another precision."""
        return replace(self, dtype=dtype_of(dtype))


def interval(lo: Any, hi: Any, flags: Any, dtype: str) -> Interval:
    """For results that need no rounding."""
    dtype = dtype_of(dtype)
    kind = np.float64 if dtype.is_float else np.int64
    lo, hi, flags = np.asarray(lo, kind), np.asarray(hi, kind), np.asarray(flags, np.uint8)
    if not lo.shape == hi.shape == flags.shape:
        shape = np.broadcast(lo, hi, flags).shape
        lo, hi, flags = broadcast(lo, shape), broadcast(hi, shape), broadcast(flags, shape)
    return Interval(lo, hi, flags, dtype)


def exactly(values: Array | Scalar, dtype: str) -> Interval:
    """A leaf, or a Python scalar, whose interval holds both its value as written and as rounded."""
    dtype, values = dtype_of(dtype), np.asarray(values)
    if not dtype.is_float:
        whole = values.astype(np.int64)
        return Interval(whole, whole, np.zeros(whole.shape, np.uint8), dtype)
    wide = values.astype(np.float64)
    is_finite = np.isfinite(wide)
    if values.dtype == dtype.numpy and every(is_finite & ((wide == 0) | (np.abs(wide) >= least_unflushed(dtype)))):
        return Interval(wide, wide, np.zeros(wide.shape, np.uint8), dtype)
    return rounded(wide, wide, ~is_finite * NONFINITE, dtype)


def exact_where(mask: Array, values: Array, if_inexact: Interval) -> Interval:
    if not some(mask):
        return if_inexact
    lo, hi = np.where(mask, values, if_inexact.lo), np.where(mask, values, if_inexact.hi)
    return Interval(lo, hi, if_inexact.flags, if_inexact.dtype, if_inexact.log2_range, if_inexact, if_inexact.members)


def hull(a: Interval, b: Interval) -> Interval:
    return interval(np.fmin(a.lo, b.lo), np.fmax(a.hi, b.hi), a.flags | b.flags, a.dtype)


def doubt_of_nan(x: Interval) -> Array:
    """The flag for elements that might be NaN though no NaN or infinity is known to have gone into them."""
    return np.asarray((x.flags & (MAY_NAN | NONFINITE | UNDEFINED)) == MAY_NAN) * DOUBTFUL


def all_flags(*operands: Interval) -> Array:
    return reduce(np.bitwise_or, (operand.flags for operand in operands))


def working_eps(dtype: str) -> float:
    """Library functions on half types work in float32."""
    return float_format("float64" if dtype == "float64" else "float32").eps


def widened(lo: Array, hi: Array, relative: Any = 0.0, absolute: Any = 0.0) -> tuple[Array, Array]:
    """Each end moves outward by a share of itself and a fixed amount. Infinite ends stay."""
    lower, higher = lo - (relative * np.abs(lo) + absolute), hi + (relative * np.abs(hi) + absolute)
    if every(np.isfinite(hi - lo)):
        return lower, higher
    return np.where(np.isfinite(lo), lower, lo), np.where(np.isfinite(hi), higher, hi)


def least_unflushed(dtype: str) -> float:
    """Hardware flushes by float32's range, which bfloat16 shares. float16's subnormals are normal there."""
    return float_format("float64" if dtype == "float64" else "float32").tiny


def rounded(lo: Any, hi: Any, flags: Any, dtype: str) -> Interval:
    """The interval of a float result: kept as it is (wider intermediates, fused multiply-add), rounded, or flushed."""
    if not every(np.isfinite(hi - lo)):
        lo, hi, flags = _with_nonfinite(lo, hi, flags)
    if dtype != "float64":
        lo, hi = _with_roundings(lo, dtype, np.minimum), _with_roundings(hi, dtype, np.maximum)
    tiny = least_unflushed(dtype)
    if some(may_flush := (lo > 0) & (lo < tiny)):
        lo = np.where(may_flush, 0, lo)
    if some(may_flush := (hi < 0) & (hi > -tiny)):
        hi = np.where(may_flush, 0, hi)
    return interval(lo, hi, flags, dtype)


def _with_nonfinite(lo: Array, hi: Array, flags: Array) -> tuple[Array, Array, Array]:
    # An infinity that comes from finite values may be the reference's own overflow, which a rewrite could avoid.
    own = (flags & NONFINITE) == 0
    flags = flags | np.isnan(lo) * MAY_NAN | ~((lo < INF) & (hi > -INF)) * NONFINITE
    return np.where(own & (lo == INF), LARGEST, lo), np.where(own & (hi == -INF), -LARGEST, hi), flags


def _with_roundings(end: Array, dtype: str, outermost: np.ufunc) -> Array:
    end = np.asarray(end)
    single = end.astype(np.float32)
    result = outermost(end, single)
    if dtype_of(dtype).is_half:
        for source in (end, single):
            result = outermost(result, source.astype(dtype_of(dtype).numpy).astype(np.float64))
    return result


def whole_numbers(context: Context, lo: Any, hi: Any, flags: Any, dtype: str) -> Interval:
    """The interval of an exact integer result. Past its dtype, an unsigned one wraps and a signed one is undefined."""
    least, most = int_range(dtype)
    outside = np.asarray((lo < least) | (hi > most), bool)
    if not some(outside):
        return interval(lo, hi, flags, dtype)
    if least == 0:
        return wrapped(lo, hi, flags, dtype)
    flags = flags | context.undefined_where(outside, SIGNED_OVERFLOW)
    return interval(np.where(outside, least, lo), np.where(outside, most, hi), flags, dtype)


def wrapped(lo: Any, hi: Any, flags: Any, dtype: str) -> Interval:
    least, most = int_range(dtype)
    count = most - least + 1
    lo, hi = np.asarray(lo).astype(object) - least, np.asarray(hi).astype(object) - least
    same_turn = np.asarray(lo // count == hi // count, bool)
    return interval(
        np.where(same_turn, lo % count + least, least), np.where(same_turn, hi % count + least, most), flags, dtype
    )


def unknown_where(mask: Any, result: Interval) -> Interval:
    """Any value of the dtype is right for these elements."""
    if not some(mask):
        return result
    least, most = (-INF, INF) if result.is_float else int_range(result.dtype)
    flags = result.flags | np.asarray(mask) * MAY_NAN if result.is_float else result.flags
    return interval(np.where(mask, least, result.lo), np.where(mask, most, result.hi), flags, result.dtype)
