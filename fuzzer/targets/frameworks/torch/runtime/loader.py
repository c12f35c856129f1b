"""Loads a user's PyTorch model: an exported program, or what a function in their file returns."""

import importlib.util
import os
import sys
import zipfile
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from fuzzer.targets.child.provided import SOURCE
from fuzzer.targets.models.runtime.problems import Problem, explained


class Calling(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def users_function() -> Any:
    """The file is imported as it would be from the user's own shell, so its neighbours and relative paths work."""
    os.chdir(SOURCE["folder"])
    sys.path.insert(0, os.path.dirname(SOURCE["path"]))
    sys.dont_write_bytecode = True
    spec: Any = importlib.util.spec_from_file_location("users_model", SOURCE["path"])
    module = sys.modules["users_model"] = importlib.util.module_from_spec(spec)
    with explained("importing it raises"):
        spec.loader.exec_module(module)
    if not callable(function := getattr(module, SOURCE["function"], None)):
        raise Problem(f"the file has no function {SOURCE['function']}")
    return function


def from_python() -> tuple[Any, Any]:
    function = users_function()
    torch.manual_seed(0)  # it is loaded several times, and random weights must come out the same
    with explained(f"{SOURCE['function']}() raises"):
        returned = function()
    if not (isinstance(returned, (tuple, list)) and len(returned) == 2 and callable(returned[0])):
        raise Problem(f"{SOURCE['function']}() must return (model, example_inputs), not {type(returned).__name__}")
    module, inputs = returned
    module = getattr(module, "_orig_mod", module)  # what torch.compile has wrapped
    if isinstance(inputs, dict) or hasattr(inputs, "keys"):
        arguments = ((), dict(inputs))
    else:
        arguments = (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,), {})
    return module if isinstance(module, torch.nn.Module) else Calling(module), arguments


def exported_program() -> Any:
    if not zipfile.is_zipfile(SOURCE["path"]):
        raise Problem("it is cut short, or is no file from torch.export.save")
    with explained(f"PyTorch {torch.__version__} cannot load it; it may be damaged, or from another version"):
        program = torch.export.load(SOURCE["path"])
    if program.example_inputs is None:
        raise Problem("it was saved without its example inputs; export it again with them")
    return program


def with_tensors(arguments: Any, tensors: list[Any]) -> Any:
    """The arguments, with these in place of their own tensors."""
    (leaves, structure), others = tree_flatten(arguments), iter(tensors)
    return tree_unflatten([next(others) if torch.is_tensor(leaf) else leaf for leaf in leaves], structure)
