"""Ops that rearrange, repeat, join or pad a tensor, and ops that make one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import CustomRule, DataMovement, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import Axes, as_numpy_does, as_tuple, normal_axes, normal_axis, same_type, with_size
from fuzzer.graph.types import NUMBERS, Array, GraphError, Scalar, Shape, TensorType, check_scalar, check_shape

SHAPE = Param("shape", "shape", shown_by_result=True)
ARRAYS = Param("arrays", "tensors")
LIKE_DTYPE = Param("dtype", "dtype", None, shown_by_result=True)
NEW_DTYPE = Param("dtype", "dtype", "float64", shown_by_result=True)
FILL = Param("fill_value", "fill")
PAD_MODES = ("constant", "reflect", "edge")


def _view(name: str, kind: Any, meaning: Callable[..., Any], *params: Param, **more: Any) -> Op:
    return Op(
        name, "shape", (X, *params), as_numpy_does(meaning), meaning, DataMovement(), view=kind, bug_group=kind, **more
    )


def _mover(name: str, rule: Callable[..., TensorType], meaning: Callable[..., Any], *params: Param, **more: Any) -> Op:
    return Op(name, "shape", params, rule, meaning, DataMovement(), **more)


def _reshape(x: Array, shape: Shape) -> Array:
    if any(size < -1 for size in shape):
        raise ValueError("the only negative size is -1")
    return np.reshape(x, shape)


def _squeeze(x: Array, axis: Axes) -> Array:
    normal_axes(axis, np.ndim(x))  # NumPy alone takes axis 0 of a scalar
    return np.squeeze(x, axis)


def _roll_rule(x: TensorType, shift: int | tuple[int, ...], axis: Axes) -> TensorType:
    axes = (0,) if axis is None else [normal_axis(one, x.rank) for one in as_tuple(axis)]
    if not axes or (isinstance(shift, tuple) and len(shift) != len(axes)):
        raise GraphError("shift needs one entry for each axis, and at least one axis")
    return x


def _repeat_rule(x: TensorType, repeats: int, axis: int | None) -> TensorType:
    if repeats < 0:
        raise GraphError("repeats cannot be negative")
    check_shape((repeats,))
    if axis is None:
        return TensorType((x.size * repeats,), x.dtype)
    axis = normal_axis(axis, x.rank)
    return TensorType(with_size(x.shape, axis, x.shape[axis] * repeats), x.dtype)


def _tile_rule(x: TensorType, repetitions: Shape) -> TensorType:
    check_shape(repetitions)
    rank = max(x.rank, len(repetitions))
    sizes, counts = ((1,) * (rank - len(shape)) + shape for shape in (x.shape, repetitions))
    return TensorType(tuple(size * count for size, count in zip(sizes, counts, strict=True)), x.dtype)


def pad_pairs(pad_width: Any, rank: int) -> list[tuple[int, int]]:
    """One (before, after) pair for each axis, from any of NumPy's short forms."""
    if rank == 0:
        raise GraphError("x needs rank 1 or more")
    try:
        pairs = np.broadcast_to(np.array(pad_width, np.int64), (rank, 2))
    except ValueError:
        raise GraphError(f"pad_width {pad_width} is not a (before, after) pair for each of {rank} axes") from None
    return [(int(before), int(after)) for before, after in pairs]


def _pad_rule(x: TensorType, _fill: TensorType | None, pad_width: Any, mode: str) -> TensorType:
    if mode not in PAD_MODES:
        raise GraphError(f"mode must be one of {', '.join(PAD_MODES)}")
    pairs = pad_pairs(pad_width, x.rank)
    for size, pair in zip(x.shape, pairs, strict=True):
        if min(pair) < 0:
            raise GraphError("pad_width cannot be negative")
        if max(pair) and ((mode == "reflect" and max(pair) >= size) or (mode == "edge" and size == 0)):
            raise GraphError(f"an axis of size {size} is too short to pad by {max(pair)} in mode {mode!r}")
    return TensorType(tuple(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)), x.dtype)


def _pad(x: Array, fill: Array | None, pad_width: Any, mode: Any) -> Array:
    if mode == "constant" and fill is not None:
        return np.pad(x, pad_width, constant_values=fill)
    return np.pad(x, pad_width, mode)


def _concat_rule(*arrays: TensorType, axis: int) -> TensorType:
    first = arrays[0]
    axis = normal_axis(axis, first.rank)
    if any(x.rank != first.rank or with_size(x.shape, axis, 0) != with_size(first.shape, axis, 0) for x in arrays):
        raise GraphError(f"shapes {[x.shape for x in arrays]} differ in more than axis {axis}")
    return TensorType(with_size(first.shape, axis, sum(x.shape[axis] for x in arrays)), first.dtype)


def _stack_rule(*arrays: TensorType, axis: int) -> TensorType:
    shape = arrays[0].shape
    if any(x.shape != shape for x in arrays):
        raise GraphError(f"shapes {[x.shape for x in arrays]} differ")
    axis = normal_axis(axis, len(shape) + 1)
    return TensorType((*shape[:axis], len(arrays), *shape[axis:]), arrays[0].dtype)


