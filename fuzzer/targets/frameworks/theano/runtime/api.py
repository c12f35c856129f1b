"""Theano's side of what differs from PyTensor. It comes before the text of PyTensor's helpers.py."""

from typing import Any

import numpy as np
import theano
import theano.tensor as pt
from theano import change_flags
from theano import function as compile_function
from theano.compile.mode import Mode


def variable(x: np.ndarray) -> Any:
    return pt.TensorType(x.dtype.name, [size == 1 for size in x.shape])()


def matmul(a: Any, b: Any) -> Any:
    if b.ndim <= 2 or a.ndim == 1:
        return pt.dot(a, b)
    if a.ndim == b.ndim == 3 and not (a.broadcastable[0] or b.broadcastable[0]):
        return pt.batched_dot(a, b)
    products = pt.shape_padright(a) * pt.shape_padaxis(b, -3)
    return products.sum(-2, dtype=a.dtype)
