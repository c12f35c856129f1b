"""What an op is. Its record is the single source: other modules read its fields and traits, and list no names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args

from fuzzer.graph.types import DTYPES, FLOATS, Shape, TensorType, dtype_of

REQUIRED: Any = object()
T = TypeVar("T")

Family = Literal[
    "unary",
    "binary",
    "comparison",
    "selection",
    "cast",
    "softmax",
    "reduction",
    "scan",
    "matmul",
    "slicing",
    "write",
    "gather",
    "scatter",
    "sorting",
    "network",
    "shape",
    "creation",
    "boundary",
    "native",
]
OperandKind = Literal[
    "tensor",
    "tensors",  # a list of them
    "value",  # a tensor or a Python scalar
    "scalar",  # a Python scalar only
    "condition",
    "indices",
    "source",  # what a gradient is taken for: an input, or a parameter of the op's body
]
# attributes.py says what each accepts. An "axis" counts the operand's axes, and a "new_axis" those of the result.
AttributeKind = Literal[
    "axis",
    "new_axis",
    "axes",
    "permutation",
    "int",
    "ints",
    "shape",
    "number",
    "fill",
    "flag",
    "word",
    "dtype",
    "pad_width",
    "index",
]
OPERAND_KINDS = get_args(OperandKind)
# Operands of these kinds have dtypes of their own. All others hold data, and must share one dtype.
OWN_DTYPES: dict[str, tuple[str, ...]] = {"condition": ("bool",), "indices": ("int32", "int64"), "source": FLOATS}


class Trait(Flag):
    """What other modules need to know about an op, so that none of them keeps a list of names."""

    NONE = 0
    COMMON = auto()  # real programs are full of it, so the generator draws it more often
    COMMUTATIVE = auto()
    ACTIVATION = auto()  # it often follows a layer, and compilers fuse the two
    REINDEXES = auto()  # compilers fold it into the index arithmetic of its neighbours
    MAY_ALIAS = auto()  # its result is a new value, but a framework may return the operand's memory
    CROSSES_ZERO = auto()  # rounding errors are amplified where its result changes sign, by cancellation or at a pole
    JUMPS = auto()  # its result moves in whole steps, so a rounding error can change it by one


@dataclass(frozen=True)
class Param:
    name: str
    kind: OperandKind | AttributeKind
    default: Any = REQUIRED
    # For an attribute: values for the generator to choose from. Axes, flags, dtypes and indices need none.
    samples: tuple[Any, ...] = ()
    # For an attribute: the result's type tells all that it does, so a lowering may read that type in its place.
    shown_by_result: bool = False
    # For a tensor that does not broadcast with the first operand: its shape, from the shape of that operand.
    shape: Callable[[Shape], Shape] | None = None
    # For an operand: only some values are valid, such as labels that add up to one. Mutators leave those alone.
    constrained: bool = False
    # For an operand that is constrained only on integers, such as a divisor: a range in which the op is defined.
    safe_integers: tuple[int, int] | None = None

    def is_constrained(self, dtype: str) -> bool:
        return self.constrained or (self.safe_integers is not None and dtype_of(dtype).is_int)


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
    half_relative: float = 1  # what a half type adds, in its own eps
    keeps_sign: bool = False  # no allowance lets its result have the other sign than its operand
    underflows: bool = False  # a result below the smallest normal may come out as zero, or as that normal
    peaks_at: float | None = None  # of a wave with period 2 pi
    poles_at: float | None = None  # of a rising function with period pi


@dataclass(frozen=True)
class Composite:
    """Error class: takes its meaning and its error from simpler ops.

    `expand(xp, *operands, **attributes)` calls them as `xp.exp(x)`. The op still lowers to the framework's own.
    """

    expand: Callable[..., Any]
    # Its kernels are not written as its definition is, so it always gets the allowances for rewrites.
    fused: bool = False
    domain: tuple[float, float] = (-math.inf, math.inf)  # outside of which the result is NaN


ErrorClass = DataMovement | CustomRule | ExactMonotone | Library | Composite


@dataclass(frozen=True)
class Precondition:
    """A call that breaks one is undefined as a whole."""

    text: str
    holds: Callable[..., Any]  # written like Composite.expand, and gives one bool


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: Family
    params: tuple[Param, ...]
    # Both take the operands in order, then the attributes by name. `infer_type` gets TensorTypes, with a Python scalar
    # as rank 0. `numpy` gets arrays, with floats as float64; a Composite needs none.
    infer_type: Callable[..., TensorType]
    numpy: Callable[..., Any] | None
    error: ErrorClass
    dtypes: tuple[str, ...] = DTYPES
    symbol: str | None = None  # its Python operator
    view: Literal["index", "permute", "reshape", "flip", "broadcast"] | None = (
        None  # how it shares its operand's memory
    )
    bug_group: str | None = None  # ops that compilers handle with the same code share a name here, and so a bucket
    preconditions: tuple[Precondition, ...] = ()
    traits: Trait = Trait.NONE
    min_rank: int = 0  # of its first operand
    # A node may have these results after the first. Each is named by the op that gives it alone, from equal arguments.
    further_results: tuple[str, ...] = ()
    # For an op that multiplies matrices, from the types of its result and operands: for each such product, how many
    # sums it has and how many terms each of those has.
    products: Callable[..., list[tuple[int, int]]] = lambda *_: []
    # Whether it takes a body. Its first operand is then a value that the body returns. If it has a "source" operand, it
    # gives a result for each parameter of the body, and otherwise for each value that the body returns.
    body: Literal["never", "optional", "required"] = "never"
    about: str = ""  # for docs/reference/ops.md, if neither the array API standard nor NumPy defines it

    @cached_property
    def operands(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind in OPERAND_KINDS)

    @cached_property
    def attributes(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.kind not in OPERAND_KINDS)

    @property
    def variadic(self) -> bool:
        return self.params[0].kind == "tensors"

    @property
    def has_in_place_form(self) -> bool:
        return self.family == "binary" and self.symbol is not None

    def operand_params(self, count: int) -> tuple[Param, ...]:
        """The parameter that each of `count` operands belongs to."""
        return self.operands * count if self.variadic else self.operands

    def data_operands(self, operands: Sequence[T | None]) -> list[T]:
        """Those that are given, and that share the dtype which the op computes in."""
        pairs = zip(self.operand_params(len(operands)), operands, strict=False)
        return [operand for param, operand in pairs if operand is not None and param.kind not in OWN_DTYPES]


X = Param("x", "tensor")
PAIR = (Param("x1", "value"), Param("x2", "value"))
KEEPDIMS = Param("keepdims", "flag", False, shown_by_result=True)
