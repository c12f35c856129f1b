"""Loads a user's PyTorch model: an exported program, or what a function in their file returns."""

import contextlib
import functools
import importlib.util
import inspect
import random
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_flatten_with_path, tree_leaves, tree_unflatten

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.problems import Problem, explained, given_inputs
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import imported_function, model_and_inputs, takes_compile

SCENARIOS_RUN: list[Any] = []  # the function of the latest run in this process


class Calling(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def seed_generators() -> None:
    """A model is loaded several times, and its random weights and inputs must come out the same."""
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@functools.cache
def users_function() -> Any:
    seed_generators()
    return imported_function()


def is_scenario() -> bool:
    return bool(SOURCE["function"]) and takes_compile(users_function())


def fresh_scenario() -> Any:
    """An earlier run in this process may have changed the file's global variables, so the file is run again."""
    if SOURCE["sizes"] or SOURCE["inputs"]:
        raise Problem("a scenario makes its own inputs, so it takes neither --inputs nor --size")
    if SCENARIOS_RUN:
        seed_generators()
        with contextlib.suppress(Problem):  # it may register something that can be registered only once
            SCENARIOS_RUN[0] = imported_function()
    else:
        SCENARIOS_RUN.append(users_function())
    return SCENARIOS_RUN[0]


def without_nested_tensors(modules: Iterable[torch.nn.Module]) -> None:
    """With nested tensors, eager gives zeros for padding, and any other path gives values of no meaning."""
    for module in modules:
        if isinstance(module, torch.nn.TransformerEncoder):
            module.use_nested_tensor = False


def from_python() -> tuple[Any, Any]:
    function = users_function()
    seed_generators()
    with explained(f"{SOURCE['function']}() raises"):
        returned = function()
    module, inputs = model_and_inputs(returned)
    module = getattr(module, "_orig_mod", module)  # what torch.compile has wrapped
    if isinstance(inputs, dict) or hasattr(inputs, "keys"):
        arguments = ((), dict(inputs))
    else:
        arguments = (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,), {})
    return module if isinstance(module, torch.nn.Module) else Calling(module), arguments


def exported_program() -> Any:
    if not zipfile.is_zipfile(SOURCE["path"]):
        raise Problem("it is cut short, or is no file from torch.export.save")
    causes = "it may be damaged, or be from another version"
    if PROGRAM.DEVICE == "cpu":
        causes += ", or have been saved on a GPU and so need --device cuda"
    with explained(f"PyTorch {torch.__version__} cannot load it; {causes}"):
        program = torch.export.load(SOURCE["path"])
    if program.example_inputs is None:
        raise Problem("it was saved without its example inputs; export it again with them")
    if PROGRAM.DEVICE == "cpu":
        return program
    # Calls such as arange have their device written into them, so `.to()` is not enough.
    return importlib.import_module("torch.export.passes").move_to_device_pass(program, PROGRAM.DEVICE)


def loaded_model() -> tuple[Any, Any]:
    """A fresh module on the device, and its arguments as (args, kwargs), with those of --inputs in their places."""
    if SOURCE["sizes"]:
        raise Problem("a PyTorch model takes its sizes from its inputs, so give those with --inputs and not --size")
    if SOURCE["function"]:
        module, arguments = from_python()
        module = module.to(PROGRAM.DEVICE)
    else:
        program = exported_program()
        module, arguments = program.module(), program.example_inputs
    paths = [path for path, leaf in tree_flatten_with_path(by_parameter(module, arguments))[0] if torch.is_tensor(leaf)]
    names = [path[0].key + "".join(map(str, path[1:])) for path in paths]
    given, tensors = given_inputs(names), []
    with explained(f"{SOURCE['inputs']} does not fit it"):
        for name, example in zip(names, tensors_among(arguments)):
            x = torch.tensor(given[name]) if name in given else example.detach()
            tensors.append(x.to(PROGRAM.DEVICE, example.dtype).requires_grad_(example.requires_grad))
    return module, with_tensors(arguments, tensors)


def by_parameter(module: Any, arguments: Any) -> dict[str, Any]:
    """Each argument, by the name of the parameter that takes it."""
    try:
        function = module.function if isinstance(module, Calling) else module
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):  # a built-in function has none
        signature = inspect.Signature()
    parameters = [name for name, one in signature.parameters.items() if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if len(parameters) < len(arguments[0]):
        parameters = [f"arr_{at}" for at in range(len(arguments[0]))]
    return {**dict(zip(parameters, arguments[0])), **arguments[1]}


def dtype_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype)[len("torch.") :]


def is_mask(tensor: torch.Tensor) -> bool:
    return bool(((tensor == 0) | (tensor == 1) | (tensor < -1e3)).all())


def tensors_among(arguments: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if torch.is_tensor(leaf)]


def with_tensors(arguments: Any, tensors: list[Any]) -> Any:
    """The arguments, with these in place of their own tensors."""
    (leaves, structure), others = tree_flatten(arguments), iter(tensors)
    return tree_unflatten([next(others) if torch.is_tensor(leaf) else leaf for leaf in leaves], structure)
