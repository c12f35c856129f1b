"""Reverse-mode differentiation, independent of every framework, in any Calculus.

A composite op is differentiated through its expansion, unless it has a rule of its own, and an op that only moves
elements by following where each one went. A tape is a Calculus too, so a gradient that is taken on one can be
differentiated again. Where a graph has a backward of its own, that body is run in place of a derivative.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.gradients.combining import COMBINING, unbroadcast
from fuzzer.graph.gradients.elementwise import ELEMENTWISE
from fuzzer.graph.gradients.own import body_ops, cut_off_bodies, rules_of
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Composite, DataMovement, ExactMonotone, Op
from fuzzer.graph.rewrite.fallbacks import FALLBACKS
from fuzzer.graph.types import Array, Scalar, dtype_of, float_format


@dataclass(frozen=True)
class _Entry:
    op: Op
    args: Sequence[Any]
    attrs: Mapping[str, Any]
    result: Any
    node: Node  # the graph's op that this is a part of
    own_parts: Sequence[Callable[[Any], Any]] = ()  # from the result's gradient to each operand's, if not by derivative


def _sort(xp: Any, x: Any, axis: int, descending: bool) -> Any:
    return xp.take_along_axis(x, xp.argsort(x, axis=axis, descending=descending), axis=axis)


_EXPANSIONS: dict[str, Callable[..., Any]] = {"clip": FALLBACKS["clip"], "sort": _sort}


def _in_coarser_dtype(name: str) -> Callable[..., Any]:
    """The backward pass of a total with `dtype=` may run in either of its two dtypes."""

    def expand(xp: Any, x: Any, dtype: str, **attrs: Any) -> Any:
        is_coarser = dtype_of(dtype).is_float and float_format(x.dtype).eps > float_format(dtype).eps
        return xp.astype(getattr(xp, name)(xp.astype(x, dtype=x.dtype if is_coarser else dtype), **attrs), dtype=dtype)

    return expand


class _Tape(Calculus):
    """Applies ops, and records those whose result depends on `source`."""

    def __init__(self, xp: Calculus, source: Any, node: Node) -> None:
        self.xp, self.node = xp, node
        self.entries: list[_Entry] = []
        self.active = {id(source)}
        self.before_steps: list[Any] = []
        self.neutral_shifts: set[int] = set()
        self._is_in_backward = False  # whether it records an inner gradient just now

    def neutral_shift(self, value: Any) -> Any:
        if id(value) in self.active:
            self.neutral_shifts.add(id(value))
        return value

    def constant(self, array: Array, dtype: str) -> Any:
        return self.xp.constant(array, dtype)

    def start_forward(self, node: Node) -> None:
        self.node, self._is_in_backward = node, False
        self.xp.start_forward(node)

    def start_backward(self, node: Node) -> None:
        self.node, self._is_in_backward = node, True
        self.xp.start_backward(node)

    def at_a_step(self, value: Any) -> Any:
        return self.xp.at_a_step(value)

    def either(self, a: Any, b: Any) -> Any:
        """The two are one function, so the derivative of the first is that of both.

        A forward op is recorded only to be differentiated, so its first formula is enough.
        """
        if not self._is_in_backward:
            return a
        return self._standing_for(a, self.xp.either(a, b))

    def at_a_kink(self, a: Any, b: Any) -> Any:
        true, false = (self.constant(np.array(truth), "bool") for truth in (True, False))
        return self.where(self.xp.either(true, false), a, b)

    def through(self, gradient: Any, value: Any, *, rounds: bool = False) -> Any:
        return self._standing_for(gradient, self.xp.through(gradient, value, rounds=rounds))

    def _standing_for(self, value: Any, result: Any) -> Any:
        """Records that `result` has the derivative of `value`."""
        if id(value) in self.active and id(result) not in self.active:
            self.entries.append(_Entry(OPS["add"], [value, 0], {}, result, self.node))
            self.active.add(id(result))
        return result

    def with_own_backward(self, graph: Graph, end: Node, values: Mapping[str, Any]) -> Any:
        """Gives a result of a region whose body is not differentiated, and records the rules that it has instead."""
        rules = [rule for rule in rules_of(graph, end) if id(values[rule.receiver]) in self.active]
        if not rules:
            return values[end.name]
        result, receivers = self.xp.copy(values[end.name]), [values[rule.receiver] for rule in rules]
        parts = [partial(_run_backward, self.xp, graph, rule.end, values) for rule in rules]
        self.entries.append(_Entry(end.record, receivers, {}, result, end, parts))
        self.active.add(id(result))
        return result

    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        if op.family == "creation" or not any(id(arg) in self.active for arg in args):
            return self.xp.apply(op, args, attrs)
        expand = op.error.expand if isinstance(op.error, Composite) else _EXPANSIONS.get(op.name)
        if op.family in ("reduction", "scan") and attrs.get("dtype"):
            expand = _in_coarser_dtype(op.name)
        if expand and op.name not in ELEMENTWISE:
            return expand(self, *args, **attrs)
        result = self.xp.apply(op, args, attrs)
        if result.dtype.is_float and id(result) not in self.active:
            self.entries.append(_Entry(op, args, attrs, result, self.node))
            self.active.add(id(result))
        elif not result.dtype.is_float:
            self.before_steps += [arg for arg in args if id(arg) in self.active]
        return result


def gradient(xp: Calculus, graph: Graph, node: Node, values: Mapping[str, Any]) -> Any:
    """The value of a grad node, from those of the nodes before it."""
    y, x, dy = node.args
    source, tape = values[str(x)], _Tape(xp, values[str(x)], node)
    again, needed = dict(values), graph.ancestors(str(y))
    graph, cut_off = graph.split_results(), cut_off_bodies(graph)
    for forward in (one for one in graph.ops if one.name in needed and cut_off.isdisjoint(one.within)):
        args = forward.map_operands(again.get)
        if forward.operation.body in cut_off:
            tape.start_forward(forward)
            again[forward.name] = tape.with_own_backward(graph, forward, again)
        elif any(id(arg) in tape.active for arg in args):
            tape.start_forward(forward)
            if forward.is_gradient:
                again[forward.name] = gradient(tape, graph, forward, again)
            else:
                again[forward.name] = tape.apply(forward.record, args, forward.attrs)
    totals = {id(value): zeros for value in tape.before_steps if (zeros := xp.at_a_step(value)) is not None}
    totals[id(again[str(y)])] = xp.ones_like(again[str(y)]) if dy is None else values[str(dy)]
    for entry in reversed(tape.entries):
        if id(entry.result) in totals:
            xp.start_backward(entry.node)
            # The forward value of a whole op has flags for undefined cases that its simpler ops do not know of.
            if entry.result is again[entry.node.name]:
                totals[id(entry.result)] = xp.through(totals[id(entry.result)], values[entry.node.name])
            # A backward pass through the shift cancels some rounding errors. Most kernels skip the shift, and so
            # keep them.
            if id(entry.result) in tape.neutral_shifts:
                totals[id(entry.result)] = xp.either(totals[id(entry.result)], partial(xp.zeros_like, entry.result))
            _step_back(xp, entry, totals, tape.active)
    return xp.through(totals[id(source)], source) if id(source) in totals else xp.zeros_like(source)


def _run_backward(xp: Calculus, graph: Graph, end: Node, values: Mapping[str, Any], incoming: Any) -> Any:
    """What the body of a hook or a backward returns for this gradient."""
    scope = {**values, end.reads[1]: incoming}
    for node in body_ops(graph, end):
        xp.start_forward(node)
        if not node.is_gradient:
            scope[node.name] = xp.apply(node.record, node.map_operands(scope.__getitem__), node.attrs)
    return scope[end.reads[0]]


def gradients_of_zeros(xp: Calculus, node: Node, values: Mapping[str, Any]) -> Iterator[Any]:
    """What each float operand of an op gets from a gradient of zeros. It is not zero where a derivative is infinite."""
    args = node.map_operands(values.__getitem__)
    sources = [values[value.name] for value in node.tensors if value.type.dtype.is_float]
    if not sources:
        return
    tape = _Tape(xp, sources[0], node)
    tape.active.update(map(id, sources))
    result = tape.apply(node.record, args, node.attrs)
    totals = {id(result): xp.zeros_like(result)}
    for entry in reversed(tape.entries):
        if id(entry.result) in totals:
            _step_back(xp, entry, totals, tape.active)
    yield from (totals[id(source)] for source in sources if id(source) in totals)


def _step_back(xp: Calculus, entry: _Entry, totals: dict[int, Any], active: set[int]) -> None:
    upstream = xp.through(totals[id(entry.result)], entry.result)
    for at, arg in enumerate(entry.args):
        if id(arg) in active:
            part = _part(xp, entry, upstream, at)
            totals[id(arg)] = xp.add(totals[id(arg)], part) if id(arg) in totals else part


def _part(xp: Calculus, entry: _Entry, g: Any, at: int) -> Any:
    """One operand's share of the gradient `g` of an op's result."""
    op, operand, result = entry.op, entry.args[at], entry.result
    if entry.own_parts:
        return entry.own_parts[at](g)
    if 0 in operand.shape or 0 in result.shape:
        return xp.zeros_like(operand)
    if isinstance(op.error, DataMovement) or op.family == "gather":
        return _moved_back(xp, entry, g, at)
    if isinstance(op.error, ExactMonotone):
        return g if op.name == "positive" else xp.multiply(g, 0)
    args = [xp.constant(np.asarray(arg), result.dtype) if isinstance(arg, Scalar) else arg for arg in entry.args]
    if op.name in ELEMENTWISE:
        part = ELEMENTWISE[op.name][at](xp, g, result, *args)
        # Frameworks select by multiplying with a mask, so an infinite g spoils even the side that is not chosen.
        return unbroadcast(xp, xp.through(part, g, rounds=True), operand.shape)
    return xp.through(COMBINING[op.name](xp, g, result, at, *args, **entry.attrs), operand, rounds=True)


def _moved_back(xp: Calculus, entry: _Entry, g: Any, at: int) -> Any:
    """Numbers the operand's elements from 1, moves the numbers as the op does, and adds `g` up by number."""
    operand = entry.args[at]
    size = math.prod(operand.shape)

    def numbered(place: int, arg: Any) -> Any:
        if place == at:
            return xp.reshape(xp.arange(start=1, stop=size + 1), shape=operand.shape)
        if arg is None or isinstance(arg, Scalar):
            return None if arg is None else 0
        return xp.zeros(shape=arg.shape, dtype="int64") if arg.dtype.is_float else arg

    args = [numbered(place, arg) for place, arg in enumerate(entry.args)]
    numbers = xp.reshape(xp.apply(entry.op, args, entry.attrs), shape=(-1,))
    sums = xp.scatter_add(xp.zeros(shape=(size + 1,), dtype=g.dtype), numbers, xp.reshape(g, shape=(-1,)))
    return xp.reshape(xp.getitem(sums, index=(slice(1, None),)), shape=operand.shape)
