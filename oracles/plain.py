"""A plain evaluation: one result that a correct implementation may give, at a small part of the envelope's cost.

Every value that it gives is inside the envelope. It notes whether some element may have no defined value, or several,
but only the envelope can say which elements those are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.data import Data
from fuzzer.graph.gradients import gradient
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops.record import Composite, DataMovement, Op
from fuzzer.graph.rewrite.unroll import without_transforms
from fuzzer.graph.types import Array, DType, GraphError, Scalar, Shape, TensorType, dtype_of
from oracles import envelope
from oracles.envelope.interval import Context, exactly
from oracles.envelope.zeros import may_send_zeros, must_be_finite

# On floats, an op of these families has a defined result whatever its operands are, if that result is a float too.
_DEFINED_ON_FLOATS = ("unary", "binary", "cast", "reduction", "scan", "matmul")


@dataclass(frozen=True)
class Evaluation:
    """One call, evaluated plainly."""

    values: list[Array | None]  # those that were asked for, each in its own dtype
    is_defined: bool  # it met no undefined element, no tied index, and no NaN or infinity in a backward pass
    is_exact: bool  # it is defined and nothing was rounded, so these are the only right values
    may_raise: bool  # another rounding may give an index or a divisor that a framework refuses


@dataclass(frozen=True, eq=False)
class _Value:
    array: Array  # floats are held as float64
    dtype: DType
    is_exact: bool = True  # nothing was rounded on the way to it

    @property
    def shape(self) -> Shape:
        return self.array.shape


class _NoResult(Exception):
    """A framework may refuse the call, or an op has no meaning in NumPy."""


def evaluate_plainly(graph: Graph, call: Mapping[str, Data], wanted: Sequence[str | None]) -> Evaluation | None:
    """Evaluates a graph that has no writes. Gives None if the call breaks a precondition or may raise."""
    xp, values = _Points(), dict[str, _Value]()
    sends_zeros, graph = may_send_zeros(graph), without_transforms(graph)
    try:
        with np.errstate(all="ignore"):
            for node in graph.split_results().nodes:
                if node.data is not None:
                    values[node.name] = xp.constant(call.get(node.name, node.data).array, node.type.dtype)
                elif node.is_gradient:
                    values[node.name] = gradient(xp, graph, node, values)
                else:
                    values[node.name] = xp.apply(node.record, node.map_operands(values.__getitem__), node.attrs)
            if sends_zeros and not all(np.isfinite(one.array).all() for one in must_be_finite(xp, graph, values)):
                xp.is_defined = False
            arrays = [values[name].array.astype(values[name].dtype.numpy) if name else None for name in wanted]
    except (_NoResult, GraphError):  # a part of a composite op may be past the limits on a tensor
        return None
    if not xp.is_defined and graph.gradients and any(node.record.family == "softmax" for node in graph.ops):
        return None  # the envelope may know the gradients behind a mask, where this has met infinity times zero
    is_exact = xp.is_defined and all(value.is_exact for value in values.values())
    return Evaluation(arrays, xp.is_defined, is_exact, xp.may_raise)


class _Points(Calculus):
    """Rounds each op's result to its dtype. The parts of a composite op are not rounded, as in most kernels."""

    def __init__(self) -> None:
        self.is_defined, self.may_raise = True, False
        self._composite_depth = 0

    def constant(self, array: Array | Scalar, dtype: str) -> _Value:
        dtype = dtype_of(dtype)
        return _Value(_held(np.asarray(array), dtype), dtype)

    def through(self, gradient: _Value, value: _Value, *, rounds: bool = False) -> _Value:
        if self.is_defined and not (np.isfinite(gradient.array).all() and np.isfinite(value.array).all()):
            self.is_defined = False
        return gradient

    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> _Value:
        data = next((arg for arg in op.data_operands(args) if isinstance(arg, _Value)), None)
        dtype = data.dtype if data else dtype_of(attrs["dtype"])
        operands = [self.constant(arg, dtype) if isinstance(arg, Scalar) else arg for arg in args]
        if isinstance(op.error, Composite):
            return self._composite(op, op.error, operands, attrs)
        if op.numpy is None:
            raise _NoResult
        is_exact = all(operand.is_exact for operand in operands if operand)
        arrays = [operand and operand.array for operand in operands]
        if isinstance(op.error, DataMovement) or op.name == "where":
            return _Value(np.asarray(op.numpy(*arrays, **attrs)), dtype, is_exact)
        result_dtype = _result_dtype(op, operands, attrs, dtype)
        if not self._is_surely_defined(op, operands, attrs, dtype, result_dtype):
            self._check_by_envelope_rule(op, operands, attrs)
        result = np.asarray(op.numpy(*arrays, **attrs))
        if self._composite_depth and result_dtype.is_float and op.family != "cast":
            return _Value(result.astype(np.float64, copy=False), result_dtype, is_exact=False)
        return _Value(_held(result, result_dtype), result_dtype, is_exact and not result_dtype.is_float)

    def _composite(self, op: Op, record: Composite, operands: Sequence[Any], attrs: Mapping[str, Any]) -> _Value:
        self._composite_depth += 1
        if not all(condition.holds(self, *operands, **attrs).array for condition in op.preconditions):
            raise _NoResult
        result: _Value = record.expand(self, *operands, **attrs)
        self._composite_depth -= 1
        if self._composite_depth:
            return result
        return _Value(_held(result.array, result.dtype), result.dtype, result.is_exact)

    def _is_surely_defined(
        self, op: Op, operands: Sequence[Any], attrs: Mapping[str, Any], dtype: DType, result_dtype: DType
    ) -> bool:
        """Whether the op is one of the common ones that need no envelope rule to tell."""
        if op.preconditions:
            raise _NoResult
        if op.family in ("comparison", "creation") or (dtype.is_float and result_dtype == "bool"):
            return True
        if dtype.is_float and result_dtype.is_float and op.family in _DEFINED_ON_FLOATS:
            return True
        for param, operand in zip(op.operand_params(len(operands)), operands, strict=True):
            if operand and param.is_constrained(dtype) and not (operand.is_exact and self.is_defined):
                self.may_raise = True
        if op.name == "scatter_add" and dtype.is_float:  # every backward pass through a view has one
            x, indices, _ = operands
            return bool(((indices.array >= 0) & (indices.array < x.shape[attrs["axis"]])).all())
        return False

    def _check_by_envelope_rule(self, op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """Applies the op's own rule to single values, since it knows where the op is undefined."""
        context = Context()
        points = [operand and exactly(operand.array, operand.dtype) for operand in operands]
        result = envelope.apply(context, op, points, attrs)
        if context.may_raise:
            raise _NoResult
        if context.undefined or not (result.is_float or result.is_point.all()):
            self.is_defined = False


def _result_dtype(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any], dtype: DType) -> DType:
    if op.family in ("unary", "binary"):
        return dtype
    types = (operand and TensorType(operand.shape, operand.dtype) for operand in operands)
    return op.infer_type(*types, **attrs).dtype


def _held(array: Array, dtype: DType) -> Array:
    """Rounds to the dtype, and gives floats as float64."""
    array = array.astype(dtype.numpy, copy=False)
    return array.astype(np.float64, copy=False) if dtype.is_float else array