def _triangle(name: str) -> Op:
    def rule(x: TensorType, k: int) -> TensorType:
        if x.rank < 2:
            raise GraphError("x needs rank 2 or more")
        check_shape((abs(k),))
        return x

    return _mover(
        name,
        rule,
        getattr(np, name),
        X,
        Param("k", "int", 0, samples=(0, 0, 1, -1, 2, -3, 9)),
        bug_group="tril",
        min_rank=2,
    )


def _filled(name: str, fixed: int | None, *params: Param) -> Op:
    """zeros, ones, full and their _like forms."""

    def rule(x: TensorType | None = None, *, dtype: str | None, shape: Shape = (), **fill: Scalar) -> TensorType:
        result = TensorType(x.shape, dtype or x.dtype) if x else TensorType(shape, str(dtype))
        if fill:
            check_scalar(fill["fill_value"], result.dtype)
        return result

    def meaning(x: Array | None = None, *, dtype: str | None, shape: Shape = (), **fill: Scalar) -> Array:
        return np.full(shape if x is None else x.shape, fill.get("fill_value", fixed))

    return Op(name, "creation", params, rule, meaning, CustomRule(), bug_group="full")


def _arange_rule(start: int, stop: int | None, step: int, dtype: str) -> TensorType:
    if step == 0 or dtype not in NUMBERS:
        raise GraphError("step cannot be 0, and dtype must be numeric")
    # Small bounds keep every dtype's arithmetic on them defined.
    for bound in (start, stop or 0, step):
        check_shape((abs(bound),))
        check_scalar(bound, dtype)
    return TensorType(_arange(start, stop, step, dtype).shape, dtype)


def _arange(start: int, stop: int | None, step: int, dtype: str) -> Array:
    return np.arange(0, start, step) if stop is None else np.arange(start, stop, step)


OPS = [
    _view("reshape", "reshape", _reshape, SHAPE, traits=Trait.COMMON | Trait.REINDEXES),
    _view("expand_dims", "reshape", np.expand_dims, Param("axis", "new_axis", 0, shown_by_result=True)),
    _view("squeeze", "reshape", _squeeze, Param("axis", "axes", None, shown_by_result=True)),
    _view(
        "permute_dims", "permute", np.permute_dims, Param("axes", "permutation"), traits=Trait.COMMON | Trait.REINDEXES
    ),
    _view("matrix_transpose", "permute", np.matrix_transpose, min_rank=2),
    _view("moveaxis", "permute", np.moveaxis, Param("source", "axes"), Param("destination", "axes"), min_rank=1),
    _view("flip", "flip", np.flip, Param("axis", "axes", None), traits=Trait.REINDEXES),
    _view("broadcast_to", "broadcast", np.broadcast_to, SHAPE, traits=Trait.REINDEXES),
    _mover("copy", same_type, np.copy, X),
    _mover("roll", _roll_rule, np.roll, X, Param("shift", "ints"), Param("axis", "axes", None), traits=Trait.REINDEXES),
    _mover(
        "repeat",
        _repeat_rule,
        np.repeat,
        X,
        Param("repeats", "int", samples=(2, 2, 3, 1, 0)),
        Param("axis", "axis", None),
    ),
    _mover(
        "tile",
        _tile_rule,
        lambda x, repetitions: np.tile(x, repetitions),
        X,
        Param("repetitions", "shape"),
        traits=Trait.REINDEXES,
    ),
    _mover(
        "pad",
        _pad_rule,
        _pad,
        X,
        Param("pad_width", "pad_width"),
        Param("mode", "word", "constant"),
        Param("constant_values", "scalar", None),
        traits=Trait.REINDEXES,
        min_rank=1,
    ),
    _mover(
        "concat",
        _concat_rule,
        lambda *xs, axis: np.concatenate(xs, axis),
        ARRAYS,
        Param("axis", "axis", 0),
        traits=Trait.COMMON | Trait.REINDEXES,
    ),
    _mover(
        "stack",
        _stack_rule,
        lambda *xs, axis: np.stack(xs, axis),
        ARRAYS,
        Param("axis", "new_axis", 0),
        bug_group="concat",
    ),
    _triangle("tril"),
    _triangle("triu"),
    _filled("zeros_like", 0, X, LIKE_DTYPE),
    _filled("ones_like", 1, X, LIKE_DTYPE),
    _filled("full_like", None, X, FILL, LIKE_DTYPE),
    _filled("zeros", 0, SHAPE, NEW_DTYPE),
    _filled("ones", 1, SHAPE, NEW_DTYPE),
    _filled("full", None, SHAPE, FILL, NEW_DTYPE),
    Op(
        "arange",
        "creation",
        (
            Param("start", "int"),
            Param("stop", "int", None),
            Param("step", "int", 1),
            Param("dtype", "dtype", "int64", shown_by_result=True),
        ),
        _arange_rule,
        _arange,
        CustomRule(),
    ),
]
