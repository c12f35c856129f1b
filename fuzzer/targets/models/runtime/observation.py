"""Collects what can be seen of a run of a user's model, under the user's own names.

A key is "CALL KIND NAME", such as "0 output logits". `fuzzer/targets/models/running.py` reads the answer.
"""

import collections.abc
import dataclasses
import enum
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fuzzer.targets.models.runtime.source import SOURCE

ANSWER: dict[str, Any] = {}
PLAIN_VALUES = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    enum.Enum,
    np.generic,
    np.ndarray,
    type,
    range,
    Exception,
)


def is_number(value: Any) -> bool:
    """Or an array of them. Rounding may move either, so they are judged as tensors are."""
    return isinstance(value, (int, float, complex, np.generic, np.ndarray)) and np.asarray(value).dtype.kind in "bifc"


def members(value: Any) -> list[tuple[str, Any]] | None:
    """What a container holds, each with the text that reaches it, such as ".logits". None for any other value."""
    if isinstance(value, collections.abc.Mapping):
        return [
            (f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]", item)
            for key, item in value.items()
        ]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return [(f".{key}", item) for key, item in zip(value._fields, value)]
    if isinstance(value, (set, frozenset)) and all(isinstance(item, (str, int)) for item in value):
        value = sorted(value, key=repr)
    if isinstance(value, (tuple, list, collections.deque)):
        return [(f"[{at}]", item) for at, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None


def leaves(name: str, value: Any, is_tensor: Callable[[Any], bool], above: tuple[int, ...] = ()) -> Iterator[Any]:
    """Yields the name and the value of everything inside a value.

    Of an object that is no container, such as a cache, all attributes count but those that are code.
    Of an object that is code itself, such as a module, only the tensors count.
    """
    if id(value) in above:
        return
    above = (*above, id(value))
    if is_tensor(value) or isinstance(value, PLAIN_VALUES):
        yield name, value
    elif (inside := members(value)) is not None:
        for step, item in inside:
            yield from leaves(name + step, item, is_tensor, above)
    elif hasattr(value, "__dict__") and not isinstance(value, (type, types.ModuleType, types.FunctionType)):
        inner = [pair for pair in leaves(name, vars(value), is_tensor, above) if not _is_code(pair[1])]
        if callable(value):
            inner = [pair for pair in inner if is_tensor(pair[1])]
        yield from inner or [(name, value)]
    else:
        yield name, value


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, types.ModuleType)


class Observation:
    """`SOURCE["wanted"]` has the keys of the tensors to send back. The plain run has None there, and chooses them."""

    def __init__(self) -> None:
        self.wanted = None if SOURCE["wanted"] is None else set(SOURCE["wanted"])
        self.tensors: dict[str, Any] = {}
        self.facts: dict[str, str] = {}  # what must be equal in every mode, in words
        self.changed: list[str] = []  # the arguments, buffers and parameters that a call gave other values
        self.unchecked: dict[str, str] = {}
        self.size = 0

    def keep(self, key: str, tensor: Any, copy: Callable[[Any], Any], *, if_wanted: bool = False) -> None:
        """Keeps a copy, since a later call may write to it. With `if_wanted`, the plain run does not choose it."""
        if not (self.is_wanted(key) or (self.wanted is None and not if_wanted)):
            return
        size = math.prod(tensor.shape)
        if self.size + size > SOURCE["limits"]["observed"] and self.wanted is None:
            self.unchecked[key] = f"it is past the limit of {SOURCE['limits']['observed']:,} values in one check"
        else:
            self.size += size
            self.tensors[key] = copy(tensor)

    def is_wanted(self, key: str) -> bool:
        return self.wanted is not None and key in self.wanted

    def handed_over(self, **more: Any) -> list[Any]:
        """Fills in the answer, and gives the tensors in the order of its keys."""
        keys = list(self.tensors)
        if SOURCE["task"] == "shadows":
            keys = SOURCE["wanted"]  # a shadow that lacks one raises below, and so is left out
            ANSWER.setdefault("facts_of_shadows", []).append(self.facts)
        ANSWER.update(keys=keys, facts=self.facts, changed=self.changed, unchecked=self.unchecked, **more)
        return [self.tensors[key] for key in keys]
