"""Ops that combine elements along axes: reductions, scans and matrix products."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import KEEPDIMS, Composite, CustomRule, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import Axes, broadcast, normal_axes, only_axis, reduced, with_size
from fuzzer.graph.types import DTYPES, FLOATS, NUMBERS, Array, GraphError, TensorType, cast, holds_floats

AXES = Param("axis", "axes", None)
ONE_AXIS = Param("axis", "axis", None)
DTYPE = Param("dtype", "dtype", None, shown_by_result=True)
# The reference may have to form every product, at some tens of nanoseconds each.
MAX_PRODUCTS = 2**27


def reduced_count(shape: tuple[int, ...], axis: Axes) -> int:
    return math.prod(shape[index] for index in normal_axes(axis, len(shape)))


def _total_dtype(x: TensorType, dtype: str | None) -> str:
    if (dtype or x.dtype) == "bool":
        raise GraphError('a total cannot be bool; give a numeric dtype, such as dtype="int64"')
    return dtype or x.dtype


def _total_rule(x: TensorType, axis: Axes, dtype: str | None, keepdims: bool) -> TensorType:
    return TensorType(reduced(x.shape, axis, keepdims), _total_dtype(x, dtype))


def _scan_rule(x: TensorType, axis: int | None, dtype: str | None, include_initial: bool) -> TensorType:
    axis = only_axis(axis, x.rank)
    return TensorType(with_size(x.shape, axis, x.shape[axis] + include_initial), _total_dtype(x, dtype))


def _reduction_rule(dtype: str | None = None, *, needs_elements: bool = False) -> Callable[..., TensorType]:
    def rule(x: TensorType, axis: Axes, keepdims: bool, correction: float = 0) -> TensorType:
        count = reduced_count(x.shape, axis)
        if needs_elements and count == 0:
            raise GraphError(f"there is no element to choose in an empty axis of {x}")
        if correction and not 0 < correction < count:
            raise GraphError(f"correction must be at least 0 and less than the {count} elements reduced")
        return TensorType(reduced(x.shape, axis, keepdims), dtype or x.dtype)

    return rule


def _in_dtype(function: Callable[..., Array]) -> Callable[..., Array]:
    """As in NumPy, `dtype=` casts each element before any is combined."""

    def meaning(x: Array, dtype: str | None, **attrs: Any) -> Array:
        x = x if dtype is None else cast(x, dtype)
        return function(x.astype(np.float64) if holds_floats(x) else x, **attrs)

    return meaning


def _mean(xp: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    return xp.divide(xp.sum(x, axis=axis, keepdims=keepdims), reduced_count(x.shape, axis))


def _var(xp: Any, x: Any, axis: Axes, correction: float, keepdims: bool) -> Any:
    squares = xp.square(xp.subtract(x, xp.neutral_shift(xp.mean(x, axis=axis, keepdims=True))))
    return xp.divide(xp.sum(squares, axis=axis, keepdims=keepdims), reduced_count(x.shape, axis) - correction)


def _std(xp: Any, x: Any, **attrs: Any) -> Any:
    return xp.sqrt(xp.var(x, **attrs))


def _norm_rule(x: TensorType, axis: Axes, keepdims: bool, ord: float) -> TensorType:
    if ord not in (1, 2, math.inf):
        raise GraphError("ord must be 1, 2 or inf")
    return _reduction_rule(needs_elements=ord == math.inf)(x, axis, keepdims)


def _vector_norm(xp: Any, x: Any, ord: float, **along: Any) -> Any:
    if ord != 2:
        return (xp.sum if ord == 1 else xp.max)(xp.abs(x), **along)
    root = xp.sqrt(xp.sum(xp.square(x), **along))
    # The norm of one element may be taken without squaring it, and then cannot overflow.
    return xp.either(root, lambda: xp.sum(xp.abs(x), **along)) if reduced_count(x.shape, along["axis"]) == 1 else root


def _count_nonzero(xp: Any, x: Any, **attrs: Any) -> Any:
    return xp.sum(xp.astype(x, dtype="bool"), dtype="int64", **attrs)


def _any(xp: Any, x: Any, **attrs: Any) -> Any:
    return xp.greater(xp.count_nonzero(x, **attrs), 0)


def _all(xp: Any, x: Any, **attrs: Any) -> Any:
    return xp.logical_not(xp.any(xp.logical_not(xp.astype(x, dtype="bool")), **attrs))


def _matmul_rule(x1: TensorType, x2: TensorType) -> TensorType:
    if x1.rank == 0 or x2.rank == 0:
        raise GraphError("operands need rank 1 or more")
    if x1.shape[-1] != x2.shape[-min(2, x2.rank)]:
        raise GraphError(f"the inner sizes of {x1.shape} and {x2.shape} differ")
    columns = x2.shape[-1:] if x2.rank > 1 else ()
    result = TensorType(broadcast(x1.shape[:-2], x2.shape[:-2]) + x1.shape[-2:-1] + columns, x1.dtype)
    if result.size * x1.shape[-1] > MAX_PRODUCTS:
        raise GraphError(f"this is past the limit of {MAX_PRODUCTS:,} multiplications in one product")
    return result


def _total(name: str, function: Callable[..., Array], **more: Any) -> Op:
    return Op(name, "reduction", (X, AXES, DTYPE, KEEPDIMS), _total_rule, _in_dtype(function), CustomRule(), **more)


def _scan(name: str, function: Callable[..., Array], **more: Any) -> Op:
    params = (X, ONE_AXIS, DTYPE, Param("include_initial", "flag", False))
    return Op(name, "scan", params, _scan_rule, _in_dtype(function), CustomRule(), min_rank=1, **more)


def _extreme(name: str) -> Op:
    rule = _reduction_rule(needs_elements=True)
    return Op(name, "reduction", (X, AXES, KEEPDIMS), rule, getattr(np, name), CustomRule(), NUMBERS, bug_group="max")


def _position(name: str) -> Op:
    rule = _reduction_rule("int64", needs_elements=True)
    return Op(
        name, "reduction", (X, ONE_AXIS, KEEPDIMS), rule, getattr(np, name), CustomRule(), NUMBERS, bug_group="argmax"
    )


def _spread(name: str, expand: Callable[..., Any]) -> Op:
    params = (X, AXES, Param("correction", "number", 0, samples=(0, 0, 1)), KEEPDIMS)
    return Op(
        name, "reduction", params, _reduction_rule(), None, Composite(expand, fused=True), FLOATS, bug_group="var"
    )


def _summary(name: str, expand: Callable[..., Any], dtype: str, bug_group: str | None = None) -> Op:
    return Op(
        name,
        "reduction",
        (X, AXES, KEEPDIMS),
        _reduction_rule(dtype),
        None,
        Composite(expand),
        DTYPES,
        bug_group=bug_group,
    )


OPS = [
    _total("sum", np.sum, traits=Trait.COMMON | Trait.CROSSES_ZERO),
    _total("prod", np.prod),
    Op(
        "mean",
        "reduction",
        (X, AXES, KEEPDIMS),
        _reduction_rule(),
        None,
        Composite(_mean),
        FLOATS,
        traits=Trait.CROSSES_ZERO,
    ),
    _spread("var", _var),
    _spread("std", _std),
    Op(
        "vector_norm",
        "reduction",
        (X, AXES, KEEPDIMS, Param("ord", "number", 2, samples=(2, 2, 2, 1, math.inf))),
        _norm_rule,
        None,
        Composite(_vector_norm),
        FLOATS,
        about="The standard's, for an `ord` of 1, 2 or `inf`.",
    ),
    _extreme("max"),
    _extreme("min"),
    _position("argmax"),
    _position("argmin"),
    _summary("any", _any, "bool", bug_group="any"),
    _summary("all", _all, "bool", bug_group="any"),
    _summary("count_nonzero", _count_nonzero, "int64"),
    _scan("cumulative_sum", np.cumulative_sum, traits=Trait.CROSSES_ZERO),
    _scan("cumulative_prod", np.cumulative_prod),
    Op(
        "matmul",
        "matmul",
        (Param("x1", "tensor"), Param("x2", "tensor")),
        _matmul_rule,
        np.matmul,
        CustomRule(),
        NUMBERS,
        "@",
        products=lambda result, x1, _x2: [(result.size, x1.shape[-1])],
        traits=Trait.CROSSES_ZERO,
        min_rank=1,
    ),
]
