"""A lowering turns one node into an expression in a framework's API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.types import Scalar, TensorType

if TYPE_CHECKING:
    from fuzzer.targets.framework import Framework


class Unsupported(Exception):
    """By its own documentation, the framework lacks this op, dtype or attribute. The message is the reason."""


def number_text(value: Scalar) -> str:
    text = repr(value)
    return f'float("{text}")' if text in ("inf", "-inf", "nan") else text


@dataclass
class Call:
    """One node, as a table line sees it. `call.axis` is the attribute of that name."""

    framework: "Framework"
    graph: Graph
    memory: Memory
    node: Node
    afterwards: list[str] = field(default_factory=list)  # statements that follow `name = expression`

    def __getattr__(self, name: str) -> Any:
        try:
            return self.node.attrs[name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def result(self) -> TensorType:
        return self.node.type

    @property
    def x(self) -> str:
        return self.arg(0)

    def is_scalar(self, at: int) -> bool:
        return not isinstance(self.node.args[at], str | None)

    def type(self, at: int = 0) -> TensorType:
        arg = self.node.args[at]
        if isinstance(arg, str):
            return self.graph.by_name[arg].type
        return TensorType((), self.graph.by_name[self.node.reads[-1]].type.dtype)

    def arg(self, at: int) -> str:
        """The operand as written: a variable, a Python scalar or None."""
        arg = self.node.args[at]
        if isinstance(arg, str | None):
            return str(arg)
        return number_text(arg) if self.framework.takes_number(arg, self.type(at).dtype) else self.tensor(at)

    def tensor(self, at: int) -> str:
        """The operand for a function that takes no Python scalar."""
        arg = self.node.args[at]
        return str(arg) if isinstance(arg, str | None) else self.framework.scalar(number_text(arg), self.type(at).dtype)

    @property
    def args(self) -> list[str]:
        return [self.arg(at) for at in range(len(self.node.args))]


@dataclass(frozen=True)
class Lowering:
    """How one op is written in one framework."""

    name: str  # the framework's own name for it
    emit: Callable[[Call], str] | None = None  # by default, that name called on the operands
    scalars: tuple[int, ...] = ()  # the operands that the default may pass as Python scalars
    operator: bool = True  # whether the op's Python operator means the same on the framework's tensors

    def text(self, call: Call) -> str:
        if self.emit:
            return self.emit(call)
        operands = [call.arg(at) if at in self.scalars else call.tensor(at) for at in range(len(call.node.args))]
        return f"{self.name}({', '.join(operands)})"


def with_attributes(name: str, /, **keywords: str) -> Lowering:
    """`name(operands, keyword=attribute, ...)`, given as keyword="attribute"."""

    def emit(call: Call) -> str:
        attributes = [f"{keyword}={call.node.attrs[attribute]!r}" for keyword, attribute in keywords.items()]
        return f"{name}({', '.join([*call.args, *attributes])})"

    return Lowering(name, emit)
