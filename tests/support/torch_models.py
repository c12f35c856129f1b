"""The tests' PyTorch models. As a script, it exports one of them to the file that is named."""

import sys

import torch
from torch import nn


class Net(nn.Module):
    """With a weight that is captured, a buffer, a residual write, a float mask and an op of several results."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(80, 80), nn.BatchNorm1d(80), nn.Linear(80, 4)

    def forward(self, x, mask):
        h = self.norm(self.first(x))
        h += x
        h = torch.softmax(h + (1 - mask) * -1e38, -1)
        return {"best": torch.tanh(self.last(h)).max(0)[0], "count": len(x)}


def net():
    return Net().eval(), {"x": torch.randn(3, 80), "mask": (torch.rand(3, 80) < 0.8).float()}


def with_complex_numbers():
    return (lambda x: torch.fft.rfft(x.exp()).abs().sin()), torch.randn(8)


def other_when_compiled():
    def model(x):
        is_compiled = torch.compiler.is_dynamo_compiling()
        return x.sin() + is_compiled

    return model, torch.randn(4)


def other_when_exported():
    return (lambda x: x.sin() + torch.compiler.is_exporting()), torch.randn(4)


def that_raises():
    return nn.Linear(3, 3), torch.randn(4)


def that_lacks_a_package():
    import no_such_package

    return no_such_package


def that_returns_no_pair():
    return nn.Linear(3, 3)


if __name__ == "__main__":
    model, inputs = net()
    torch.export.save(torch.export.export(model, (), inputs), sys.argv[1])
