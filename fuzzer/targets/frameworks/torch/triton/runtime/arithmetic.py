"""Mends where Triton's interpreter computes otherwise than a GPU, and makes its reductions fast enough to fuzz."""

from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle


def numbers_in(handle: Any) -> np.ndarray:
    # The interpreter keeps a bfloat16 as its bits, and would compute with those.
    if handle.dtype.scalar == tl.bfloat16:
        return np.left_shift(handle.data, 16, dtype=np.uint32).view(np.float32)
    return handle.data


def handle_of(numbers: np.ndarray, dtype: Any) -> Any:
    if dtype == tl.bfloat16:
        rounded = torch.from_numpy(np.array(numbers, np.float32)).bfloat16()
        return Handle(rounded.view(torch.int16).numpy().view(np.uint16), dtype)
    return Handle(numbers.astype(interpreter._get_np_dtype(dtype), copy=False), dtype)


def binary(_builder: Any, a: Any, b: Any, function: Any) -> Any:
    if a.dtype.scalar == tl.int1 and function in (np.add, np.subtract):
        function = np.not_equal  # one bit wraps round, where NumPy's bool saturates
    result = function(numbers_in(a), numbers_in(b))
    return handle_of(result, tl.int1 if result.dtype == bool else a.dtype.scalar)


def fused_multiply_add(_builder: Any, a: Any, b: Any, c: Any) -> Any:
    return handle_of(numbers_in(a).astype(np.longdouble) * numbers_in(b) + numbers_in(c), c.dtype.scalar)


Builder.binary_op, Builder.create_fma = binary, fused_multiply_add
Builder.unary_op = lambda _, x, function: handle_of(function(numbers_in(x)), x.dtype.scalar)
Builder.cast_impl = Builder.create_fp_to_fp = lambda _, x, to, _rounding=None: handle_of(numbers_in(x), to.scalar)
Builder.get_bf16 = lambda _, number: handle_of(np.array([number]), tl.bfloat16)
Builder.create_maxnumf = lambda builder, a, b: binary(builder, a, b, np.fmax)
Builder.create_minnumf = lambda builder, a, b: binary(builder, a, b, np.fmin)


def combined(op: Any, tensors: Any, earlier: list[np.ndarray], later: list[np.ndarray]) -> list[np.ndarray]:
    """The kernel's own combining function, on whole arrays at once."""
    shape, dtypes = earlier[0].shape, [tensor.dtype for tensor in tensors] * 2
    operands = [
        tl.tensor(Handle(x, dtype), tl.block_type(dtype, list(shape))) for x, dtype in zip(earlier + later, dtypes)
    ]
    results = op.combine_fn(*operands)
    return [np.broadcast_to(y.handle.data, shape) for y in ([results] if isinstance(results, tl.tensor) else results)]


def reduce_in_halves(op: Any, tensors: Any) -> list[Any]:
    """Every axis of a block is a power of two long."""
    tensors, axis = op.unravel(tensors, tl.core._unwrap_if_constexpr(op.axis))
    arrays = [tensor.handle.data for tensor in tensors]
    while arrays[0].shape[axis] > 1:
        halves = [np.split(x, 2, axis) for x in arrays]
        arrays = combined(op, tensors, [half[0] for half in halves], [half[1] for half in halves])
    return [op.to_tensor(x if op.keep_dims else x.squeeze(axis), tensor.dtype) for x, tensor in zip(arrays, tensors)]


def scan_by_doubling(op: Any, tensors: Any) -> list[Any]:
    arrays, axis, distance = [tensor.handle.data for tensor in tensors], tl.core._unwrap_if_constexpr(op.axis), 1
    places = np.indices(arrays[0].shape)[axis]
    while distance < arrays[0].shape[axis]:
        totals = combined(op, tensors, [np.roll(x, distance, axis) for x in arrays], arrays)
        arrays, distance = [np.where(places < distance, x, total) for x, total in zip(arrays, totals)], 2 * distance
    return [op.to_tensor(x, tensor.dtype) for x, tensor in zip(arrays, tensors)]


def scan(op: Any, tensors: Any) -> list[Any]:
    def turned(tensor: Any) -> Any:
        return op.to_tensor(np.flip(tensor.handle.data, op.axis), tensor.dtype) if op.reverse else tensor

    return [turned(total) for total in scan_by_doubling(op, [turned(tensor) for tensor in tensors])]


# These also replace the interpreter's short cuts through NumPy, which take a bfloat16's bits for its value.
interpreter.ReduceOps.apply_impl, interpreter.ScanOps.apply_impl = reduce_in_halves, scan
