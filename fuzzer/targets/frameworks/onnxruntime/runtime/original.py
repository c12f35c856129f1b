"""Takes the place of a program's `session` and `run`, so that a mode loads the user's file itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.targets.child.provided import DEVICE, INPUTS, SOURCE, build, to_numpy, to_tensor
from fuzzer.targets.frameworks.onnxruntime.runtime.cuda_session import cuda_session
from fuzzer.targets.frameworks.onnxruntime.runtime.loader import cpu_session, inputs_of, options_at, users_model


def session(level: Any, disabled: Any = ()) -> Callable[..., Any]:
    start = cuda_session if DEVICE == "cuda" else cpu_session
    names = [value.name for value in inputs_of(users_model().graph)]
    return lambda *xs: start(SOURCE["path"], options_at(level), disabled).run(None, dict(zip(names, xs)))


def run(calls: list[Any]) -> list[Any]:
    outputs = build()(*[to_tensor(*argument) for argument in calls[0][:INPUTS]])
    return [[to_numpy(y) for y in outputs if isinstance(y, np.ndarray) and y.dtype.kind in "biuf"]]
