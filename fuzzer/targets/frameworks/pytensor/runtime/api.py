"""PyTensor's side of what differs from Theano. It comes before the text of helpers.py."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor import function as compile_function
from pytensor.compile.mode import Mode

change_flags = pytensor.config.change_flags


def variable(x: np.ndarray) -> Any:
    return pt.tensor(dtype=x.dtype.name, shape=x.shape)
