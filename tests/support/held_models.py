"""PyTorch models for the tests of --reference: definitions, kernels for them, and the model of held_exports.py."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def gated(x, gate):
    return functional.gelu(x) * gate


def definition():
    return gated, (3 * torch.randn(4, 16), torch.randn(4, 16))


def kernel_with(slope):
    """Its gelu is spelled out, its arguments and its output have other names, and so have its examples other values."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return a * (1 + torch.erf(a * 0.5**0.5)) / 2 * b

        @staticmethod
        def backward(context, dy):
            a, b = context.saved_tensors
            share = (1 + torch.erf(a * 0.5**0.5)) / 2
            return dy * b * (share + a * torch.exp(-a * a / 2) * slope), dy * a * share

    return lambda a, b: {"y": Kernel.apply(a, b)}, (torch.ones(2, 2), torch.ones(2, 2))


def kernel():
    return kernel_with((2 * np.pi) ** -0.5)


def kernel_with_wrong_gradient():
    return kernel_with(0.4)


def kernel_in_half():
    return lambda x, gate: gated(x.half().float(), gate), definition()[1]


def counting():
    return lambda x: (x + 1, len(x)), torch.ones(3)


def miscounting():
    return lambda x: (x + 1, len(x) - 1), torch.ones(3)


def scenario(compile):
    return compile(gated)(*definition()[1])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc, self.act = nn.LayerNorm(8, elementwise_affine=False), nn.Linear(8, 8, False), nn.GELU()
        self.fc.weight.data = torch.from_numpy(np.random.default_rng(0).standard_normal((8, 8), np.float32))

    def forward(self, x):
        return x + self.act(self.fc(self.norm(x)) * 2)


def model():
    return nn.Sequential(Block(), nn.Tanh()).eval(), torch.randn(4, 8)


def inputs_first():
    return definition()[::-1]


def pooled(ids, mask):
    return (torch.tensor([0.5, 1, 2, 4, 8])[ids] * mask).sum(1) / ids.shape[1]


def pooling():
    return pooled, (torch.tensor([[0, 1, 2, 3], [4, 4, 2, 1]]), torch.ones(2, 4, dtype=torch.long))


def pooling_of_four():
    return lambda ids, mask: pooled(ids.reshape(len(ids), 4), mask), pooling()[1]
