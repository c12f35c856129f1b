"""Makes shadow runs cheap for a model's large tensors. Drawing a number for each weight would take most of a run."""

import functools
from typing import Any

import numpy as np
import torch

from fuzzer.targets.frameworks.torch.runtime.undefined import name_of, tensors_in

LARGE = 2**16  # a tensor of more elements than this
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward")
STRETCH = 2**17  # so many elements take their noise from one stretch of the pool


def is_large(tensor: torch.Tensor) -> bool:
    return tensor.numel() > LARGE


def large_factors(op: Any, args: Any) -> list[torch.Tensor]:
    """The largest operand of a product, if it is large. It needs no noise of its own.

    Each term of the product's sums has an element of another operand too, whose noise moves that term as much.
    """
    if name_of(op) not in PRODUCTS:
        return []
    largest = max(tensors_in(args), key=torch.Tensor.numel, default=None)
    return [largest] if largest is not None and is_large(largest) else []


def has_no_mask(tensor: torch.Tensor, noise: Any) -> bool:
    least = tensor.min()
    return not (least.isnan() or noise.is_masked(least))


@functools.cache
def pool_of_draws() -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, 4 * STRETCH))


@functools.lru_cache(16)
def pool_of_factors(size: float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return (1 + size * pool_of_draws()).to(device, torch.promote_types(dtype, torch.float32))


def scale_randomly(tensor: torch.Tensor, size: float, generator: np.random.Generator) -> torch.Tensor:
    """Multiplies each element, in place, by a number within `size` of 1, and gives the tensor.

    Each stretch of the tensor starts at a random place in the pool, so an element gets another factor in every run.
    """
    factors = pool_of_factors(size, tensor.dtype, tensor.device)
    in_memory_order = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    dense = in_memory_order.contiguous()
    for stretch in dense.view(-1).split(STRETCH):
        start = int(generator.integers(len(factors) - STRETCH))
        stretch.mul_(factors[start : start + len(stretch)])
    if dense is not in_memory_order:
        in_memory_order.copy_(dense)
    return tensor
