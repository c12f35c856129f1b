"""CUDA's maths library, which the interpreter lacks. Compiling a kernel has checked the types of its calls already."""

from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter

from fuzzer.targets.frameworks.torch.triton.runtime.arithmetic import handle_of

SAME_NAME = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor
fmod hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc"""
OTHER_NAME = {
    "nearbyint": torch.round,
    "mul_rn": torch.mul,
    "fma": lambda a, b, c: a * b + c,
    "ldexp": lambda x, exponent: torch.from_numpy(np.ldexp(x.numpy(), exponent.long().numpy())),
    "erfcx": torch.special.erfcx,
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
}


def define(name: str, function: Any, result: Any = None) -> None:
    def call(*operands: Any) -> Any:
        tensors = [interpreter.interpreter_semantic.to_tensor(operand) for operand in operands]
        arrays, dtype = np.broadcast_arrays(*(tensor.handle.data for tensor in tensors)), result or tensors[0].dtype
        # In float64, so that the one rounding is the last. Only nextafter depends on its operands' precision.
        exact = function(*(torch.from_numpy(np.array(x, x.dtype if name == "nextafter" else float)) for x in arrays))
        is_block = any(tensor.type.is_block() for tensor in tensors)
        return tl.tensor(
            handle_of(exact.numpy(), dtype), tl.block_type(dtype, list(exact.shape)) if is_block else dtype
        )

    setattr(libdevice, name, call)


for name in (*SAME_NAME.split(), "nextafter"):
    define(name, getattr(torch, name))
for name, function in OTHER_NAME.items():
    define(name, function)
define("isnan", torch.isnan, tl.int1)
define("isinf", torch.isinf, tl.int1)
define("signbit", torch.signbit, tl.int32)
define("llrint", torch.round, tl.int64)
