"""Takes the place of a program's `model` and `run`, so that a mode compiles the user's model itself."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzzer.targets.child.provided import DEVICE, INPUTS, SOURCE, build, to_numpy, to_tensor
from fuzzer.targets.frameworks.torch.runtime.loader import exported_program, from_python, with_tensors

if SOURCE["function"]:
    ORIGINAL, ARGUMENTS = from_python()
else:
    PROGRAM = exported_program()
    ORIGINAL, ARGUMENTS = PROGRAM.module(), PROGRAM.example_inputs
ORIGINAL = ORIGINAL.to(DEVICE)

# A user's model may have graph breaks, which torch.compile allows unless it is told not to.
STOCK_COMPILE = torch.compile
torch.compile = lambda function, **options: STOCK_COMPILE(function, **{**options, "fullgraph": False})


def model(*xs: torch.Tensor) -> list[torch.Tensor]:
    args, kwargs = with_tensors(ARGUMENTS, list(xs))
    return [y for y in tree_leaves(ORIGINAL(*args, **kwargs)) if torch.is_tensor(y) and not y.is_complex()]


def run(calls: list[Any]) -> list[Any]:
    with torch.no_grad():
        return [[to_numpy(y) for y in build()(*[to_tensor(*argument) for argument in calls[0][:INPUTS]])]]
