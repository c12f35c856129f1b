"""Runs a program that has half or 8-bit types as if all of it were in float32.

Every tensor keeps its dtype, so the program takes the same path and draws the same numbers as it does in eager. The
value before rounding is kept beside the tensor, and the next op reads that. A result is thus rounded only once.
"""

import contextlib
import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from fuzzer.targets.frameworks.torch.runtime.undefined import is_random, name_of, random_state, tensors_in, written_by

HALF_TYPES = (torch.float16, torch.bfloat16)
LEVEL_TYPES = (torch.int8, torch.uint8)
# The result of these has the dtype of their operands. They need not run in a half type, which is slow on many CPUs.
MATRIX_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


def quantizes(op: Any, args: Any, result: Any) -> bool:
    """Whether the op rounds floats to the levels of an 8-bit type."""
    if not any(x.is_floating_point() for x in tensors_in(args[:1])):
        return False
    if name_of(op) == "_to_copy":
        return result.dtype in LEVEL_TYPES
    return op.namespace == "quantized" or name_of(op).lstrip("_").startswith(("quantize_per", "fake_quantize"))


def without_levels(op: Any, args: Any, kwargs: Any) -> Any:
    """Runs the op on floats, and leaves out any rounding to levels. The weights stay as they were quantized."""
    name = name_of(op)
    if name == "round" and not kwargs:
        return args[0]
    if name == "_to_copy" and kwargs.get("dtype") in LEVEL_TYPES:
        return args[0].to(kwargs.get("device"))
    if name == "_int_mm":
        return args[0].float() @ args[1].float()
    if name == "linear_dynamic":
        weight, bias = torch.ops.quantized.linear_unpack(args[1])
        return torch.nn.functional.linear(args[0], weight.dequantize(), bias)
    result = op(*args, **kwargs)
    if "fake_quantize" in name and "cachemask" in name and "backward" not in name:
        levels, is_in_range = result
        return torch.where(is_in_range, args[0], levels), is_in_range
    return result


def rounded(exact: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    is_to_whole = exact.is_floating_point() and not dtype.is_floating_point
    return (exact.round() if is_to_whole else exact).to(dtype)


class Unrounded(TorchDispatchMode):
    """With `drops_levels`, activations are not quantized either."""

    def __init__(self, drops_levels: bool) -> None:
        super().__init__()
        self.drops_levels = drops_levels
        self.exact_storages: Any = weakref.WeakKeyDictionary()  # for a storage, its elements in float32

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.drops_levels and op.namespace == "quantized_decomposed":  # these are written in Python, with `round`
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        if op.is_view or torch.Tag.inplace_view in op.tags or "empty" in op.name() or not self.rounds(op, args, kwargs):
            return op(*args, **kwargs)
        written = written_by(op, args, kwargs)
        exact_args, exact_kwargs = tree_map(lambda value: self.widened(value, written), (args, kwargs))
        if op in MATRIX_PRODUCTS and all(x.dtype in HALF_TYPES for x in args):
            exact = self.run_exactly(op, exact_args, exact_kwargs)
            return self.given(torch.empty_like(exact, dtype=args[0].dtype), exact)
        state = is_random(op) and random_state()
        result = op(*args, **kwargs)
        if state and state != random_state():
            return result
        # An op that takes no float32 keeps eager's result. That brings this run nearer to eager's, and excuses nothing.
        with contextlib.suppress(RuntimeError, IndexError):
            exact = self.run_exactly(op, exact_args, exact_kwargs)
            pairs = list(zip(written, written_by(op, exact_args, exact_kwargs)))
            if not op._schema.is_mutable:
                pairs += zip(tensors_in(result), tensors_in(exact))
            for ours, its_exact in pairs:
                if ours.shape == its_exact.shape:
                    self.given(ours, its_exact)
        return result

    def rounds(self, op: Any, args: Any, kwargs: Any) -> bool:
        """Whether the op may give another result in float32."""
        operands = tensors_in(args, kwargs)
        if any(x.is_quantized for x in operands):
            return False
        dtypes = [x.dtype for x in operands] + [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.dtype)]
        if any(dtype in HALF_TYPES for dtype in dtypes):
            return True
        if not self.drops_levels:
            return False
        if name_of(op) == "_to_copy" and kwargs.get("dtype") in LEVEL_TYPES:
            return True
        is_quantizer = name_of(op) in ("round", "linear_dynamic") or "fake_quantize" in name_of(op)
        return is_quantizer or any(x.untyped_storage() in self.exact_storages for x in operands)

    def run_exactly(self, op: Any, args: Any, kwargs: Any) -> Any:
        with torch._C._DisableAutocast():
            return without_levels(op, args, kwargs) if self.drops_levels else op(*args, **kwargs)

    def widened(self, value: Any, written: list[torch.Tensor]) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float32 if value in HALF_TYPES else value
        if not tensors_in(value):
            return value
        if (exact := self.exact_view(value)) is not None:
            # Code that this mode does not see may have written to the tensor since.
            return torch.where(rounded(exact, value.dtype) == value, exact, value.float())
        if value.dtype in HALF_TYPES:
            return value.float()
        return value.clone() if any(value is one for one in written) else value

    def exact_view(self, x: torch.Tensor) -> torch.Tensor | None:
        exact = self.exact_storages.get(x.untyped_storage())
        if exact is None or len(exact) * x.element_size() != x.untyped_storage().nbytes():
            return None
        return torch.as_strided(exact, x.shape, x.stride(), x.storage_offset())

    def given(self, ours: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
        """Writes the rounded value to our tensor, and keeps the exact one beside it."""
        if ours.is_quantized:
            return ours
        ours.copy_(rounded(exact, ours.dtype))
        if exact.dtype == torch.float32 and ours.dtype != torch.float32:
            if self.exact_view(ours) is None:
                size = ours.untyped_storage().nbytes() // ours.element_size()
                self.exact_storages[ours.untyped_storage()] = exact.new_zeros(size)
            view: Any = self.exact_view(ours)
            view.copy_(exact)
        return ours
