"""What an op is: one record with its parameters, shape rule, NumPy meaning and error class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fuzzer.graph.types import DTYPES, TensorType

REQUIRED: Any = object()

# The kinds of parameter that are operands. Every other kind is an attribute (see attributes.py).
#   tensor, tensors   one tensor, or a list of them
#   value             a tensor or a Python scalar
#   scalar            a Python scalar only
#   condition         a bool tensor, whatever the dtype of the other operands
#   indices           an int32 or int64 tensor, likewise
#   source            a float input that a gradient is taken for, likewise
OPERAND_KINDS = ("tensor", "tensors", "value", "scalar", "condition", "indices", "source")


@dataclass(frozen=True)
class Param:
    name: str
    kind: str
    default: Any = REQUIRED


@dataclass(frozen=True)
class DataMovement:
    """Error class: only moves elements, so it adds no error."""


@dataclass(frozen=True)
class CustomRule:
    """Error class: the envelope has a rule under this op's name."""


@dataclass(frozen=True)
class ExactMonotone:
    """Error class: exact and never falling, like floor."""


@dataclass(frozen=True)
class Library:
    """Error class: a maths-library function, monotone on each side of zero unless it is periodic.

    Errors count the eps of the working precision: float64 in float64, and float32 in all other dtypes.
    """

    domain: tuple[float, float] = (-math.inf, math.inf)
    image: tuple[float, float] = (-math.inf, math.inf)
    relative: float = 8
    absolute: float = 0
    growth: float = 0  # more relative error for each unit of the operand
    half_relative: float = 1  # what a half type adds, in its own eps
    half_absolute: float = 0
    underflows: bool = False  # a result below the smallest normal may come out as zero, or as that normal
    peaks_at: float | None = None  # of a wave with period 2 pi
    poles_at: float | None = None  # of a rising function with period pi


@dataclass(frozen=True)
class Composite:
    """Error class: takes its meaning and its error from simpler ops.

    `expand(xp, *operands, **attributes)` calls them as `xp.exp(x)`. The op still lowers to the framework's own.
    """

    expand: Callable[..., Any]


ErrorClass = DataMovement | CustomRule | ExactMonotone | Library | Composite


@dataclass(frozen=True)
class Precondition:
    """A call that breaks one is undefined as a whole."""

    text: str
    holds: Callable[..., Any]  # written like Composite.expand, and gives one bool


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: str
    params: tuple[Param, ...]
    # Both take the operands in order, then the attributes by name. `rule` gets TensorTypes, with a Python scalar
    # as rank 0. `meaning` gets arrays, with floats as float64; a Composite needs none.
    infer_type: Callable[..., TensorType]
    numpy: Callable[..., Any] | None
    error: ErrorClass
    dtypes: tuple[str, ...] = DTYPES
    symbol: str | None = None  # its Python operator
    view: str | None = None  # how the result shares the operand's memory: index, permute, reshape, flip or broadcast
    bug_group: str | None = None  # ops that compilers handle with the same code share a name here, and so a bucket
    preconditions: tuple[Precondition, ...] = ()

    @cached_property
    def operands(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind in OPERAND_KINDS)

    @cached_property
    def attributes(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind not in OPERAND_KINDS)

    @property
    def variadic(self) -> bool:
        return self.params[0].kind == "tensors"

    def operand_params(self, count: int) -> tuple[Param, ...]:
        """The parameter that each of `count` operands belongs to."""
        return self.operands * count if self.variadic else self.operands


X = Param("x", "tensor")
PAIR = (Param("x1", "value"), Param("x2", "value"))
KEEPDIMS = Param("keepdims", "flag", False)
