"""Writes through a framework's own views, and reads after them: in the arguments, in the function, and by the caller.

The values are small whole numbers, so every result is exact.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import EagerDied
from fuzzer.graph.operation import Operation, Slot, Symbol
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import INTS, GraphError, Shape, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Options

_SHAPES = ((6,), (8,), (12,), (20,), (3, 4), (4, 4), (2, 6), (4, 6), (1, 8), (2, 2, 4), (2, 3, 4), (3, 3, 2))
_DTYPES = {"float32": 6, "int32": 2, "int64": 2, "float64": 1}


@dataclass(frozen=True)
class Tensor:
    name: str
    type: TensorType
    memory: str  # the name of the tensor that made its memory
    is_dense: bool = True  # it is known to be row-major, and to have no gaps
    is_writable: bool = True  # a tensor that overlaps itself is not, and neither is any view of it


class Views:
    """A graph being written with the methods of the framework's tensors."""

    def __init__(self, rng: Random, options: Options, dtypes: dict[str, int] = _DTYPES) -> None:
        if not (options.samples and options.samples.eager.dialect.methods):
            raise GraphError("this framework's tensors have no methods")
        if not (allowed := {dtype: weight for dtype, weight in dtypes.items() if dtype in options.dtypes}):
            raise GraphError("none of the chosen dtypes fits")
        self.rng, self.builder, self.eager = rng, Builder(), options.samples.eager
        self.dtype = picks.weighted(rng, allowed)
        self.pool: list[Tensor] = []  # what the compiled function can use

    def method(self, name: str, *args: Any) -> list[Tensor]:
        """Calls a method of the first argument. The results are taken to be new tensors of unknown layout."""
        operands: list[str] = []
        atoms = []
        for arg in args:
            atoms.append(Slot(len(operands)) if isinstance(arg, Tensor) else arg)
            operands += [arg.name] if isinstance(arg, Tensor) else []
        dialect = self.eager.dialect
        node = self.builder.add(Operation(dialect, dialect.methods + name, tuple(atoms), eager=self.eager), operands)
        return [Tensor(result.name, result.type, result.name, is_dense=False) for result in node.results]

    def view(self, name: str, x: Tensor, *args: Any, keeps_dense: bool = False, overlaps: bool = False) -> list[Tensor]:
        is_dense, is_writable = x.is_dense and keeps_dense, x.is_writable and not overlaps
        return [Tensor(y.name, y.type, x.memory, is_dense, is_writable) for y in self.method(name, x, *args)]

    def leaf(self, shape: Shape, *, is_constant: bool = False) -> Tensor:
        """Its values are positive, so that no view of a float's bits can show the sign of a zero."""
        data = values.between(self.rng, TensorType(shape, self.dtype), 1, 40)
        name = self.builder.constant(data) if is_constant else self.builder.input(data)
        return Tensor(name, data.type, name)

    def across(self, boundary: str, x: Tensor) -> Tensor:
        return replace(x, name=self.builder.call(boundary, x.name))

    def pick(self, fits: Callable[[Tensor], bool] = lambda _: True) -> Tensor:
        if not (fitting := list(filter(fits, self.pool))):
            raise GraphError("no tensor fits")
        return fitting[-1] if picks.chance(self.rng, 0.45) else self.rng.choice(fitting)

    def attempt(self, step: Callable[["Views"], None]) -> None:
        try:
            step(self)
        except EagerDied:
            raise
        except GraphError:
            pass  # the step does not fit these tensors, or the framework refuses it


def _axis(views: Views, x: Tensor) -> tuple[int, int]:
    """Gives an axis, which may be counted from the end, and its size."""
    if not x.type.rank:
        raise GraphError("it has no axis")
    axis = views.rng.randrange(-x.type.rank, x.type.rank)
    return axis, x.type.shape[axis]


def _part(views: Views, x: Tensor) -> list[Tensor]:
    axis, size = _axis(views, x)
    start, is_first = views.rng.randrange(size), axis % x.type.rank == 0
    if picks.chance(views.rng, 0.45):
        return views.view("select", x, axis, picks.respelled(views.rng, start, size), keeps_dense=is_first)
    return views.view("narrow", x, axis, start, views.rng.randint(1, size - start), keeps_dense=is_first)


