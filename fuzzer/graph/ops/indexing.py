"""Indexing and slicing, to read and to write."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import CustomRule, DataMovement, Family, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import as_numpy_does, broadcast, normal_axis, only_axis, with_size
from fuzzer.graph.types import DTYPES, NUMBERS, Array, GraphError, Shape, TensorType

Index = tuple[Any, ...]
INDEX = Param("index", "index")
INDICES = Param("indices", "indices", constrained=True)
WRITE = (X, INDEX, Param("value", "value"))
ALL = slice(None)


def axis_index(rank: int, axis: int, start: int | None, stop: int | None, step: int | None) -> Index:
    """The index that slice_axis means. A negative axis is counted from the end, behind an ellipsis."""
    normal_axis(axis, rank)
    part = slice(start, stop, step)
    return (..., part, *[ALL] * (-axis - 1)) if axis < 0 else (*[ALL] * axis, part)


def expand_ellipsis(index: Index, rank: int) -> Index:
    """The same index with one entry for each axis, besides its Nones, and no ellipsis."""
    missing = (ALL,) * (rank - sum(entry is not None and entry is not ... for entry in index))
    if ... not in index:
        return index + missing
    at = index.index(...)
    return index[:at] + missing + index[at + 1 :]


def _getitem(x: Array, index: Index) -> Array:
    return x[index]


def _slice_axis(x: Array, **attrs: Any) -> Array:
    return x[axis_index(x.ndim, **attrs)]


def _slice_update(x: Array, value: Array, index: Index) -> Array:
    updated = np.array(x, order="C")
    updated[index] = value
    return updated


def region_shape(x: TensorType, index: Index) -> Shape:
    return as_numpy_does(_getitem)(x, index=index).shape


def _write_rule(x: TensorType, value: TensorType, index: Index) -> TensorType:
    region = region_shape(x, index)
    if broadcast(region, value.shape) != region:
        raise GraphError(f"a value of shape {value.shape} does not fit a region of shape {region}")
    return x


def _check_source(x: TensorType, indices: TensorType, axis: int) -> None:
    if x.shape[axis] == 0 and indices.size:
        raise GraphError(f"there is nothing to take from the empty axis {axis} of {x}")


def _take_rule(x: TensorType, indices: TensorType, axis: int | None) -> TensorType:
    axis = only_axis(axis, x.rank)
    _check_source(x, indices, axis)
    return TensorType(x.shape[:axis] + indices.shape + x.shape[axis + 1 :], x.dtype)


def _take_along_rule(x: TensorType, indices: TensorType, axis: int) -> TensorType:
    axis = normal_axis(axis, x.rank)
    if indices.rank != x.rank:
        raise GraphError(f"indices need the rank of x, which is {x.rank}")
    _check_source(x, indices, axis)
    return TensorType(broadcast(with_size(x.shape, axis, 1), indices.shape), x.dtype)


def _take(x: Array, indices: Array, axis: int | None) -> Array:
    # An index out of range is undefined, so wrapping it is as good as anything.
    return np.take(x, indices % max(x.shape[axis or 0], 1), axis=axis or 0)


def _take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    return np.take_along_axis(x, indices % max(x.shape[axis], 1), axis)


def _scatter_rule(x: TensorType, indices: TensorType, values: TensorType, axis: int) -> TensorType:
    axis = normal_axis(axis, x.rank)
    _check_source(x, indices, axis)
    if indices.rank != 1 or values.shape != with_size(x.shape, axis, indices.size):
        raise GraphError(f"indices must be a vector, and values like {x} with one slice along the axis for each index")
    return x


def _scatter(name: str, write: Callable[..., None], family: Family, dtypes: tuple[str, ...], about: str) -> Op:
    """Writes slices of `values` at `indices`, which must not be negative, along one axis."""

    def meaning(x: Array, indices: Array, values: Array, axis: int) -> Array:
        result = np.array(x, order="C")
        write(np.moveaxis(result, axis, 0), indices % max(x.shape[axis], 1), np.moveaxis(values, axis, 0))
        return result

    params = (X, INDICES, Param("values", "tensor"), Param("axis", "axis", 0))
    return Op(name, family, params, _scatter_rule, meaning, CustomRule(), dtypes, min_rank=1, about=about)


_BOUNDS = (Param("start", "int", None), Param("stop", "int", None), Param("step", "int", None))

OPS = [
    Op(
        "getitem",
        "slicing",
        (X, INDEX),
        as_numpy_does(_getitem),
        _getitem,
        DataMovement(),
        view="index",
        bug_group="slice",
        traits=Trait.COMMON | Trait.REINDEXES,
    ),
    Op(
        "slice_axis",
        "slicing",
        (X, Param("axis", "axis"), *_BOUNDS),
        as_numpy_does(_slice_axis),
        _slice_axis,
        DataMovement(),
        view="index",
        bug_group="slice",
        traits=Trait.REINDEXES,
        min_rank=1,
        about="A slice along one axis.",
    ),
    # `x[index] = value`. Its meaning is that of slice_update, and the result goes back into x.
    Op("setitem", "write", WRITE, _write_rule, _slice_update, DataMovement(), bug_group="setitem"),
    Op(
        "slice_update",
        "slicing",
        WRITE,
        _write_rule,
        _slice_update,
        DataMovement(),
        bug_group="setitem",
        about="A copy of `x` with one region replaced. The index is written as `s_[1:]`.",
    ),
    _scatter(
        "scatter",
        operator.setitem,
        "gather",
        DTYPES,
        about="A copy of `x`, with slices of `values` written at a vector of distinct indices. No index is negative.",
    ),
    _scatter(
        "scatter_add",
        np.add.at,
        "scatter",
        NUMBERS,
        about="A copy of `x`, with slices of `values` added at a vector of indices. No index is negative.",
    ),
    Op("take", "gather", (X, INDICES, Param("axis", "axis", None)), _take_rule, _take, CustomRule(), min_rank=1),
    Op(
        "take_along_axis",
        "gather",
        (X, INDICES, Param("axis", "axis", -1)),
        _take_along_rule,
        _take_along_axis,
        CustomRule(),
        min_rank=1,
    ),
]
