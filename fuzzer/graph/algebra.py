"""The `xp` that composite ops and gradient rules are written against. Arrays, intervals and nodes each have one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fuzzer.graph.graph import Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Op
from fuzzer.graph.types import Array


class Algebra(ABC):
    """`xp.add(a, b)` applies that op. Operands go by position, and attributes by name."""

    @abstractmethod
    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Any: ...

    def either(self, a: Any, _b: Any) -> Any:
        """For two usual formulas of one function. Both are right, and so is all between them.

        The second may be a function that gives it, so that an algebra with one value for each element is spared it.
        """
        return a

    def at_a_kink(self, a: Any, b: Any) -> Any:
        """For the derivatives on the two sides of a kink. Both are right, and so is all between them."""
        return self.either(a, b)

    def neutral_shift(self, value: Any) -> Any:
        """Marks a shift whose true gradient is zero, such as a softmax's maximum or a variance's mean."""
        return value

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPS:
            raise AttributeError(name)
        op = OPS[name]
        defaults = {param.name: param.default for param in op.attributes}
        return lambda *args, **attrs: self.apply(op, args, {**defaults, **attrs})


class Calculus(Algebra):
    """An algebra that gradients can be taken in. Its values have a `shape` and a `dtype`."""

    @abstractmethod
    def constant(self, array: Array, dtype: str) -> Any: ...

    def start_forward(self, _node: Node) -> None:
        """Hears that this op is next to be evaluated again, in its parts, for a gradient."""

    def start_backward(self, _node: Node) -> None:
        """Hears that this op's derivative is next."""

    def at_a_step(self, _value: Any) -> Any:
        """The gradient that a comparison or another op without a float result sends to this operand, if any."""
        return None

    def through(self, gradient: Any, _value: Any, *, rounds: bool = False) -> Any:
        """The gradient as it passes the forward value of its own shape."""
        return gradient
