"""Finds what a user's PyTorch code keeps between calls, under the user's own names."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Collection, Iterator
from typing import Any

import torch

from fuzzer.targets.models.runtime.observation import is_number, members
from fuzzer.targets.models.runtime.source import SOURCE

MODULES_OWN = frozenset(vars(torch.nn.Module()))
OWNERS = (torch.nn.Module, torch.optim.Optimizer, torch.Tensor)
# How many containers and objects deep a module, an optimizer or a tensor is looked for, as in `trainer.models[0]`.
DEPTH = 2


def owners_in(name: str, value: Any, depth: int = DEPTH) -> Iterator[tuple[str, Any]]:
    """Yields the modules, optimizers and tensors that a variable holds."""
    if isinstance(value, weakref.ref):
        value = value()
    if isinstance(value, OWNERS):
        yield name, uncompiled(value)
    elif depth and not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)):
        for step, item in members(value) or members(getattr(value, "__dict__", None)) or ():
            yield from owners_in(name + step, item, depth - 1)


def uncompiled(value: Any) -> Any:
    """Gives the module that torch.compile has wrapped, or else the value itself."""
    return value._modules.get("_orig_mod", value) if isinstance(value, torch.nn.Module) else value


def variables_of(function: Any) -> dict[str, Any]:
    """Gives what a callable uses from outside, by the names of its variables."""
    if isinstance(function, functools.partial):
        positional = {f"arr_{at}": x for at, x in enumerate(function.args)}
        return {**variables_of(function.func), **positional, **function.keywords}
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return {"self": function}
    with contextlib.suppress(ValueError):  # which it raises if a variable has no value yet
        variables = inspect.getclosurevars(function)
        return {**variables.globals, **variables.nonlocals}
    return {}


def held_by(function: Any, met: tuple[Any, ...] = ()) -> dict[str, Any]:
    """Gives the modules, optimizers and tensors that a callable uses, also through functions of the user's file."""
    found: dict[str, Any] = {}
    if inspect.isfunction(function) and is_users(inspect.unwrap(function)):
        function = inspect.unwrap(function)  # a decorator such as torch.no_grad has nothing of the user's
    for name, value in variables_of(function).items():
        if not inspect.isfunction(value):
            found.update(owners_in(name, value))
        elif value not in met and is_users(inspect.unwrap(value)):
            found = {**held_by(value, (*met, value)), **found}
    return found


def is_users(function: Any) -> bool:
    return inspect.isfunction(function) and function.__code__.co_filename == SOURCE["path"]


def attributes_of(path: str, module: torch.nn.Module, at_first: Collection[str]) -> list[tuple[str, Any]]:
    """The tensors and numbers that a module keeps without registering them, directly or in a list or a dict.

    `at_first` names the attributes that it had when it was loaded. Compilers and libraries add marks of their own under
    names with a leading underscore, so the numbers in such a new attribute do not count. Nor do a GraphModule's.
    """
    found = []
    for attribute, value in vars(module).items():
        if attribute in MODULES_OWN:
            continue
        name = f"{path}.{attribute}" if path else attribute
        held = [(name + step, x) for step, x in members(value) or [("", value)]]
        found += [pair for pair in held if torch.is_tensor(pair[1])]
        is_mark = attribute.startswith("_") and attribute not in at_first
        if not is_mark and not isinstance(module, torch.fx.GraphModule):
            found += [pair for pair in held if is_number(pair[1])]
            if isinstance(value, list):
                found.append((f"len({name})", len(value)))
    return found


def optimizer_state(prefix: str, optimizer: Any, names: dict[int, str]) -> Iterator[tuple[tuple[str, str], Any]]:
    """Yields its tensors by kind and name, with any parameter that `names` lacks. That has each known one by its id."""
    for number, group in enumerate(optimizer.param_groups):
        for at, parameter in enumerate(group["params"]):
            name = names.get(id(parameter), f"{prefix}.param_groups[{number}].params[{at}]")
            if id(parameter) not in names:
                yield ("parameter", name), parameter
            for field, value in optimizer.state.get(parameter, {}).items():
                if torch.is_tensor(value):
                    yield ("attribute", f"{prefix}.state[{name}].{field}"), value
