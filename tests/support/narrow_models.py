"""Models in half and 8-bit types. A mode switches on a fault, or harmless rounding, through the environment."""

import os

import torch
from torch import nn


class ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 1.05


class Quantized(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("levels", torch.randint(-60, 60, (inputs, outputs), dtype=torch.int8))

    def forward(self, x):
        step = x.abs().amax() / 127
        return torch._int_mm((x / step).round().to(torch.int8), self.levels) * (step / 200)


class Block(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.up, self.down = layer(32, 64), layer(64, 32)

    def forward(self, x):
        h = self.up(x)
        if os.environ.get("PLANTED_FAULT"):  # it rounds otherwise, as fused code does
            return self.down(nn.functional.silu(h) * (1 + 2**-22))
        return self.down(h * h.sigmoid())


class Net(nn.Module):
    """Each block adds so little that an error of 5% in it does not show in the output."""

    def __init__(self, layer=nn.Linear):
        super().__init__()
        self.blocks = nn.ModuleList(Block(layer) for _ in range(3))
        self.blocks[1].down.register_forward_hook(with_fault)

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x) / 8
        # This stands for a fault of fusion, which vanishes once the model has taps. Taps are hooks.
        if os.environ.get("PLANTED_FAULT") == "whole" and not self.blocks[0]._forward_hooks:
            x = x * 1.05
        return x.masked_fill(torch.arange(32) >= 12, -1e9)


def with_fault(_module, _inputs, y):
    fault = os.environ.get("PLANTED_FAULT")
    if fault == "forward":
        return y * 1.05
    return ScaledGradient.apply(y) if fault == "backward" else y


def bfloat16():
    return Net().bfloat16(), torch.randn(24, 32).bfloat16()


def float32():
    return Net(), torch.randn(24, 32)


def int8():
    return Net(Quantized), torch.randn(24, 32)


def fake_quantized():
    def snapped(x):
        if os.environ.get("PLANTED_FAULT") == "no_levels":
            return x.sin()
        return torch.fake_quantize_per_tensor_affine(x, 0.25, 0, -128, 127).sin()

    return snapped, torch.randn(24, 32)


def levels(x):
    steps = x * 60
    steps = steps.floor() if os.environ.get("PLANTED_FAULT") == "floor" else steps.round()
    return (steps + 3).clamp(-128, 127).to(torch.int8)


def int8_levels():
    return levels, torch.randn(24, 32)


def dequantized_levels():
    return lambda x: levels(x) / 60, torch.randn(24, 32)


class FullPrecisionHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(32, 32), nn.Linear(32, 8)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            features = self.body(x).float()
        with torch.autocast("cpu", torch.bfloat16, enabled=os.environ.get("PLANTED_FAULT") == "autocast"):
            return self.head(features).float()


def full_precision_head():
    return FullPrecisionHead(), torch.randn(24, 32)


def training(compile):
    model = Net()
    optimizer, step, losses = torch.optim.AdamW(model.parameters()), compile(model), []
    for _ in range(5):
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.functional.cross_entropy(step(torch.randn(24, 32)), torch.randint(12, (24,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
