"""Ops that work element by element: arithmetic, maths functions, comparisons, logic, selection and casts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.graph.ops.record import PAIR, Composite, CustomRule, ErrorClass, ExactMonotone, Library, Op, Param, Trait, X
from fuzzer.graph.ops.shapes import broadcast_type, same_type
from fuzzer.graph.types import BOOL, DTYPES, FLOATS, INTS, NUMBERS, Array, TensorType, cast

INF = math.inf
POSITIVE = (0, INF)
UNIT = (-1, 1)
CUSTOM_RULE = CustomRule()
Meaning = Callable[..., Any] | None


def unary(
    name: str, meaning: Meaning, error: ErrorClass = CUSTOM_RULE, dtypes: tuple[str, ...] = FLOATS, **more: Any
) -> Op:
    return Op(name, "unary", (X,), same_type, meaning, error, dtypes, **more)


def binary(
    name: str, meaning: Meaning, dtypes: tuple[str, ...] = NUMBERS, params: tuple[Param, ...] = PAIR, **more: Any
) -> Op:
    return Op(name, "binary", params, broadcast_type, meaning, CUSTOM_RULE, dtypes, **more)


def _second_operand_within(least: int, most: int) -> tuple[Param, ...]:
    return PAIR[0], Param("x2", "value", safe_integers=(least, most))


_DIVISION, _POWER, _SHIFT = _second_operand_within(1, 8), _second_operand_within(0, 3), _second_operand_within(0, 6)
_SUM_TRAITS = Trait.COMMON | Trait.CROSSES_ZERO


def _bool_type(*operands: TensorType) -> TensorType:
    return TensorType(broadcast_type(*operands).shape, "bool")


def _comparison(name: str, symbol: str, dtypes: tuple[str, ...] = NUMBERS) -> Op:
    return Op(name, "comparison", PAIR, _bool_type, getattr(np, name), CUSTOM_RULE, dtypes, symbol, bug_group="compare")


def _test(name: str) -> Op:
    return Op(name, "comparison", (X,), _bool_type, getattr(np, name), CUSTOM_RULE, FLOATS)


def erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


def _int_safe_power(x1: Array, x2: Array) -> Array:
    # NumPy raises on a negative integer exponent. That element is undefined, so any value will do.
    return np.power(x1, x2 if x2.dtype.kind == "f" else np.maximum(x2, 0))


def _rounding(name: str, function: Callable[[Array], Array]) -> Op:
    return unary(
        name, lambda x: function(x) if x.dtype.kind == "f" else x, ExactMonotone(), NUMBERS, traits=Trait.JUMPS
    )


def _clip(x: Array, low: Array | None, high: Array | None) -> Array:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _trunc_divide(xp: Any, x1: Any, x2: Any) -> Any:
    """Either operand may be a Python scalar, so only results are asked for their dtype or sign."""
    if any(str(getattr(x, "dtype", "")) in FLOATS for x in (x1, x2)):
        return xp.trunc(xp.divide(x1, x2))
    floored = xp.floor_divide(x1, x2)
    is_below = xp.logical_and(xp.less(floored, 0), xp.not_equal(xp.remainder(x1, x2), 0))
    return xp.add(floored, xp.astype(is_below, dtype=str(floored.dtype)))


ARITHMETIC = [
    binary("add", np.add, symbol="+", traits=_SUM_TRAITS | Trait.COMMUTATIVE),
    binary("subtract", np.subtract, symbol="-", traits=_SUM_TRAITS),
    binary("multiply", np.multiply, symbol="*", traits=Trait.COMMON | Trait.COMMUTATIVE),
    binary("divide", np.divide, FLOATS, symbol="/", traits=Trait.COMMON | Trait.CROSSES_ZERO),
    binary("floor_divide", np.floor_divide, params=_DIVISION, symbol="//", traits=Trait.JUMPS),
    Op(
        "trunc_divide",
        "binary",
        _DIVISION,
        broadcast_type,
        None,
        Composite(_trunc_divide),
        NUMBERS,
        about="The quotient, rounded towards zero.",
    ),
    binary("remainder", np.remainder, params=_DIVISION, symbol="%"),
    binary("pow", _int_safe_power, params=_POWER, symbol="**"),
    binary("maximum", np.maximum, bug_group="maximum", traits=Trait.COMMUTATIVE),
    binary("minimum", np.minimum, bug_group="maximum", traits=Trait.COMMUTATIVE),
    binary("atan2", np.arctan2, FLOATS),
    binary("hypot", np.hypot, FLOATS),
    binary("copysign", np.copysign, FLOATS),
    binary("logaddexp", np.logaddexp, FLOATS),
    unary("negative", np.negative, CUSTOM_RULE, NUMBERS, symbol="-", traits=Trait.ACTIVATION),
    unary("positive", np.positive, ExactMonotone(), NUMBERS, symbol="+", traits=Trait.MAY_ALIAS),
    unary("abs", np.abs, CUSTOM_RULE, NUMBERS, traits=Trait.ACTIVATION),
    unary("square", np.square, CUSTOM_RULE, NUMBERS, traits=Trait.ACTIVATION),
    # Vector code refines an approximate reciprocal by one Newton step, so it has a library function's error.
    unary(
        "reciprocal",
        None,
        Composite(lambda xp, x: xp.either(xp.divide(1, x), lambda: xp.pow(x, -1))),
        traits=Trait.CROSSES_ZERO,
    ),
    unary("sign", np.sign, ExactMonotone(), NUMBERS, traits=Trait.CROSSES_ZERO),
    _rounding("floor", np.floor),
    _rounding("ceil", np.ceil),
    _rounding("trunc", np.trunc),
    _rounding("round", np.rint),
]

FUNCTIONS = [
    unary("sqrt", np.sqrt, Library(POSITIVE, POSITIVE, relative=2)),
    unary("rsqrt", None, Composite(lambda xp, x: xp.divide(1, xp.sqrt(x)), domain=POSITIVE), about="`1 / sqrt(x)`"),
    unary("exp", np.exp, Library(image=POSITIVE, underflows=True), traits=Trait.ACTIVATION),
    unary("expm1", np.expm1, Library()),
    unary("log", np.log, Library(POSITIVE), traits=Trait.CROSSES_ZERO),
    unary("log1p", np.log1p, Library((-1, INF))),
    unary("log2", np.log2, Library(POSITIVE)),
    unary("log10", np.log10, Library(POSITIVE)),
    unary("sin", np.sin, Library(peaks_at=math.pi / 2), traits=Trait.CROSSES_ZERO),
    unary("cos", np.cos, Library(peaks_at=0), traits=Trait.CROSSES_ZERO),
    unary("tan", np.tan, Library(poles_at=math.pi / 2), traits=Trait.CROSSES_ZERO),
    unary("asin", np.arcsin, Library(UNIT)),
    unary("acos", np.arccos, Library(UNIT)),
    unary("atan", np.arctan, Library()),
    unary("sinh", np.sinh, Library()),
    unary("cosh", np.cosh, Library()),
    unary("tanh", np.tanh, Library(), traits=Trait.ACTIVATION),
    unary("asinh", np.arcsinh, Library()),
    unary("acosh", np.arccosh, Library((1, INF))),
    unary("atanh", np.arctanh, Library(UNIT)),
    unary("erf", erf, Library(keeps_sign=True), about="The error function."),
]

LOGIC = [
    _comparison("equal", "==", DTYPES),
    _comparison("not_equal", "!=", DTYPES),
    _comparison("less", "<"),
    _comparison("less_equal", "<="),
    _comparison("greater", ">"),
    _comparison("greater_equal", ">="),
    _test("isnan"),
    _test("isinf"),
    _test("isfinite"),
    binary("logical_and", np.logical_and, BOOL),
    binary("logical_or", np.logical_or, BOOL),
    binary("logical_xor", np.logical_xor, BOOL),
    unary("logical_not", np.logical_not, CUSTOM_RULE, BOOL),
    binary("bitwise_and", np.bitwise_and, BOOL + INTS, symbol="&"),
    binary("bitwise_or", np.bitwise_or, BOOL + INTS, symbol="|"),
    binary("bitwise_xor", np.bitwise_xor, BOOL + INTS, symbol="^"),
    binary("bitwise_left_shift", np.left_shift, INTS, _SHIFT, symbol="<<"),
    binary("bitwise_right_shift", np.right_shift, INTS, _SHIFT, symbol=">>"),
    unary("bitwise_invert", np.invert, CUSTOM_RULE, BOOL + INTS, symbol="~"),
]

SELECTION = [
    Op("where", "selection", (Param("condition", "condition"), *PAIR), broadcast_type, np.where, CUSTOM_RULE),
    Op(
        "clip",
        "selection",
        (X, Param("min", "value", None), Param("max", "value", None)),
        broadcast_type,
        _clip,
        CUSTOM_RULE,
        NUMBERS,
        bug_group="maximum",
    ),
    Op(
        "astype",
        "cast",
        (X, Param("dtype", "dtype", shown_by_result=True)),
        lambda x, dtype: TensorType(x.shape, dtype),
        cast,
        CUSTOM_RULE,
        traits=Trait.JUMPS | Trait.MAY_ALIAS,
    ),
]

OPS = ARITHMETIC + FUNCTIONS + LOGIC + SELECTION
