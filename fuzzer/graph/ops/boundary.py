"""Ops about the compiled function itself: what is passed to it, its gradients, and what it saves for them."""

from fuzzer.graph.ops.record import CustomRule, DataMovement, Op, Param, X
from fuzzer.graph.ops.shapes import same_type
from fuzzer.graph.types import FLOATS, GraphError, TensorType


def _gradient_rule(y: TensorType, x: TensorType, dy: TensorType | None) -> TensorType:
    if dy is not None and dy != y:
        raise GraphError(f"dy must be {y} like y, not {dy}")
    return x


def _identity(name: str, about: str) -> Op:
    return Op(name, "boundary", (X,), same_type, lambda x: x[...], DataMovement(), view="reshape", about=about)


OPS = [
    # It gives an argument its strides, and lets arguments share memory. Of any other value, it is that value.
    _identity("argument", "A view of an input that is [taken before the call](graphs.md#layouts-and-shared-memory)."),
    _identity(
        "graph_break", "Its operand. Where a compiler has [graph breaks](graphs.md#graph-breaks), its graph ends here."
    ),
    _identity(
        "returned",
        "Its operand. The compiled function ends here, and [its caller](graphs.md#writes-by-the-caller) goes on.",
    ),
    Op(
        "grad",
        "boundary",
        (Param("y", "tensor"), Param("x", "source"), Param("dy", "tensor", None)),
        _gradient_rule,
        None,
        CustomRule(),
        FLOATS,
        body="optional",
        about="A [vector-Jacobian product](graphs.md#gradients).",
    ),
]
