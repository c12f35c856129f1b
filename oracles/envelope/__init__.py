"""The error envelope: a NumPy reference that carries an interval for each element through a graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.data import Data
from fuzzer.graph.gradients import gradient
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops.record import Composite, DataMovement, ExactMonotone, Library, Op
from fuzzer.graph.rewrite.unroll import without_transforms
from fuzzer.graph.types import Array, Scalar, dtype_of, float_format
from oracles.envelope import choices, floats, integers, ordering, reductions
from oracles.envelope.arrays import some
from oracles.envelope.interval import (
    DOUBTFUL,
    MAY_NAN,
    NONFINITE,
    TIED,
    UNDEFINED,
    Context,
    Interval,
    exactly,
    hull,
    interval,
    widened,
)
from oracles.envelope.library import library
from oracles.envelope.matmul import matmul
from oracles.envelope.ranges import in_range
from oracles.envelope.zeros import is_finite, may_send_zeros, must_be_finite

_RULES: dict[str, Callable[..., Interval]] = {**choices.RULES, **reductions.RULES, **ordering.RULES, "matmul": matmul}


def envelope(
    graph: Graph, call: Mapping[str, Data], context: Context, carried: Mapping[str, Interval] | None = None
) -> dict[str, Interval]:
    """The interval of every node of a graph that has no writes. `carried` has the states that an earlier call left."""
    intervals: dict[str, Interval] = {}
    sends_zeros, graph = may_send_zeros(graph), without_transforms(graph)
    with np.errstate(all="ignore"):
        for node in context.through(graph):
            if carried and node.name in carried:
                intervals[node.name] = carried[node.name]
            elif node.data is not None:
                intervals[node.name] = exactly(call.get(node.name, node.data).array, node.type.dtype)
            elif node.is_gradient:
                intervals[node.name] = _gradient(graph, node, intervals, context)
            else:
                args = node.map_operands(intervals.__getitem__)
                _check_preconditions(context, node.record, args, node.attrs)
                intervals[node.name] = apply(context, node.record, args, node.attrs)
        if sends_zeros and not all(
            map(is_finite, must_be_finite(IntervalAlgebra(context.backward()), graph, intervals))
        ):
            flags = context.undefined_where(True, "a derivative through a transform, beside a NaN or an infinity")
            for name in graph.descendants(*(node.name for node in graph.gradients)):
                intervals[name] = replace(intervals[name], flags=np.asarray(intervals[name].flags | flags, np.uint8))
    if context.is_broken:
        return {name: replace(one, flags=np.asarray(one.flags | UNDEFINED)) for name, one in intervals.items()}
    return intervals


def _gradient(graph: Graph, node: Node, intervals: Mapping[str, Interval], context: Context) -> Interval:
    result: Interval = gradient(IntervalAlgebra(context.backward()), graph, node, intervals)
    context.undefined_where(result.flags & UNDEFINED, "a gradient at a NaN, an infinity or a tie")
    return result


def apply(context: Context, op: Op, args: Sequence[Interval | Scalar | None], attrs: Mapping[str, Any]) -> Interval:
    data = next((arg for arg in op.data_operands(args) if isinstance(arg, Interval)), None)
    dtype = data.dtype if data else attrs["dtype"]
    operands: list[Any] = [arg if isinstance(arg, Interval | None) else exactly(arg, dtype) for arg in args]
    if op.name == "pad" and "max_pool2d" in context.inside:
        # This -inf only stands for "no element". No infinity of the graph's goes into the result.
        operands[1] = replace(operands[1], flags=np.zeros((), np.uint8))
    meaning: Any = op.numpy
    match op.error:
        case Composite(expand=expand, fused=fused):
            inner = context.within(op.name, fused=fused)
            result = expand(IntervalAlgebra(inner), *operands, **attrs)
            context.may_raise |= inner.may_raise
            return in_range(context, op.name, result, operands, attrs)
        case Library() as record:
            return library(context, op.name, record, meaning, operands[0])
        case ExactMonotone():
            return _monotone(context, op, operands[0])
        case DataMovement():
            return _moved(meaning, operands, attrs)
    if op.family == "creation":
        return exactly(meaning(*(x.flags for x in operands), **attrs), attrs["dtype"] or dtype)
    rule = _RULES.get(op.name) or (floats if dtype_of(dtype).is_float else integers).RULES[op.name]
    return rule(context, *operands, **attrs)


def _monotone(context: Context, op: Op, x: Interval) -> Interval:
    assert op.numpy is not None
    lo, hi = op.numpy(x.lo), op.numpy(x.hi)
    if op.name == "sign" and context.allowed("sign", x.dtype):
        lo, hi = np.where(x.may_nan, np.fmin(lo, 0), lo), np.where(x.may_nan, np.fmax(hi, 0), hi)
    return interval(lo, hi, x.flags, x.dtype)


def _moved(meaning: Callable[..., Any], operands: Sequence[Any], attrs: Mapping[str, Any]) -> Interval:
    if len(operands) == 1:
        return operands[0].moved(lambda values: meaning(values, **attrs))
    lo, hi, flags = (meaning(*(x and getattr(x, part) for x in operands), **attrs) for part in ("lo", "hi", "flags"))
    return interval(lo, hi, flags, operands[0].dtype)


def _check_preconditions(context: Context, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> None:
    """One that rounding could meet counts as met."""
    for condition in op.preconditions:
        if not condition.holds(IntervalAlgebra(Context(accumulates_in_half=True)), *args, **attrs).hi:
            context.undefined_where(True, f"{op.name}: {condition.text}", may_raise=True)
            context.is_broken = True


class IntervalAlgebra(Calculus):
    def __init__(self, context: Context) -> None:
        self.context = context

    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Interval:
        return apply(self.context, op, args, attrs)

    def constant(self, array: Array, dtype: str) -> Interval:
        return exactly(array, dtype)

    def either(self, a: Interval, b: Interval | Callable[[], Interval]) -> Interval:
        return hull(a, b() if callable(b) else b)

    def start_forward(self, node: Node) -> None:
        self.context.inside = (node.op,)

    def start_backward(self, node: Node) -> None:
        self.start_forward(node)

    def at_a_step(self, value: Interval) -> Interval:
        """Some frameworks send zeros, and those turn into NaN if an infinity lies behind them."""
        return exactly(np.zeros(value.shape), value.dtype)

    def through(self, gradient: Interval, value: Interval, *, rounds: bool = False) -> Interval:
        """Frameworks differ on every gradient that meets a NaN or an infinity, so such elements are not judged."""
        met = gradient.flags | value.flags
        is_unbounded = ~(np.isfinite(gradient.magnitude) & np.isfinite(value.magnitude))
        flags = gradient.flags | TIED | value.flags & DOUBTFUL
        if some(unsure := is_unbounded | ((met & (MAY_NAN | NONFINITE | UNDEFINED)) != 0)):
            has_cause = (met & (NONFINITE | UNDEFINED)) != 0
            flags = flags | unsure * UNDEFINED | (unsure & ~has_cause) * DOUBTFUL
        lo, hi = gradient.lo, gradient.hi
        if rounds:  # another order of a formula's factors may underflow where ours does not
            lo, hi = widened(lo, hi, absolute=float_format(gradient.dtype).tiny * (gradient.magnitude > 0))
        result = interval(lo, hi, flags, gradient.dtype)
        if gradient.log2_range is None or gradient.shape != flags.shape:
            return result
        return Interval(result.lo, result.hi, result.flags, result.dtype, gradient.log2_range)
