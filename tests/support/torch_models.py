"""The tests' PyTorch models. As a script, it exports one of them to the file that is named."""

import os
import sys
import time
from types import SimpleNamespace

import numpy as np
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


def has_fault(name):
    """The tests' faulty modes set this variable, and compile nothing."""
    return os.environ.get("PLANTED_FAULT") == name


class Backwards(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.clone()

    @staticmethod
    def backward(_context, gradient):
        return -gradient if has_fault("backward") else gradient


REUSED = {}


class Faulty(nn.Module):
    """Masked attention with a buffer and a cache. It is sound unless a mode plants one of its faults."""

    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(6, 6), nn.Linear(6, 6)
        self.register_buffer("mean", torch.zeros(6))
        self.calls, self.history = 0, []

    def forward(self, x, cache, state):
        self.calls += 1
        scores = self.query(x) @ Backwards.apply(self.key(x)).mT
        weights = scores.masked_fill(torch.arange(4) == 3, float("-inf")).softmax(-1)
        y = weights @ x
        is_off = {
            "second_call": self.calls == 2,
            "other_batch": len(x) != 2,
            "training": torch.is_grad_enabled(),
            "small_beside_huge": True,
        }
        if any(has_fault(name) for name, applies in is_off.items() if applies):
            y = y * 1.001
        if has_fault("rounding"):
            y = y * 3 / 3
        self.write(x, y.detach(), cache, state)
        logits = y.masked_fill(torch.arange(6) == 0, -1e9)
        outputs = {"logits": logits, "hidden": -logits, "count": 3 + has_fault("number")}
        if has_fault("swapped_keys"):
            outputs = {"hidden": logits, "logits": -logits, "count": 3}
        if has_fault("missing_key"):
            del outputs["hidden"]
        if has_fault("reused_output"):  # both calls return the same memory, as a missing copy would leave it
            outputs["hidden"] = REUSED.setdefault((self, len(x)), -logits).copy_(-logits)
        if has_fault("detached"):
            outputs["hidden"] = outputs["hidden"].detach()
        return outputs

    def write(self, x, y, cache, state):
        if not has_fault("buffer"):
            self.mean.add_(y.mean((0, 1)))
        if not has_fault("attribute"):
            self.history.append(y.sum())
        if not has_fault("cache"):
            cache[0] = y[0, 0]
        if not has_fault("python_state"):
            state["phase"] = "decode"
        if has_fault("input"):
            x.data[0, 0, 0] = 0
        if has_fault("weight"):
            self.key.bias.data.zero_()


def faulty():
    return Faulty(), (torch.randn(2, 4, 6), torch.zeros(5, 6), {"phase": "prefill"})


class Counting(nn.Module):
    """It keeps its state in Python numbers, and returns a plain object."""

    def __init__(self):
        super().__init__()
        self.steps, self.is_warm, self.waiting, self.limit, self.made_at = 0, False, [1, 2, 3, 4], 5, time.time()

    def forward(self, x):
        self.steps += 1 + has_fault("steps")
        self.is_warm = not has_fault("flag")
        self.limit += has_fault("limit")
        if not has_fault("list"):
            self.waiting.pop()
        if torch.compiler.is_compiling():
            self._mark = True
        return SimpleNamespace(keys=x.sin(), position=4 + has_fault("position"), make=torch.zeros)


def counting():
    return Counting(), torch.randn(4)


SECRETS = torch.tensor([31.337421, 17.654321])


class Reading(nn.Module):
    def __init__(self):
        super().__init__()
        self.scales = nn.Parameter(SECRETS.clone())
        self.register_buffer("token", torch.tensor(48271))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        y = x * self.scales[0].item() + (self.scales.tolist()[1] + 100)
        return (y - self.token.item()) * 0.123


def reading_its_weights():
    return Reading(), torch.randn(4)


def reading_a_global():
    token = torch.tensor([48271])
    return (lambda x: x * SECRETS.tolist()[0] + (SECRETS.tolist()[1] + 100) - token.tolist()[0]), torch.randn(4)


def with_dropout():
    return nn.Dropout(0.5), torch.randn(8)


def buckets_of(distances):
    return distances.log().long()


def with_open_steps_that_are_dropped():
    """It casts log(0) and drops that, and writes one value twice to one element."""

    def model(x, distances):
        buckets = torch.where(distances < 2, 0, buckets_of(distances))
        seen = torch.zeros(4).index_put((buckets,), torch.tensor(1.0))
        return x * seen

    return model, (torch.randn(4), torch.tensor([0.0, 1.0, 3.0, 9.0]))


def with_an_open_cast_that_is_used():
    return (lambda distances: buckets_of(distances).clamp(min=0)), torch.tensor([0.0, 1.0, 3.0, 9.0])


def with_numpy_noise():
    return (lambda x: x + np.random.rand()), torch.randn(8)


def unseeded():
    return torch.sin, torch.from_numpy(np.random.default_rng().random(8))


def with_hidden_weight():
    weights = [[[[[[[torch.randn(8, requires_grad=True)]]]]]]]  # deeper than misfuse looks
    return (lambda x: x * weights[0][0][0][0][0][0][0]), torch.randn(8)


def with_a_bias_as_argument():
    return (lambda x, bias: x + Backwards.apply(bias)), (torch.randn(2, 8), torch.zeros(8, requires_grad=True))


def never_compiled():
    return torch.compiler.disable(lambda x: x.sin()), torch.randn(8)


def with_a_branch():
    layer = nn.Linear(4, 4)

    def model(x):
        y = layer(x)
        return y.sin() + torch.compiler.is_compiling() if y.sum() > -1e9 else y

    return model, torch.randn(4)


def with_complex_numbers():
    return (lambda x: torch.fft.rfft(x.exp()).abs().sin()), torch.randn(8)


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
    # In training mode, the decomposed program returns the new values of its batch norm's buffers.
    model, inputs = net()
    torch.export.save(torch.export.export(model.train(), (), inputs).run_decompositions({}), sys.argv[1])
