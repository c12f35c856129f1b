"""Pieces that several frameworks' tables share."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fuzzer.graph.ops.indexing import spell_out
from fuzzer.graph.printer import index_text
from fuzzer.graph.types import FLOATS
from fuzzer.targets.emit import fill_text, nested_text
from fuzzer.targets.framework import Call, Line, number_text


def written(text: str, name: str = "") -> Line:
    """A line from a format string. Its fields are the operands by position, the attributes by name, and `result`."""

    def emit(call: Call) -> str:
        attrs = {
            key: number_text(value) if isinstance(value, float) else value for key, value in call.node.attrs.items()
        }
        return text.format(*map(call.tensor, range(len(call.node.args))), **attrs, result=call.result)

    return Line(name or text.partition("(")[0], emit)


def joined(text: str, name: str = "") -> Line:
    """For concat and stack: the fields are all the operands, and `axis`."""
    return Line(name or text.partition("(")[0], lambda call: text.format(", ".join(call.args), axis=call.axis))


def named_only(line: Line) -> Line:
    """For an op whose Python operator means something else in the framework, or nothing."""
    return replace(line, operator=False)


def unless(is_idle: Callable[[Call], bool], line: Line) -> Line:
    """Gives the operand itself where the op would do nothing, and the framework's means something else."""
    return replace(line, emit=lambda call: call.x if is_idle(call) else line.text(call))


def rounding(line: Line) -> Line:
    """An integer is whole already."""
    return unless(lambda call: call.result.dtype not in FLOATS, line)


def by_kind(for_bool: Line, for_numbers: Line) -> Line:
    return replace(for_numbers, emit=lambda call: (for_bool if call.type().dtype == "bool" else for_numbers).text(call))


def sign(name: str, keeping_nan: str) -> Line:
    """For a framework whose sign of NaN is 0 by convention. A graph's keeps the NaN."""
    return Line(name, lambda call: (written(keeping_nan) if call.result.dtype in FLOATS else Line(name)).text(call))


def numpy_constant(call: Call) -> str:
    """The node's values as a NumPy array."""
    assert call.node.data is not None
    array, dtype = call.node.data.array, call.result.dtype
    if array.ndim and (fill := fill_text(array)):
        return f'np.full({array.shape}, {fill}, "{dtype}")'
    return f'np.array({nested_text(array)}, "{dtype}")'


class Bounds(NamedTuple):
    axes: list[int]
    starts: list[int]
    stops: list[int]
    steps: list[int]


def slice_bounds(call: Call) -> Bounds:
    """An index for a slicing op that takes only numbers. What was written stays so, and the rest is filled in.

    An integer becomes a slice of one, so the result still needs `changes_rank`.
    """
    shape, bounds = call.type().shape, Bounds([], [], [], [])
    for axis, entry in enumerate(one for one in spell_out(call.index, len(shape)) if one is not None):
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


def changes_rank(call: Call) -> bool:
    return any(entry is None or isinstance(entry, int) for entry in call.index)


def arange_bounds(call: Call) -> str:
    """Start, stop and step, with bounds that agree with the step's sign."""
    start, stop = (0, call.start) if call.stop is None else (call.start, call.stop)
    return f"{start}, {stop if call.result.size else start}, {call.step}"


NUMPY_VIEWS = {
    "getitem": Line("ndarray.__getitem__", lambda call: f"np.asarray({call.x}[{index_text(call.index)}])"),
    "reshape": written("np.reshape({0}, {shape})"),
    "expand_dims": written("np.expand_dims({0}, {axis})"),
    "squeeze": written("np.squeeze({0}, {axis})"),
    "permute_dims": written("np.transpose({0}, {axes})"),
    "matrix_transpose": written("np.swapaxes({0}, -1, -2)"),
    "moveaxis": written("np.moveaxis({0}, {source}, {destination})"),
    "flip": written("np.asarray(np.flip({0}, {axis}))"),
    "broadcast_to": written("np.broadcast_to({0}, {shape})"),
}
