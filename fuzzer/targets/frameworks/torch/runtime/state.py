"""Finds what a user's PyTorch code keeps between calls, under the user's own names."""

import collections
import contextlib
import functools
import inspect
import logging
import os
import sys
import weakref
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch

from fuzzer.targets.models.runtime.observation import PLAIN_VALUES, members
from fuzzer.targets.models.runtime.source import SOURCE

MODULES_OWN = frozenset(vars(torch.nn.Module()))
OWNERS = (torch.nn.Module, torch.optim.Optimizer, torch.Tensor)
# How many containers and objects deep a module, an optimizer or a tensor is looked for, as in `trainer.models[0]`.
DEPTH = 2
# How many containers and objects deep the values that a call may write are looked for.
CONTENTS_DEPTH = 6
CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
MOST_PLAIN_ITEMS = 256  # a container of more strings or integers than this is compared by a checksum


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


def variables_of(function: Any, *, with_globals: bool) -> dict[str, Any]:
    """Gives what a callable uses from outside, by the names of its variables."""
    if isinstance(function, functools.partial):
        positional = {f"arr_{at}": x for at, x in enumerate(function.args)}
        return {**variables_of(function.func, with_globals=with_globals), **positional, **function.keywords}
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return {"self": function}
    with contextlib.suppress(ValueError):  # which it raises if a variable has no value yet
        variables = inspect.getclosurevars(function)
        return {**(variables.globals if with_globals else {}), **variables.nonlocals}
    return {}


def used_by(function: Any, met: tuple[Any, ...] = (), *, with_globals: bool = True) -> dict[str, Any]:
    """Gives the variables that a callable uses, also through functions of the user's file."""
    found: dict[str, Any] = {}
    if inspect.isfunction(function) and is_users(inspect.unwrap(function)):
        function = inspect.unwrap(function)  # a decorator such as torch.no_grad has nothing of the user's
    for name, value in variables_of(function, with_globals=with_globals).items():
        if not inspect.isfunction(value):
            found[name] = value
        elif value not in met and is_users(inspect.unwrap(value)):
            found = {**used_by(value, (*met, value), with_globals=with_globals), **found}
    return found


def held_by(function: Any) -> dict[str, Any]:
    """Gives the modules, optimizers and tensors that a callable uses."""
    return dict(pair for name, value in used_by(function).items() for pair in owners_in(name, value))


def is_users(function: Any) -> bool:
    return inspect.isfunction(function) and function.__code__.co_filename == SOURCE["path"]


def users_functions_of(module: torch.nn.Module) -> list[Any]:
    """Gives those of the module's `forward` and forward hooks that are in the user's file."""
    functions = [type(module).forward, *module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    return list(filter(is_users, functions))


def is_plain(value: Any) -> bool:
    return isinstance(value, (*PLAIN_VALUES, torch.dtype, torch.device, torch.layout, torch.memory_format))


def is_of_library(value: Any) -> bool:
    """Whether its class comes with Python or with an installed package."""
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__)) or "-packages" in file


class Contents:
    """Finds the tensors and plain values inside containers and objects. It looks into each object once.

    Compilers and libraries keep marks and caches of their own under names with a leading underscore, and may rightly
    set those otherwise in compiled code. Under such a name, only tensors count.
    """

    def __init__(self, known: Iterable[Any]) -> None:
        self.met = {id(value) for value in known}

    def of_module(self, path: str, module: torch.nn.Module, at_first: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yields what it keeps without registering it. `at_first` names the attributes that it started with."""
        for attribute, value in vars(module).items():
            if attribute in MODULES_OWN:
                continue
            is_mark = attribute.startswith("_") and attribute not in at_first
            only_tensors = is_mark or isinstance(module, torch.fx.GraphModule)
            yield from self.of(f"{path}.{attribute}" if path else attribute, value, only_tensors=only_tensors)

    def of_optimizer(self, prefix: str, optimizer: Any, names: dict[int, str]) -> Iterator[tuple[tuple[str, str], Any]]:
        """Yields its state by kind and name, with any parameter that `names` lacks. `names` goes by id."""
        for number, group in enumerate(optimizer.param_groups):
            # Dynamo turns `capturable` on by design.
            settings = {key: value for key, value in group.items() if key not in ("params", "capturable")}
            holders = {f"{prefix}.param_groups[{number}]": settings}
            for at, parameter in enumerate(group["params"]):
                name = names.get(id(parameter), f"{prefix}.param_groups[{number}].params[{at}]")
                if id(parameter) not in names:
                    yield ("parameter", name), parameter
                holders[f"{prefix}.state[{name}]"] = optimizer.state.get(parameter, {})
            for holder, fields in holders.items():
                for step, value in members(fields) or ():
                    yield from ((("attribute", path), x) for path, x in self.of(holder + step, value))

    def of(
        self, name: str, value: Any, depth: int = CONTENTS_DEPTH, *, only_tensors: bool = False
    ) -> Iterator[tuple[str, Any]]:
        value = uncompiled(value)
        if torch.is_tensor(value):
            yield name, value
        elif is_plain(value):
            if not only_tensors:
                yield name, value
        elif not depth or id(value) in self.met:
            return
        elif isinstance(value, CONTAINERS):
            yield from self.of_container(name, value, depth, only_tensors=only_tensors)
        elif not (inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, logging.Logger)):
            self.met.add(id(value))
            has_marks = callable(value) or is_of_library(value)
            for attribute, item in attributes_of(value).items():
                is_mark = has_marks and attribute.startswith("_")
                yield from self.of(f"{name}.{attribute}", item, depth - 1, only_tensors=only_tensors or is_mark)

    def of_container(self, name: str, container: Any, depth: int, *, only_tensors: bool) -> Iterator[tuple[str, Any]]:
        if not only_tensors and not isinstance(container, (tuple, frozenset)):
            yield f"len({name})", len(container)
        items = container.values() if isinstance(container, dict) else container
        if len(container) > MOST_PLAIN_ITEMS and all(isinstance(item, (str, int)) for item in items):
            if not only_tensors:  # such as a vocabulary
                in_order = sorted(map(repr, container)) if isinstance(container, (set, frozenset)) else container
                yield f"the checksum of {name}", zlib.crc32(repr(in_order).encode())
            return
        if isinstance(container, dict) and not all(map(is_steady_key, container)):
            name, container = f"{name}.values()", list(items)
        for step, item in members(container) or ():
            yield from self.of(name + step, item, depth - 1, only_tensors=only_tensors)


def is_steady_key(key: Any) -> bool:
    """Whether a dict's key reads the same in every process. An object does not, and a large integer may be its id."""
    if isinstance(key, tuple):
        return all(map(is_steady_key, key))
    return is_plain(key) and not (isinstance(key, int) and key >= 2**32)


def attributes_of(value: Any) -> dict[str, Any]:
    """Gives those that the object stores, in its `__dict__` or in slots. No property of it is run."""
    found = dict(vars(value)) if hasattr(value, "__dict__") else {}
    for base in type(value).__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, slot in vars(base).items():
            if inspect.ismemberdescriptor(slot):
                with contextlib.suppress(AttributeError):  # the slot is empty
                    found[name] = slot.__get__(value)
    return {name: item for name, item in found.items() if isinstance(name, str)}
