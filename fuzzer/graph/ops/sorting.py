"""Sorting, and the largest few."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import Composite, CustomRule, Op, Param, X
from fuzzer.graph.ops.shapes import normal_axis
from fuzzer.graph.types import NUMBERS, Array, GraphError, TensorType

ORDER = (X, Param("axis", "axis", -1), Param("descending", "flag", False))
_SHARED: dict[str, Any] = {"bug_group": "sort", "min_rank": 1}


def _order_rule(dtype: str | None) -> Callable[..., TensorType]:
    def rule(x: TensorType, axis: int, descending: bool) -> TensorType:
        normal_axis(axis, x.rank)
        return TensorType(x.shape, dtype or x.dtype)

    return rule


def _ordered(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axis, descending: np.flip(function(x, axis), axis if descending else ())


def _largest(name: str, ordering: str, dtype: str | None, **more: Any) -> Op:
    def rule(x: TensorType, k: int) -> TensorType:
        if x.rank == 0 or not 0 <= k <= x.shape[-1]:
            raise GraphError(f"k must be from 0 to the size of the last axis of {x}")
        return TensorType((*x.shape[:-1], k), dtype or x.dtype)

    def expand(xp: Any, x: Any, k: int) -> Any:
        return xp.getitem(getattr(xp, ordering)(x, descending=True), index=(..., slice(k)))

    return Op(
        name,
        "sorting",
        (X, Param("k", "int", shown_by_result=True)),
        rule,
        None,
        Composite(expand),
        NUMBERS,
        **_SHARED,
        **more,
    )


OPS = [
    Op(
        "sort",
        "sorting",
        ORDER,
        _order_rule(None),
        _ordered(np.sort),
        CustomRule(),
        NUMBERS,
        **_SHARED,
        further_results=("argsort",),
        about="`values, indices = sort(x)` also gives the result of `argsort`, from one node.",
    ),
    Op("argsort", "sorting", ORDER, _order_rule("int64"), _ordered(np.argsort), CustomRule(), NUMBERS, **_SHARED),
    _largest(
        "top_k",
        "sort",
        None,
        further_results=("argtop_k",),
        about="The `k` largest along the last axis, in order. `values, indices = top_k(x, k)` gives both at once.",
    ),
    _largest("argtop_k", "argsort", "int64", about="The indices of the values of `top_k`."),
]
