"""What the canary's programs call."""

import collections
import math
import os
import signal
import time
from typing import Any

import numpy as np

np.seterr(all="ignore")


def to_tensor(dtype: str, array: np.ndarray) -> np.ndarray:
    return np.array(array, dtype)


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    return tensor.dtype.name, np.asarray(tensor)


def fresh(value: Any, dtype: str) -> np.ndarray:
    return np.array(value, dtype, order="C")


def log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = x - np.max(x, axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def softmax(x: np.ndarray, axis: int) -> np.ndarray:
    weights = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
    return weights / np.sum(weights, axis, keepdims=True)


def cond(pred: Any, if_true: Any, if_false: Any, *xs: Any) -> list[Any]:
    return [y.copy() for y in (if_true if pred else if_false)(*xs)]


def while_loop(test: Any, body: Any, *xs: Any, steps: Any) -> list[Any]:
    count = 0
    while count != steps and (test is None or test(*xs)[0]):
        count, xs = count + 1, body(*xs)
    return [x.copy() for x in xs]


def scan(body: Any, carries: list[Any], xs: list[Any], reverse: bool = False) -> list[Any]:
    order, rows = slice(None, None, -1 if reverse else 1), []
    for at in range(len(xs[0]))[order]:
        returned = body(*carries, *[x[at, ...] for x in xs])
        carries = returned[: len(carries)]
        rows.append(returned[len(carries) :])
    return [y.copy() for y in [*carries, *map(np.stack, zip(*rows[order]))]]


def vmap(body: Any, *xs: Any, in_axes: Any, out_axis: int) -> list[Any]:
    axes = np.broadcast_to(in_axes, len(xs))
    ys = scan(body, [], [np.moveaxis(x, axis, 0) for x, axis in zip(xs, axes)])
    return [np.moveaxis(y, 0, out_axis).copy() for y in ys]


def next_run(name: str) -> int:
    runs = vars(next_run)
    runs[name] = runs.get(name, -1) + 1
    return runs[name]


def refuse(message: str) -> None:
    raise RuntimeError(message)


def in_first_order(model: Any) -> Any:
    first_keys: dict[int, list[object]] = {}

    def compiled(*arguments: Any) -> Any:
        passed = list(arguments)
        for at, value in enumerate(arguments):
            if type(value) is dict and first_keys.setdefault(at, list(value)) != list(value):
                if set(first_keys[at]) == set(value):
                    passed[at] = {key: value[key] for key in first_keys[at]}
                else:
                    first_keys[at] = list(value)
        return model(*passed)

    return compiled


def on_copied_deques(model: Any) -> Any:
    return lambda *values: model(*[value.copy() if type(value) is collections.deque else value for value in values])
