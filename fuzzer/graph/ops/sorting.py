"""Sorting, and the largest few."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import Composite, CustomRule, Op, Param, X
from fuzzer.graph.ops.shapes import normal_axis
from fuzzer.graph.types import NUMBERS, Array, GraphError, TensorType

ORDER = (X, Param("axis", "axis", -1), Param("descending", "flag", False))


def _order_rule(dtype: str | None) -> Callable[..., TensorType]:
    def rule(x: TensorType, axis: int, descending: bool) -> TensorType:
        normal_axis(axis, x.rank)
        return TensorType(x.shape, dtype or x.dtype)

    return rule


def _ordered(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axis, descending: np.flip(function(x, axis), axis if descending else ())


def _largest(name: str, ordering: str, dtype: str | None) -> Op:
    def rule(x: TensorType, k: int) -> TensorType:
        if x.rank == 0 or not 0 <= k <= x.shape[-1]:
            raise GraphError(f"k must be from 0 to the size of the last axis of {x}")
        return TensorType((*x.shape[:-1], k), dtype or x.dtype)

    def expand(xp: Any, x: Any, k: int) -> Any:
        return xp.getitem(getattr(xp, ordering)(x, descending=True), index=(..., slice(k)))

    return Op(name, "sorting", (X, Param("k", "int")), rule, None, Composite(expand), NUMBERS, bug_group="sort")


OPS = [
    Op("sort", "sorting", ORDER, _order_rule(None), _ordered(np.sort), CustomRule(), NUMBERS, bug_group="sort"),
    Op(
        "argsort", "sorting", ORDER, _order_rule("int64"), _ordered(np.argsort), CustomRule(), NUMBERS, bug_group="sort"
    ),
    _largest("top_k", "sort", None),
    _largest("argtop_k", "argsort", "int64"),
]
# `values, indices = top_k(x, k)` makes one node of each.
SEVERAL_RESULTS = {"top_k": ("top_k", "argtop_k"), "sort": ("sort", "argsort")}