def _pieces(views: Views, x: Tensor) -> list[Tensor]:
    (axis, size), rng = _axis(views, x), views.rng
    cut = rng.randint(1, max(size - 1, 1))
    ways: list[tuple[Any, ...]] = [("split", max(cut, size // 3)), ("chunk", rng.randint(1, 3)), ("tensor_split", 2)]
    ways += [("split", [cut, size - cut])] if size > 1 else []
    ways += [("unbind",)] * 2 if size <= 4 else []
    name, *args = rng.choice(ways)
    pieces = [y for y in views.view(name, x, *args, axis, keeps_dense=axis % x.type.rank == 0) if y.type.size]
    return rng.sample(pieces, min(len(pieces), 2))


def _windows(views: Views, x: Tensor) -> list[Tensor]:
    axis, size = _axis(views, x)
    width = views.rng.randint(1, min(size, 3))
    step = max(width + views.rng.choice((-1, 0, 0, 1, 2)), 1)
    return views.view("unfold", x, axis, width, step, overlaps=step < width)


def _diagonal(views: Views, x: Tensor) -> list[Tensor]:
    if x.type.rank < 2:
        raise GraphError("it has no diagonal")
    first, second = views.rng.sample(range(x.type.rank), 2)
    offset = views.rng.randint(1 - x.type.shape[first], x.type.shape[second] - 1)
    return views.view("diagonal", x, offset, first, second)


def _padded(views: Views, x: Tensor) -> list[Tensor]:
    """Rows with gaps between them, or columns. It stays inside `x`, since a compiler need keep nothing else."""
    rng = views.rng
    shape, inner = [rng.randint(1, 3), rng.randint(1, 3)], rng.choice((1, 1, 2))
    strides = [shape[1] * inner + rng.choice((0, 1, 2)), inner]
    room = x.type.size - 1 - sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if room < 0 or not x.is_dense:
        raise GraphError("these strides do not fit")
    if picks.chance(rng, 0.3):
        shape, strides = shape[::-1], strides[::-1]
    # An offset counts from the start of the memory. Without one, the view starts where x does.
    if x.name == x.memory:
        return views.view("as_strided", x, shape, strides, rng.randint(0, room))
    # Compilers refuse a write through such a view of another view.
    return [replace(y, is_writable=False) for y in views.view("as_strided", x, shape, strides)]


def _reshaped(views: Views, x: Tensor) -> list[Tensor]:
    rows = views.rng.choice([rows for rows in (1, 2, 3, 4) if x.type.size % rows == 0])
    return views.view("view", x, views.rng.choice(([-1], [rows, -1])), keeps_dense=True)


def _as_other_dtype(views: Views, x: Tensor) -> list[Tensor]:
    """Always an integer type, since the bits of a small integer would be a float that a compiler may flush to zero."""
    dtype = views.rng.choice([dtype for dtype in INTS if dtype != "int8"])
    return views.view("view", x, Symbol(views.eager.dialect.dtype_symbols[dtype]), keeps_dense=True)


def _transposed(views: Views, x: Tensor) -> list[Tensor]:
    return views.view(views.rng.choice(("transpose", "movedim")), x, _axis(views, x)[0], _axis(views, x)[0])


def _same_elements(views: Views, x: Tensor) -> list[Tensor]:
    ways: list[tuple[Any, ...]] = [("squeeze",), ("unsqueeze", 0), ("unsqueeze", -1), ("view_as", x)]
    name, *args = views.rng.choice(ways)
    return views.view(name, x, *args, keeps_dense=True)


def _detached(views: Views, x: Tensor) -> list[Tensor]:
    return views.view("detach", x, keeps_dense=True)


def _expanded(views: Views, x: Tensor) -> list[Tensor]:
    rows = views.rng.choice((1, 2))
    return views.view("expand", x, [rows, *x.type.shape], overlaps=rows > 1)


_VIEWS = {
    _part: 4,
    _pieces: 3,
    _windows: 2,
    _diagonal: 2,
    _padded: 2,
    _reshaped: 2,
    _as_other_dtype: 1.2,
    _transposed: 2,
    _same_elements: 1,
    _detached: 0.5,
    _expanded: 0.5,
}


def _take_view(views: Views) -> None:
    views.pool += picks.weighted(views.rng, _VIEWS)(views, views.pick())


def _partner(views: Views, x: Tensor) -> Tensor:
    """Another tensor of the dtype of `x` that can be broadcast to it."""
    return views.pick(lambda y: y is not x and y.type.dtype == x.type.dtype and y.type.shape in ((), x.type.shape))


def _compute(views: Views) -> None:
    x, rng = views.pick(), views.rng
    ways: list[tuple[Any, ...]] = [("clone",), ("clone",), ("add", rng.randint(1, 3)), ("mul", 2)]
    ways += [("flip", [-1]), ("roll", 1), ("amax", -1)] if x.type.rank else []
    with suppress(GraphError):
        ways += [("maximum", _partner(views, x))] * 2
    name, *args = rng.choice(ways)
    [y] = views.method(name, x, *args)
    views.pool.append(replace(y, is_dense=x.is_dense and name != "maximum"))


def _update(views: Views, target: Tensor) -> None:
    """A write after which a wrong value that was there is still wrong."""
    # Flipping a low bit cannot overflow, and keeps these floats finite if this is a view of their bits.
    name = "add_" if target.type.dtype == views.dtype else "bitwise_xor_"
    views.method(name, target, views.rng.randint(1, 7))


def _write(views: Views) -> None:
    rng, target = views.rng, views.pick(lambda x: x.is_writable)
    if target.type.dtype != views.dtype or picks.chance(rng, 0.35):
        _update(views, target)
        return
    ways: list[tuple[Any, ...]] = [("mul_", 2), ("fill_", rng.randint(50, 60))]
    with suppress(GraphError):
        ways += [(rng.choice(("copy_", "add_")), _partner(views, target))] * 4
    name, value = rng.choice(ways)
    if isinstance(value, Tensor) and value.memory == target.memory:  # an operand must not overlap what is written
        [value] = views.method("clone", value)
    views.method(name, target, value)


def _add_arguments(views: Views) -> None:
    """Gives the function a tensor as it is, or up to three views of one buffer, which may overlap."""
    rng = views.rng
    if picks.chance(rng, 0.55):
        shape = () if picks.chance(rng, 0.12) else rng.choice(_SHAPES)
        views.pool.append(views.leaf(shape, is_constant=math.prod(shape) < 9 and picks.chance(rng, 0.15)))
        return
    buffer = views.leaf(rng.choice(_SHAPES))
    count = rng.choice((1, 1, 2, 2, 3))
    # Compilers refuse a write to arguments that overlap, unless they have one dtype and are tracked as views.
    kinds = {kind: weight for kind, weight in _VIEWS.items() if count == 1 or kind not in (_as_other_dtype, _detached)}
    for _ in range(count):
        x = buffer
        for _ in range(rng.choice((0, 1, 1, 1, 2))):
            x = picks.weighted(rng, kinds)(views, x)[0]
        views.pool.append(x if x is buffer else views.across("argument", x))


def views_graph(rng: Random, options: Options) -> Graph:
    views = Views(rng, options)
    while not views.pool or (len(views.pool) < 3 and picks.chance(rng, 0.3)):
        views.attempt(_add_arguments)
    given = len(views.pool)
    for _ in range(rng.randint(3, 8)):
        views.attempt(picks.weighted(rng, {_take_view: 4, _write: 3, _compute: 2.5}))
    made = views.pool[given:] or views.pool
    outputs = list(dict.fromkeys([made[-1], *rng.sample(made, min(len(made), rng.randint(0, 2)))]))
    if picks.chance(rng, 0.15):
        outputs.append(rng.choice(views.pool))
    if picks.chance(rng, 0.5):
        outputs = [views.across("returned", x) if x.is_writable else x for x in outputs]
        for x in (x for x in outputs if x.is_writable):
            _update(views, x)
    return pruned(views.builder.finish([x.name for x in outputs]))


def written_before_backward(rng: Random, options: Options) -> Graph:
    """The caller writes to an argument or a result before the backward pass, for which a compiler may have saved it."""
    if not options.gradients:
        raise GraphError("it needs gradients")
    views = Views(rng, options, {"float32": 1})
    shape = rng.choice(_SHAPES)
    source, other = views.leaf(shape), views.leaf(shape)
    views.pool += [other, replace(source, is_writable=False)]  # autograd refuses a write to a leaf
    for _ in range(rng.randint(2, 5)):
        views.attempt(picks.weighted(rng, {_differentiable_step: 5, _take_view: 1, _write: 0.5}))
    y, target = views.pool[-1], views.pick(lambda x: x.is_writable)
    target = views.across("returned", rng.choice((target, target, other, source)))
    # A leaf can be written only apart from autograd, as an optimizer does. A write to any other tensor may be tracked.
    if target.memory == source.memory or picks.chance(rng, 0.6):
        [target] = _detached(views, target)
    _update(views, target)
    weights = views.builder.input(values.between(rng, y.type, 1, 3))
    return pruned(views.builder.finish([target.name, views.builder.call("grad", y.name, source.name, weights)]))


def _differentiable_step(views: Views) -> None:
    """Some of these save an operand for the backward pass, some save their result, and some a compiler drops."""
    x = views.pick(lambda x: x.type.dtype.is_float)
    ways: list[tuple[Any, ...]] = [("clone",), ("add", 0), ("mul", 1), ("add", 2), ("neg",), ("square",), ("relu",)]
    ways += [("sqrt",), ("clamp", 5, 30), ("cumsum", -1)]
    with suppress(GraphError):
        ways += [(views.rng.choice(("mul", "mul", "add")), _partner(views, x))] * 6
    name, *args = views.rng.choice(ways)
    views.pool += views.method(name, x, *args)
