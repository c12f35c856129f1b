"""Dtypes, tensor types and the limits on their size."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from fuzzer.errors import InputError, suggest

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]
Scalar = bool | int | float

BOOL = ("bool",)
INTS = ("int8", "uint8", "int16", "int32", "int64")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
NUMBERS = (*INTS, *FLOATS)
DTYPES = (*BOOL, *NUMBERS)
PYTHON_DTYPES = {"bool": "bool", "int64": "int", "float64": "float"}

MAX_RANK = 8
# The reference keeps about a hundred bytes per element while it works on a tensor.
MAX_ELEMENTS = 2**22
# A model's reference is its framework, which needs far less.
MAX_ELEMENTS_IN_MODEL = 2**27


class GraphError(InputError):
    """A graph is malformed, ill-typed or past a limit."""


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: str
    is_python: bool = False  # a Python number and no tensor, so of rank 0 and one of PYTHON_DTYPES

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return PYTHON_DTYPES[self.dtype] if self.is_python else f"{self.dtype}{list(self.shape)}"


def check_dtype(name: object) -> str:
    if name not in DTYPES:
        raise GraphError(f"unknown dtype {name!r}{suggest(str(name), DTYPES)}")
    return str(name)


def check_shape(shape: Shape, limit: int = MAX_ELEMENTS) -> Shape:
    if len(shape) > MAX_RANK:
        raise GraphError(f"rank {len(shape)} is past the limit of {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise GraphError(f"shape {shape} has a negative size")
    # An empty axis counts as one, because reducing over it gives a tensor of the other axes.
    if math.prod(max(size, 1) for size in shape) > limit:
        raise GraphError(f"shape {shape} is past the limit of {limit:,} elements in one tensor")
    return shape


def kind_of(dtype: str) -> str:
    return "float" if dtype in FLOATS else "int" if dtype in INTS else "bool"


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


@cache
def int_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


@dataclass(frozen=True)
class FloatFormat:
    eps: float
    tiny: float  # the smallest normal number
    max: float


@cache
def float_format(dtype: str) -> FloatFormat:
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    return FloatFormat(float(info.eps), float(info.tiny), float(info.max))


def cast(values: Any, dtype: str) -> Array:
    """A new row-major array of that dtype. Overflow gives infinity, without a warning."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(numpy_dtype(dtype), order="C")


def check_scalar(value: Scalar, dtype: str) -> None:
    """Refuses a Python scalar that cannot take this dtype."""
    if dtype == "bool" or isinstance(value, bool):
        if dtype != "bool" or not isinstance(value, bool):
            raise GraphError(f"the scalar {value!r} does not go with a tensor of {dtype}")
    elif dtype in INTS:
        if isinstance(value, float):
            raise GraphError(f"the float scalar {value!r} does not go with a tensor of {dtype}; cast with astype")
        low, high = int_range(dtype)
        if not low <= value <= high:
            raise GraphError(f"the scalar {value} is outside {dtype}, which holds {low} to {high}")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise GraphError("an integer scalar must fit in 64 bits; write it as a float")
    elif math.isfinite(value) and math.isinf(float(cast(float(value), dtype))):
        raise GraphError(f"the scalar {value!r} is outside {dtype}")
