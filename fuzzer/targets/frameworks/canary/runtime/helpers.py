"""What the canary's programs call."""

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


def next_run(name: str) -> int:
    runs = vars(next_run)
    runs[name] = runs.get(name, -1) + 1
    return runs[name]


def refuse(message: str) -> None:
    raise RuntimeError(message)
