"""Pieces that shape rules share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.types import GraphError, Shape, TensorType

Axes = int | tuple[int, ...] | None
MAX_WINDOW = 256  # the reference takes one slice for each element of a window


def as_tuple(value: int | tuple[int, ...]) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normal_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Non-negative axes in the order given. None means all of them."""
    if axes is None:
        return tuple(range(rank))
    normal = tuple(normal_axis(axis, rank) for axis in as_tuple(axes))
    if len(set(normal)) < len(normal):
        raise GraphError(f"axis {axes} names an axis twice")
    return normal


def only_axis(axis: int | None, rank: int) -> int:
    """For ops whose axis may be left out on a vector."""
    if axis is None and rank != 1:
        raise GraphError(f"axis is needed for rank {rank}")
    return normal_axis(axis or 0, rank)


def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        wide = set(sizes) - {1}
        if len(wide) > 1:
            raise GraphError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(wide.pop() if wide else 1)
    return tuple(result)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reduced(shape: Shape, axes: Axes, keepdims: bool) -> Shape:
    gone = normal_axes(axes, len(shape))
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keepdims or axis not in gone)


def same_type(x: TensorType, **_: Any) -> TensorType:
    return x


def broadcast_type(*operands: TensorType | None, **_: Any) -> TensorType:
    present = [operand for operand in operands if operand is not None]
    return TensorType(broadcast(*(operand.shape for operand in present)), present[-1].dtype)


def as_numpy_does(meaning: Callable[..., Any]) -> Callable[..., TensorType]:
    """The shape rule of a view: NumPy works it out on an array that is never touched."""

    def rule(x: TensorType, **attrs: Any) -> TensorType:
        try:
            return TensorType(np.shape(meaning(np.empty(x.shape, np.int8), **attrs)), x.dtype)
        except (ValueError, IndexError, TypeError, OverflowError) as error:
            raise GraphError(f"{error} (the operand is {x})") from None

    return rule
