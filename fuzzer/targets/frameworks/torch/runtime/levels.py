"""Tells the shadows which steps of a quantization are exact.

Noise on the result of `round` would turn 5 into 4.9999, and a cast to int8 would then give 4. Half of all levels would
move, and the shadows would excuse a compiler that quantizes in another way.
"""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzzer.targets.frameworks.torch.runtime.undefined import has_memory, name_of


def gives_levels(op: Any, kwargs: Any) -> bool:
    """Whether the op's result is exactly a whole number, whatever rounding has done to its operand."""
    return name_of(op) in ("round", "floor", "ceil", "trunc") and not kwargs.get("decimals")


def is_exact_on_levels(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether the op shifts, clamps or stores whole numbers, which no correct kernel rounds."""
    name, dtype = name_of(op), kwargs.get("dtype")
    is_cast_to_integer = name == "_to_copy" and dtype is not None and not (dtype.is_floating_point or dtype.is_complex)
    if not (is_cast_to_integer or name in ("add", "sub", "clamp", "clamp_min", "clamp_max")):
        return False
    operands = tree_leaves((args, kwargs))
    floats = [x for x in operands if has_memory(x) and x.is_floating_point()]
    if not floats or any(x.element_size() == 1 for x in floats):
        return False
    largest = 1 / max(torch.finfo(x.dtype).eps for x in floats)  # the sum of two such numbers is still exact
    return "alpha" not in kwargs and all(is_whole(operand, largest) for operand in operands)


def is_whole(value: Any, largest: float) -> bool:
    if isinstance(value, (int, float)):
        return abs(value) <= largest and value == round(value)
    if not torch.is_tensor(value):
        return not isinstance(value, complex)
    if not has_memory(value) or value.is_complex():
        return False
    parts = (value.flatten()[:8], value)  # most tensors already fail in their first elements
    return all(bool((part == part.double().round().clamp(-largest, largest)).all()) for part in parts)
