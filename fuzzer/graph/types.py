"""Dtypes, tensor types and the limits on their size."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import ml_dtypes
import numpy as np

from fuzzer.errors import InputError, suggest

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]
Scalar = bool | int | float

MAX_RANK = 8
# The reference keeps about a hundred bytes per element while it works on a tensor.
MAX_ELEMENTS = 2**22
# A model's reference is its framework, which needs far less.
MAX_ELEMENTS_IN_MODEL = 2**27


class GraphError(InputError):
    """A graph is malformed, ill-typed or past a limit."""


@dataclass(frozen=True)
class FloatFormat:
    eps: float
    tiny: float  # the smallest normal number
    max: float


class DType(str):
    """A dtype, with all that misfuse knows of it. It is also its own name, so it equals and prints as "float32"."""

    def __new__(cls, scalar_type: type, *_: Any, **__: Any) -> "DType":
        return super().__new__(cls, np.dtype(scalar_type).name)

    def __init__(self, scalar_type: type, kind: Literal["bool", "int", "float"], python: str | None = None) -> None:
        self.numpy: np.dtype[Any] = np.dtype(scalar_type)
        self.kind = kind
        self.python = python  # the type of the Python numbers that have this dtype, if any do
        self.is_int, self.is_float = kind == "int", kind == "float"
        self.is_half = self.is_float and self.numpy.itemsize == 2
        self.is_signed = self.numpy.kind not in "bu"

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_of, (str(self),)


# The table of dtypes. Every other list of them is made from this one.
DTYPES = (
    DType(np.bool_, "bool", python="bool"),
    DType(np.int8, "int"),
    DType(np.uint8, "int"),
    DType(np.int16, "int"),
    DType(np.int32, "int"),
    DType(np.int64, "int", python="int"),
    DType(np.float16, "float"),
    DType(ml_dtypes.bfloat16, "float"),
    DType(np.float32, "float"),
    DType(np.float64, "float", python="float"),
)
BOOL = tuple(dtype for dtype in DTYPES if dtype.kind == "bool")
INTS = tuple(dtype for dtype in DTYPES if dtype.is_int)
HALVES = tuple(dtype for dtype in DTYPES if dtype.is_half)
FLOATS = tuple(dtype for dtype in DTYPES if dtype.is_float)
NUMBERS = (*INTS, *FLOATS)
DTYPE_OF_PYTHON_TYPE = {dtype.python: dtype for dtype in DTYPES if dtype.python}
_BY_NAME = {str(dtype): dtype for dtype in DTYPES}


def dtype_of(name: object) -> DType:
    """The record of the dtype with this name. Raises GraphError if there is no such dtype."""
    if type(name) is DType:
        return name
    if not isinstance(name, str) or name not in _BY_NAME:
        raise GraphError(f"unknown dtype {name!r}{suggest(str(name), DTYPES)}")
    return _BY_NAME[name]


@dataclass(frozen=True, init=False)
class TensorType:
    shape: Shape
    dtype: DType
    is_python: bool  # it is a Python number and no tensor, so it has rank 0

    def __init__(self, shape: Shape, dtype: str, is_python: bool = False) -> None:
        vars(self).update(shape=shape, dtype=dtype_of(dtype), is_python=is_python)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return str(self.dtype.python) if self.is_python else f"{self.dtype}{list(self.shape)}"


def check_shape(shape: Shape, limit: int = MAX_ELEMENTS) -> Shape:
    if len(shape) > MAX_RANK:
        raise GraphError(f"rank {len(shape)} is past the limit of {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise GraphError(f"shape {shape} has a negative size")
    # An empty axis counts as one, because reducing over it gives a tensor of the other axes.
    if math.prod(max(size, 1) for size in shape) > limit:
        raise GraphError(f"shape {shape} is past the limit of {limit:,} elements in one tensor")
    return shape


def holds_floats(array: Array) -> bool:
    """Whether it has one of the float dtypes. An array from a framework may have a dtype that is not in the table."""
    return array.dtype.name in FLOATS


@cache
def int_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = np.iinfo(dtype_of(dtype).numpy)
    return int(info.min), int(info.max)


@cache
def float_format(dtype: str) -> FloatFormat:
    info = ml_dtypes.finfo(dtype_of(dtype).numpy)
    return FloatFormat(float(info.eps), float(info.tiny), float(info.max))


def cast(values: Any, dtype: str) -> Array:
    """A new row-major array of that dtype. Overflow gives infinity, without a warning."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype_of(dtype).numpy, order="C")


def check_scalar(value: Scalar, dtype: str) -> None:
    """Refuses a Python scalar that cannot take this dtype."""
    if dtype == "bool" or isinstance(value, bool):
        if dtype != "bool" or not isinstance(value, bool):
            raise GraphError(f"the scalar {value!r} does not go with a tensor of {dtype}")
    elif dtype_of(dtype).is_int:
        if isinstance(value, float):
            raise GraphError(f"the float scalar {value!r} does not go with a tensor of {dtype}; cast with astype")
        low, high = int_range(dtype)
        if not low <= value <= high:
            raise GraphError(f"the scalar {value} is outside {dtype}, which holds {low} to {high}")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise GraphError("an integer scalar must fit in 64 bits; write it as a float")
    elif math.isfinite(value) and math.isinf(float(cast(float(value), dtype))):
        raise GraphError(f"the scalar {value!r} is outside {dtype}")
