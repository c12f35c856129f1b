"""Derivatives of element-wise ops: for each operand, `rule(xp, g, y, *operands)`, where y is the op's result.

Where frameworks use formulas of different conditioning, a rule uses the worst, or allows both.
"""

import math
from collections.abc import Callable
from typing import Any

Rule = Callable[..., Any]


def _times(slope: Rule) -> tuple[Rule]:
    return (lambda xp, g, y, x: xp.multiply(g, slope(xp, y, x)),)


def _over(divisor: Rule) -> tuple[Rule]:
    return (lambda xp, g, y, x: xp.divide(g, divisor(xp, y, x)),)


def _same(_xp: Any, g: Any, *_: Any) -> Any:
    return g


def _nothing(xp: Any, g: Any, *_: Any) -> Any:
    return xp.multiply(g, 0)


def _signed(xp: Any, g: Any, x: Any) -> Any:
    return xp.where(xp.equal(x, 0), xp.at_a_kink(g, xp.negative(g)), xp.multiply(g, xp.sign(x)))


def _if_larger(xp: Any, g: Any, a: Any, b: Any) -> Any:
    return xp.where(xp.greater(a, b), g, xp.where(xp.less(a, b), 0, xp.at_a_kink(g, xp.zeros_like(g))))


def _one_minus_square(xp: Any, x: Any) -> Any:
    return xp.subtract(1, xp.square(x))


def _over_radius_squared(xp: Any, g: Any, numerator: Any, a: Any, b: Any) -> Any:
    return xp.divide(xp.multiply(g, numerator), xp.add(xp.square(a), xp.square(b)))


def _share(xp: Any, g: Any, y: Any, a: Any, b: Any) -> Any:
    return xp.multiply(g, xp.either(xp.exp(xp.subtract(a, y)), xp.sigmoid(xp.subtract(a, b))))


def _elu(xp: Any, g: Any, y: Any, x: Any) -> Any:
    """Below zero, frameworks may take exp(x) back from the rounded result as y + 1, whose error is eps of 1."""
    zero = xp.zeros_like(x)
    slope = xp.either(xp.exp(xp.minimum(x, 0)), xp.add(xp.minimum(y, 0), 1))
    return xp.add(_if_larger(xp, g, x, zero), _if_larger(xp, xp.multiply(g, slope), zero, x))


ELEMENTWISE: dict[str, tuple[Rule, ...]] = {
    "add": (_same, _same),
    "subtract": (_same, lambda xp, g, *_: xp.negative(g)),
    "multiply": (lambda xp, g, y, a, b: xp.multiply(g, b), lambda xp, g, y, a, b: xp.multiply(g, a)),
    "divide": (
        lambda xp, g, y, a, b: xp.divide(g, b),
        lambda xp, g, y, a, b: xp.multiply(xp.negative(g), xp.divide(xp.divide(a, b), b)),
    ),
    "floor_divide": (_nothing, _nothing),
    "remainder": (_same, lambda xp, g, y, a, b: xp.multiply(xp.negative(g), xp.floor_divide(a, b))),
    "pow": (
        lambda xp, g, y, a, b: xp.multiply(xp.multiply(g, b), xp.pow(a, xp.subtract(b, 1))),
        lambda xp, g, y, a, b: xp.multiply(xp.multiply(g, y), xp.log(a)),
    ),
    "maximum": (lambda xp, g, y, a, b: _if_larger(xp, g, a, b), lambda xp, g, y, a, b: _if_larger(xp, g, b, a)),
    "minimum": (lambda xp, g, y, a, b: _if_larger(xp, g, b, a), lambda xp, g, y, a, b: _if_larger(xp, g, a, b)),
    "atan2": (
        lambda xp, g, y, a, b: _over_radius_squared(xp, g, b, a, b),
        lambda xp, g, y, a, b: _over_radius_squared(xp, g, xp.negative(a), a, b),
    ),
    "hypot": (
        lambda xp, g, y, a, b: xp.multiply(g, xp.divide(a, y)),
        lambda xp, g, y, a, b: xp.multiply(g, xp.divide(b, y)),
    ),
    "copysign": (lambda xp, g, y, a, b: _signed(xp, _signed(xp, g, a), b), _nothing),
    "logaddexp": (_share, lambda xp, g, y, a, b: _share(xp, g, y, b, a)),
    "where": (_nothing, lambda xp, g, y, c, *_: xp.where(c, g, 0), lambda xp, g, y, c, *_: xp.where(c, 0, g)),
    "negative": (lambda xp, g, *_: xp.negative(g),),
    "abs": (lambda xp, g, y, x: _signed(xp, g, x),),
    "square": _times(lambda xp, y, x: xp.multiply(x, 2)),
    "sqrt": _over(lambda xp, y, x: xp.multiply(y, 2)),
    "exp": _times(lambda xp, y, x: y),
    "expm1": _times(lambda xp, y, x: xp.either(xp.add(y, 1), xp.exp(x))),
    "log": _over(lambda xp, y, x: x),
    "log1p": _over(lambda xp, y, x: xp.add(x, 1)),
    "log2": _over(lambda xp, y, x: xp.multiply(x, math.log(2))),
    "log10": _over(lambda xp, y, x: xp.multiply(x, math.log(10))),
    "sin": _times(lambda xp, y, x: xp.cos(x)),
    "cos": _times(lambda xp, y, x: xp.negative(xp.sin(x))),
    "tan": _times(lambda xp, y, x: xp.either(xp.add(xp.square(y), 1), xp.square(xp.reciprocal(xp.cos(x))))),
    "asin": _over(lambda xp, y, x: xp.sqrt(_one_minus_square(xp, x))),
    "acos": _over(lambda xp, y, x: xp.negative(xp.sqrt(_one_minus_square(xp, x)))),
    "atan": _over(lambda xp, y, x: xp.add(xp.square(x), 1)),
    "sinh": _times(lambda xp, y, x: xp.cosh(x)),
    "cosh": _times(lambda xp, y, x: xp.sinh(x)),
    "tanh": _times(lambda xp, y, x: _one_minus_square(xp, y)),
    "asinh": _over(lambda xp, y, x: xp.either(xp.sqrt(xp.add(xp.square(x), 1)), xp.cosh(y))),
    "acosh": _over(lambda xp, y, x: xp.either(xp.sqrt(xp.subtract(xp.square(x), 1)), xp.sinh(y))),
    "atanh": _over(lambda xp, y, x: _one_minus_square(xp, x)),
    "erf": _times(lambda xp, y, x: xp.multiply(xp.exp(xp.negative(xp.square(x))), 2 / math.sqrt(math.pi))),
    "elu": (_elu,),
    "softplus": _times(lambda xp, y, x: xp.sigmoid(x)),
    "sigmoid": _times(lambda xp, y, x: xp.multiply(y, xp.subtract(1, y))),
}
