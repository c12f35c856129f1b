"""The error envelope: a NumPy reference that carries an interval for each element through a graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.data import Data
from fuzzer.graph.gradients import gradient
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Composite, DataMovement, ExactMonotone, Library, Op
from fuzzer.graph.types import FLOATS, Array, Scalar, float_format
from oracles.envelope import choices, floats, integers, ordering, reductions
from oracles.envelope.interval import MAY_NAN, NONFINITE, TIED, UNDEFINED, Context, Interval, exactly, interval, widened
from oracles.envelope.library import library
from oracles.envelope.matmul import matmul

_RULES: dict[str, Callable[..., Interval]] = {**choices.RULES, **reductions.RULES, **ordering.RULES, "matmul": matmul}


def envelope(graph: Graph, call: Mapping[str, Data], context: Context) -> dict[str, Interval]:
    """The interval of every node of a graph that has no writes."""
    intervals: dict[str, Interval] = {}
    with np.errstate(all="ignore"):
        for node in graph.split_results().nodes:
            if node.data is not None:
                intervals[node.name] = exactly(call.get(node.name, node.data).array, node.type.dtype)
            elif node.is_gradient:
                intervals[node.name] = _gradient(graph, node, intervals, context)
            else:
                args = node.map_operands(intervals.__getitem__)
                _check_preconditions(context, OPS[node.op], args, node.attrs)
                intervals[node.name] = apply(context, OPS[node.op], args, node.attrs)
    if context.is_broken:
        return {name: replace(one, flags=np.asarray(one.flags | UNDEFINED)) for name, one in intervals.items()}
    return intervals


def _gradient(graph: Graph, node: Node, intervals: Mapping[str, Interval], context: Context) -> Interval:
    """No framework says how its backward pass is written, so a gradient has no as-written envelope of its own."""
    # What is a matrix product in our rules, such as the gradient of a bias, may be a plain sum in a framework's.
    backward = Context(rewrites=True, library_errors=context.library_errors, matmuls_in_half=True, exact_wholes=False)
    result: Interval = gradient(IntervalAlgebra(backward), graph, node, intervals)
    context.undefined_where(result.flags & UNDEFINED, "a gradient at a NaN, an infinity or a tie")
    return result


def apply(context: Context, op: Op, args: Sequence[Interval | Scalar | None], attrs: Mapping[str, Any]) -> Interval:
    data = next((arg for arg in op.data_operands(args) if isinstance(arg, Interval)), None)
    dtype = data.dtype if data else attrs["dtype"]
    operands: list[Any] = [arg if isinstance(arg, Interval | None) else exactly(arg, dtype) for arg in args]
    meaning: Any = op.numpy
    match op.error:
        case Composite(expand=expand, fused=fused):
            inner = replace(context, rewrites=True, exact_wholes=False) if fused else context
            return expand(IntervalAlgebra(inner), *operands, **attrs)
        case Library() as record:
            return library(context, replace(record, **context.library_errors.get(op.name, {})), meaning, operands[0])
        case ExactMonotone():
            return interval(meaning(operands[0].lo), meaning(operands[0].hi), operands[0].flags, operands[0].dtype)
        case DataMovement():
            return _moved(meaning, operands, attrs)
    if op.family == "creation":
        return exactly(meaning(*(x.flags for x in operands), **attrs), attrs["dtype"] or dtype)
    rule = _RULES.get(op.name) or (floats if dtype in FLOATS else integers).RULES[op.name]
    return rule(context, *operands, **attrs)


def _moved(meaning: Callable[..., Any], operands: Sequence[Any], attrs: Mapping[str, Any]) -> Interval:
    if len(operands) == 1:
        return operands[0].moved(lambda values: meaning(values, **attrs))
    lo, hi, flags = (meaning(*(x and getattr(x, part) for x in operands), **attrs) for part in ("lo", "hi", "flags"))
    return interval(lo, hi, flags, operands[0].dtype)


def _check_preconditions(context: Context, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> None:
    """One that rounding could meet counts as met."""
    for condition in op.preconditions:
        if not condition.holds(IntervalAlgebra(Context()), *args, **attrs).hi:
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
        b = b() if callable(b) else b
        return interval(np.fmin(a.lo, b.lo), np.fmax(a.hi, b.hi), a.flags | b.flags, a.dtype)

    def at_a_step(self, value: Interval) -> Interval:
        """Some frameworks send zeros, and those turn into NaN if an infinity lies behind them."""
        return exactly(np.zeros(value.shape), value.dtype)

    def through(self, gradient: Interval, value: Interval, *, rounds: bool = False) -> Interval:
        """Frameworks differ on every gradient that meets a NaN or an infinity, so such elements are not judged."""
        unsure = ((gradient.flags | value.flags) & (MAY_NAN | NONFINITE | UNDEFINED)) != 0
        unsure = unsure | ~np.isfinite(gradient.magnitude) | ~np.isfinite(value.magnitude)
        flags = gradient.flags | TIED | unsure * UNDEFINED
        lo, hi = gradient.lo, gradient.hi
        if rounds:  # another order of a formula's factors may underflow where ours does not
            lo, hi = widened(lo, hi, absolute=float_format(gradient.dtype).tiny * (gradient.magnitude > 0))
        return replace(
            interval(lo, hi, flags, gradient.dtype),
            log2_range=gradient.log2_range if gradient.shape == flags.shape else None,
        )
