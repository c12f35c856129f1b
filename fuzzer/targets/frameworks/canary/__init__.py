"""The canary: NumPy posing as a compiler. Each faulty mode has one fault PLANTED in it, so none is a real bug.

It lets a test, or a new user, drive the whole pipeline in seconds.
"""

from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.frameworks.canary.faults import FAULTY_MODES
from fuzzer.targets.frameworks.canary.table import TABLE, constant, wrap_result

IMPORTS = """
import math
import os
import signal
import time

import numpy as np

np.seterr(all="ignore")
"""

HELPERS = """
def to_tensor(dtype, array):
    return np.array(array, dtype)


def to_numpy(tensor):
    return tensor.dtype.name, np.asarray(tensor)


def fresh(value, dtype):
    return np.array(value, dtype, order="C")


def log_softmax(x, axis):
    shifted = x - np.max(x, axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def softmax(x, axis):
    weights = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
    return weights / np.sum(weights, axis, keepdims=True)


def next_run(name, runs={}):
    runs[name] = runs.get(name, -1) + 1
    return runs[name]


def refuse(message):
    raise RuntimeError(message)
"""


FRAMEWORK = Framework(
    name="canary",
    about="NumPy with PLANTED faults; its findings are not real bugs",
    module="numpy",
    tested_version=None,
    requirements=lambda _version, _device: [],
    imports=IMPORTS,
    helpers=HELPERS,
    table=TABLE,
    constant=constant,
    scalar=lambda text, dtype: f'np.array({text}, "{dtype}")',
    modes=(
        Mode("plain", "NumPy, op by op", "return model", devices=("cpu",)),
        Mode("clean", "the same again, with no fault", "return model", devices=("cpu",)),
        *FAULTY_MODES,
    ),
    immutable=lambda _graph, _memory: set(),
    has_strides=True,
    wrap_result=wrap_result,
    lacks={"bfloat16": "NumPy has no bfloat16"},
    planted=True,
)
