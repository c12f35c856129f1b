"""The entry point of a program with objects. It gives a text for every value, so that two runs compare exactly."""

import collections
import dataclasses
import types
from typing import Any

import numpy as np

from fuzzer.targets.child.provided import compiling, scenario, to_numpy, to_tensor

LOGGED_FAILURES: list[Exception] = []


def described(value: Any, seen: list[Any]) -> str:
    """Like repr, but with every digit of a tensor, and with a mark on each container that has been met before."""
    kind = type(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return f"array({value.tolist()}, {value.dtype})"
    if hasattr(kind, "shape") and hasattr(kind, "dtype"):
        dtype, array = to_numpy(value)
        tracked = ", requires_grad" if getattr(value, "requires_grad", False) else ""
        return f"tensor({(array + 0).tolist()}, {dtype}{tracked})"  # which makes -0.0 the same as 0.0
    if isinstance(value, (type, types.FunctionType)):
        return value.__name__
    if isinstance(value, dict):
        parts = [f"{described(key, seen)}: {described(item, seen)}" for key, item in value.items()]
    elif isinstance(value, (set, frozenset)):
        parts = sorted(map(repr, value))
    elif isinstance(value, (list, tuple, collections.deque)):
        parts = [described(item, seen) for item in value]
        parts += [f"maxlen={value.maxlen}"] if isinstance(value, collections.deque) and value.maxlen else []
    elif dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace):
        parts = [f"{name}={described(item, seen)}" for name, item in vars(value).items()]
    else:
        return repr(value)
    is_shared = not isinstance(value, (tuple, frozenset)) and any(value is other for other in seen)
    seen.append(value)
    plain: dict[type, str] = {list: "[%s]", tuple: "(%s)", dict: "{%s}"}
    brackets = plain.get(kind, kind.__name__ + "(%s)")
    return ("the same " if is_shared else "") + brackets % ", ".join(parts)


def run(calls: list[Any]) -> list[Any]:
    """For each call: the outputs, then the inputs and the objects as the call left them."""
    results: list[list[tuple[str, np.ndarray]]] = []
    tensors = [[to_tensor(*argument) for argument in arguments] for arguments in calls]
    uncompiled = []
    try:
        for is_traced, values, states in scenario(compiling, tensors):
            seen: list[object] = []
            texts = [described(value, seen) for value in states]
            texts = [described(value, seen) for value in values] + texts
            results.append([("uint8", np.frombuffer(text.encode(), "uint8")) for text in texts])
            uncompiled += [] if is_traced else [len(results)]
        if uncompiled:
            raise RuntimeError(f"the compiler fell back to plain Python for a part of call {uncompiled[0]}")
    except Exception as error:
        # An error may only follow from what an earlier call got wrong, so those calls are judged first.
        if not results or type(error).__name__ == "Deferred":
            raise
        LOGGED_FAILURES.append(error)
    return results
