"""Ops that change what a backward pass does, or what a framework keeps for one.

In the forward pass each of them is a plain copy. `gradients/own.py` says what they mean for a gradient, and
`gradients/limits.py` says where they may stand.
"""

from collections.abc import Callable, Sequence
from typing import Any

from fuzzer.graph.ops.record import Composite, Op, Param, Trait, X
from fuzzer.graph.types import FLOATS, HALVES, GraphError, TensorType

# What the body of a checkpoint keeps for the backward pass. It computes everything else again.
SAVED = ("nothing", "products", "others", "everything")
DRAWS = ("dropout", "uniform", "normal", "bernoulli", "integers", "in_place")


def _one_of(name: str, allowed: Sequence[str]) -> Callable[..., TensorType]:
    """Gives a type rule that keeps the operand's type, and checks one attribute."""

    def rule(x: TensorType, **attrs: Any) -> TensorType:
        if attrs[name] not in allowed:
            raise GraphError(f"{name} must be one of {', '.join(allowed)}, not {attrs[name]!r}")
        return x

    return rule


def _same_type(y: TensorType, **_: Any) -> TensorType:
    return y


def _hook_type(returned: TensorType, x: TensorType) -> TensorType:
    return _backward_type(returned, x, x)


def _backward_type(returned: TensorType, y: TensorType, of: TensorType) -> TensorType:
    if returned != of:
        raise GraphError(f"its body must return a gradient that is {of}, not {returned}")
    return y


def _budget_type(x: TensorType, fraction: float) -> TensorType:
    if not 0 <= fraction <= 1:
        raise GraphError(f"fraction must be from 0 to 1, not {fraction}")
    return x


def _first_operand(xp: Any, y: Any, **_: Any) -> Any:
    return xp.copy(y)


def _parameter(xp: Any, _returned: Any, parameter: Any, *_: Any) -> Any:
    return xp.copy(parameter)


def _one_draw(xp: Any, x: Any, draw: str) -> Any:
    """The reference takes every sign to be +1. Dropout doubles what it keeps, and that can overflow."""
    if draw == "dropout":
        return xp.either(xp.subtract(xp.multiply(x, 2), x), x)
    return xp.copy(x)


def _region(name: str, about: str, rule: Callable[..., TensorType] = _same_type, *attributes: Param) -> Op:
    params = (Param("y", "tensor"), *attributes)
    return Op(name, "boundary", params, rule, None, Composite(_first_operand), body="required", about=about)


def _backward_body(name: str, about: str, rule: Callable[..., TensorType], *operands: Param) -> Op:
    params = (Param("gradient", "tensor"), Param("x", "source"), *operands)
    return Op(name, "boundary", params, rule, None, Composite(_parameter), FLOATS, body="required", about=about)


OPS = [
    _region(
        "checkpoint",
        "What its [body](graphs.md#bodies) returns. A backward pass runs the body again to save memory.",
        _one_of("saves", SAVED),
        Param("saves", "word", "nothing", samples=SAVED),
    ),
    _region("no_grad", "What its body returns. [No gradient](autograd.md#no-grad-and-autocast) passes through it."),
    _region(
        "autocast",
        "What its body returns. The framework [makes the casts](autograd.md#no-grad-and-autocast) for its products.",
        _one_of("dtype", HALVES),
        Param("dtype", "word", "bfloat16", samples=HALVES),
        Param("enabled", "flag", True),
    ),
    _region(
        "custom_gradient",
        "What its body returns. Its gradients are [those that `backward` gives](autograd.md#a-backward-of-your-own).",
        _same_type,
        Param("stashes", "flag", False),
    ),
    _backward_body(
        "backward",
        "What is passed to it. Its body [gives the gradient](autograd.md#a-backward-of-your-own) of `of`.",
        _backward_type,
        Param("of", "tensor"),
    ),
    _backward_body("hook", "What is passed to it. Its body [changes the gradient](autograd.md#hooks).", _hook_type),
    _region("custom_op", "What its body returns. The compiler sees [one opaque op](autograd.md#custom-ops)."),
    Op(
        "memory_budget",
        "boundary",
        (X, Param("fraction", "number", 0, samples=(0, 0.05, 0.2, 0.5, 0.8))),
        _budget_type,
        None,
        Composite(_first_operand),
        traits=Trait.MAY_ALIAS,
        about="Its operand. The whole graph [keeps fewer activations](autograd.md#recomputing) for its backward pass.",
    ),
    Op(
        "flip_signs",
        "boundary",
        (X, Param("draw", "word", "dropout", samples=DRAWS)),
        _one_of("draw", DRAWS),
        None,
        Composite(_one_draw),
        FLOATS,
        about="Its operand, with each element's sign [flipped at random](autograd.md#random-numbers).",
    ),
]
# The body of each of these runs only in the backward pass, and its parameter is then a gradient.
BACKWARD_BODIES = frozenset(("hook", "backward"))
# The gradient that passes one of these is not the derivative of its body.
CHANGE_GRADIENTS = frozenset(("no_grad", "custom_gradient", "custom_op", *BACKWARD_BODIES))
# These are of interest only in a graph that takes gradients.
NEED_GRADIENTS = frozenset(op.name for op in OPS) - {"custom_op", "autocast"}
NAMES = frozenset(op.name for op in OPS)
