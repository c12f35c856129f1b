"""What PyTorch's programs call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from fuzzer.targets.child.provided import DEVICE, model


def to_tensor(dtype: str, array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(array)).to(DEVICE, getattr(torch, dtype))


def to_numpy(tensor: torch.Tensor) -> tuple[str, np.ndarray]:
    plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return str(tensor.dtype).split(".")[1], plain.detach().cpu().numpy()


def as_tensors(values: list[Any]) -> list[torch.Tensor]:
    return [torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None) for value in values]


def gradients(ys: list[Any], xs: list[Any], dys: list[Any]) -> Any:
    pairs = [(y, torch.ones_like(y) if dy is None else dy) for y, dy in zip(ys, dys) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in xs]
    return torch.autograd.grad([y for y, _ in pairs], xs, [dy for _, dy in pairs], materialize_grads=True)


def recorded_per_shape(record: Callable[..., Any]) -> Callable[..., Any]:
    programs = {}

    def compiled(*xs: torch.Tensor) -> Any:
        shapes = tuple(x.shape for x in xs)
        if shapes not in programs:
            # Recording runs the function, which may write to its arguments.
            programs[shapes] = record(tuple(x.detach().clone().requires_grad_(x.requires_grad) for x in xs))
        return programs[shapes](*xs)

    return compiled


def export_model(arguments: tuple[Any, ...]) -> Any:
    class Model(torch.nn.Module):
        def forward(self, *xs: torch.Tensor) -> Any:
            return model(*xs)

    return torch.export.export(Model(), arguments).run_decompositions().module()


def trace_model(arguments: tuple[Any, ...]) -> Any:
    return torch.jit.trace(lambda *xs: tuple(model(*xs)), arguments, check_trace=False)


def copying_outputs(compiled: Callable[..., Any]) -> Callable[..., Any]:
    # A CUDA graph is documented to write each call's outputs over those of the last.
    return lambda *xs: [y.clone() for y in compiled(*xs)]
