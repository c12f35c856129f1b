"""A lowering turns one node into an expression in a framework's API."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fuzzer.graph.graph import Graph, Node, Number
from fuzzer.graph.memory import Memory
from fuzzer.graph.regions import Region
from fuzzer.graph.types import Scalar, TensorType

if TYPE_CHECKING:
    from fuzzer.targets.emit.structure import Step
    from fuzzer.targets.framework import Framework


class Unsupported(Exception):
    """By its own documentation, the framework lacks this op, dtype or attribute. The message is the reason."""


def number_text(value: Scalar) -> str:
    text = repr(value)
    return f'float("{text}")' if text in ("inf", "-inf", "nan") else text


class _WatchedAttributes(Mapping[str, Any]):
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass
class Surroundings:
    """What a lowering can ask of the program that it is a part of, and what it can add there."""

    statements: Callable[[Sequence[Node | Region]], "list[Step]"] = lambda _: []  # writes the items of a body
    definitions: "list[Step]" = field(default_factory=list)  # they stand before the compiled function
    absorbed: set[Node] = field(default_factory=set)  # later writes that a lowering has already carried out
    before_call: str = ""  # a statement that the caller runs before each call
    around_call: str = ""  # the header of a block that each call is made in


class Call:
    """One node, as a lowering sees it. `call.axis` is the attribute of that name.

    It notes which attributes are read. A lowering that overlooks one would emit another op than the graph's, and the
    framework would get the blame.
    """

    def __init__(
        self,
        framework: "Framework",
        graph: Graph,
        memory: Memory,
        node: Node,
        region: Region | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self.surroundings = surroundings or Surroundings()
        self.region = region  # for an op that takes a body. Its expression gives a sequence of all its results.
        self.framework, self.graph, self.memory, self.node = framework, graph, memory, node
        self.attrs = _WatchedAttributes(node.attrs)
        self.afterwards: list[str] = []  # statements that follow `name = expression`
        self.further_parameters: list[str] = []  # values that a body reads from outside, and that are passed to it
        self._result_was_read = False

    def __getattr__(self, name: str) -> Any:
        try:
            return self.attrs[name]
        except KeyError:
            raise AttributeError(name) from None

    def disregard(self, *names: str) -> None:
        """Says that these attributes make no difference to this node."""
        self.attrs.read.update(names)

    def unread_attributes(self) -> list[str]:
        """Those that differ from their defaults, and that nothing has looked at."""
        return [
            param.name
            for param in self.node.record.attributes
            if param.name not in self.attrs.read
            and self.node.attrs[param.name] != param.default
            and not (param.shown_by_result and self._result_was_read)
        ]

    @property
    def result(self) -> TensorType:
        self._result_was_read = True
        return self.node.type

    @property
    def x(self) -> str:
        return self.arg(0)

    def is_scalar(self, at: int) -> bool:
        return isinstance(self.node.operands[at], Number)

    def type(self, at: int = 0) -> TensorType:
        operand = self.node.operands[at]
        return TensorType((), self.node.dtype) if operand is None else operand.type

    def arg(self, at: int) -> str:
        """The operand as written: a variable, a Python scalar or None."""
        operand = self.node.operands[at]
        if isinstance(operand, Number) and self.framework.takes_number(operand.value, operand.type.dtype):
            return number_text(operand.value)
        return self.tensor(at)

    def tensor(self, at: int) -> str:
        """The operand for a function that takes no Python scalar."""
        operand = self.node.operands[at]
        if isinstance(operand, Number):
            return self.framework.scalar(number_text(operand.value), operand.type.dtype)
        return "None" if operand is None else operand.name

    @property
    def args(self) -> list[str]:
        return [self.arg(at) for at in range(len(self.node.operands))]

    def fill_in(self, template: str, *operands: str) -> str:
        """Formats a template whose fields are these operands by position, attributes by name, and `result`."""
        named = {}
        for name in re.findall(r"\{(\w+)", template):
            if name == "result" or name in self.node.attrs:
                value = self.result if name == "result" else self.attrs[name]
                named[name] = number_text(value) if isinstance(value, float) else value
        return template.format(*operands, **named)


@dataclass(frozen=True)
class Lowering:
    """How one op is written in one framework."""

    name: str  # the framework's own name for it
    emit: Callable[[Call], str] | None = None  # by default, that name called on the operands
    scalars: tuple[int, ...] = ()  # the operands that the default may pass as Python scalars
    operator: bool = True  # whether the op's Python operator means the same on the framework's tensors
    # An expression that unpacks to all of a node's results. Without it, each result is lowered as an op of its own.
    emit_all_results: Callable[[Call], str] | None = None
    # For an op that takes a body: the text of each value that a function of the body returns.
    returned: Callable[[Call, Sequence[str]], Sequence[str]] = lambda _call, names: names
    # For an op whose body is not simply an inner function: all the statements that stand for the region.
    steps: "Callable[[Call], list[Step]] | None" = None

    def text(self, call: Call) -> str:
        if self.emit_all_results and len(call.node.results) > 1:
            return self.emit_all_results(call)
        if self.emit:
            return self.emit(call)
        operands = [call.arg(at) if at in self.scalars else call.tensor(at) for at in range(len(call.node.operands))]
        return f"{self.name}({', '.join(operands)})"


def with_attributes(name: str, /, **keywords: str) -> Lowering:
    """`name(operands, keyword=attribute, ...)`, given as keyword="attribute"."""

    def emit(call: Call) -> str:
        attributes = [f"{keyword}={call.attrs[attribute]!r}" for keyword, attribute in keywords.items()]
        return f"{name}({', '.join([*call.args, *attributes])})"

    return Lowering(name, emit)
