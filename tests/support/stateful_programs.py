"""Programs that keep state outside their buffers. A test plants a fault through the variable PLANTED_FAULT."""

import logging
import os

import torch
from torch import nn


def planted(fault):
    return os.environ.get("PLANTED_FAULT") == fault


class Meter:
    __slots__ = ("peaks", "stage")

    def __init__(self):
        self.peaks, self.stage = {"train": []}, "new"


class Metered(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.meter, self.log = nn.Linear(4, 4), Meter(), logging.getLogger("metered")
        self.sizes, self.vocabulary = {}, {f"word{number}": number for number in range(1000)}

    def forward(self, x):
        y = self.layer(x)
        self.meter.peaks["train"].append(y.detach().amax(0) + planted("nested"))
        self.meter.stage = "cold" if planted("string") else "warm"
        self.penalty = y.detach().abs().sum() if planted("detached") else y.abs().sum()
        self.sizes[id(self)] = len(x)
        if planted("marks"):
            self._traced_by = "a compiler"
            self.log.debug("This fills the logger's cache.")
        return y


def keeping(compile):
    model, spare, steps = Metered(), nn.Parameter(torch.ones(4)), 0
    optimizer = torch.optim.SGD([*model.parameters(), spare], lr=0.1, weight_decay=0.1)

    def step(x):
        nonlocal steps
        steps += 2 if planted("closure") else 1
        optimizer.param_groups[0]["lr"] /= 3 if planted("rate") else 2
        return model(x) + (spare * 0 if planted("zero_gradient") else 0)

    compile(step)(torch.randn(3, 4)).sum().backward()
    optimizer.step()


def refusing(compile):
    def refuse(_x):
        raise (TypeError if planted("other_error") else OverflowError)("too large")

    try:
        compile(refuse)(torch.ones(2))
    except Exception:
        return "refused"
    return "accepted"


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = nn.Parameter(torch.ones(2))

    def forward(self, x):
        return x + self.shift + torch.compiler.is_compiling()


def compiling_by_itself(compile):
    own = torch.compile(Shifted(), backend="eager")
    return own(compile(torch.sin)(torch.ones(2))), own.state_dict()
