"""Pieces that several frameworks' tables share."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzer.graph.ops.indexing import Index, axis_index, expand_ellipsis
from fuzzer.graph.rewrite.functionalize import permutation
from fuzzer.graph.text.printer import index_text
from fuzzer.graph.types import dtype_of
from fuzzer.targets.emit.lowering import Call, Lowering


def from_template(text: str, name: str = "") -> Lowering:
    """A lowering from a format string of the operands by position, the attributes by name, and `result`."""

    def emit(call: Call) -> str:
        return call.fill_in(text, *map(call.tensor, range(len(call.node.operands))))

    return Lowering(name or text.partition("(")[0], emit)


def joined(text: str, name: str = "") -> Lowering:
    """For concat and stack: the fields are all the operands, and `axis`."""
    return Lowering(name or text.partition("(")[0], lambda call: text.format(", ".join(call.args), axis=call.axis))


def over_body(name: str, template: str, copied: str = "") -> Lowering:
    """For an op that takes a body. The field `call` is the body's name and its arguments, and `dy` is that of grad.

    A result may share memory with any value that the body can read. If the graph writes, `copied` is applied to each.
    """

    def emit(call: Call) -> str:
        assert call.region is not None
        if copied and call.memory.written:
            call.afterwards += [f"{end.name} = {copied.format(end.name)}" for end in call.region.ends]
        function = call.region.function_name(call.graph.by_name)
        return template.format(call=", ".join([function, *call.region.passed]), dy=call.args[-1])

    return Lowering(name, emit)


def named_only(lowering: Lowering) -> Lowering:
    """For an op whose Python operator means something else in the framework, or nothing."""
    return replace(lowering, operator=False)


def unless(is_idle: Callable[[Call], bool], lowering: Lowering) -> Lowering:
    """Gives the operand itself where the op would do nothing, and the framework's means something else."""
    return replace(lowering, emit=lambda call: call.x if is_idle(call) else lowering.text(call))


def rounding(lowering: Lowering) -> Lowering:
    """An integer is whole already."""
    return unless(lambda call: not call.result.dtype.is_float, lowering)


def by_kind(for_bool: Lowering, for_numbers: Lowering) -> Lowering:
    return replace(for_numbers, emit=lambda call: (for_bool if call.type().dtype == "bool" else for_numbers).text(call))


def needs_cast(call: Call) -> bool:
    """Whether a total's operand must be cast first. A framework's own `dtype=` may cast only the finished total.

    That is the same thing where the dtype holds every value of the operand, and is then what users write.
    """
    wanted = call.attrs.get("dtype")
    return bool(wanted) and not np.can_cast(call.type().dtype.numpy, dtype_of(wanted).numpy)


class SliceBounds(NamedTuple):
    axes: list[int]
    starts: list[int]
    stops: list[int]
    steps: list[int]


def slice_bounds(call: Call) -> SliceBounds:
    """An index for a slicing op that takes only numbers. What was written stays so, and the rest is filled in.

    An integer becomes a slice of one, so the result still needs `changes_rank`.
    """
    shape, bounds = call.type().shape, SliceBounds([], [], [], [])
    for axis, entry in enumerate(entry for entry in expand_ellipsis(call.index, len(shape)) if entry is not None):
        part = entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)
        if part != slice(None):
            step = part.step or 1
            first, last = (0, shape[axis]) if step > 0 else (-1, -shape[axis] - 1)
            numbers = (
                axis,
                first if part.start is None else part.start,
                last if part.stop is None else part.stop,
                step,
            )
            for column, number in zip(bounds, numbers, strict=True):
                column.append(number)
    return bounds


def index_of(call: Call) -> Index:
    """The index of a getitem or of a slice_axis."""
    return call.index if call.node.op == "getitem" else axis_index(call.type().rank, **call.attrs)


def permutation_of(call: Call) -> tuple[int, ...]:
    return permutation(call.node.op, call.type().rank, call.attrs)


def changes_rank(call: Call) -> bool:
    return any(entry is None or isinstance(entry, int) for entry in call.index)


def arange_bounds(call: Call) -> str:
    """Start, stop and step, with bounds that agree with the step's sign."""
    start, stop = (0, call.start) if call.stop is None else (call.start, call.stop)
    return f"{start}, {stop if call.result.size else start}, {call.step}"


NUMPY_VIEWS = {
    "getitem": Lowering("ndarray.__getitem__", lambda call: f"np.asarray({call.x}[{index_text(call.index)}])"),
    "reshape": from_template("np.reshape({0}, {shape})"),
    "expand_dims": from_template("np.expand_dims({0}, {axis})"),
    "squeeze": from_template("np.squeeze({0}, {axis})"),
    "permute_dims": from_template("np.transpose({0}, {axes})"),
    "matrix_transpose": from_template("np.swapaxes({0}, -1, -2)"),
    "moveaxis": from_template("np.moveaxis({0}, {source}, {destination})"),
    "flip": from_template("np.asarray(np.flip({0}, {axis}))"),
    "broadcast_to": from_template("np.broadcast_to({0}, {shape})"),
}
