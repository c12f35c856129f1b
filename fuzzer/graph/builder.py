"""The one way to make a graph. Every node is type-checked as it is added, so what comes out is valid."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.dialect import Dialect
from fuzzer.graph.graph import Arg, Graph, Node, Value
from fuzzer.graph.memory import Memory
from fuzzer.graph.operation import Operation, Returned, Style
from fuzzer.graph.portable import CONSTANT, INPUT, PORTABLE
from fuzzer.graph.types import (
    MAX_ELEMENTS,
    MAX_ELEMENTS_IN_MODEL,
    GraphError,
    Shape,
    TensorType,
    check_shape,
)

MAX_NODES = 4000
MAX_CALLS = 16
# A static mode compiles again for each, and a compiler may give up after eight.
MAX_RESIZED_CALLS = 5
# Over all nodes and calls, since the reference holds them all at once.
MAX_TOTAL_ELEMENTS = 2**25
MAX_TOTAL_ELEMENTS_IN_MODEL = 2**29


class Builder:
    """A failed step raises GraphError and leaves the builder as it was."""

    def __init__(self, *, limited: bool = True) -> None:
        """The limits on a whole graph are lifted for one that is derived from a graph within them."""
        self._limited = limited
        self.nodes: dict[str, Node] = {}  # in order, by the name of each one's first result
        self.by_name: dict[str, Node] = {}  # as Graph.by_name
        self.memory = Memory()
        self.is_model = False  # once it has a stored value. It may then be larger, if it has native calls too.
        self.fatal_call: Node | None = None  # once there is one, no node can follow
        self._elements = 0
        self._dialect: Dialect = PORTABLE  # as Graph.dialect

    def type_of(self, name: str) -> TensorType:
        return self.by_name[name].type

    def input(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf(INPUT, self._unused(name, "x"), data)

    def constant(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf(CONSTANT, self._unused(name, "c"), data)

    def call(self, op: str, *args: Arg, **attrs: Any) -> str:
        return self.apply(op, args, attrs)

    def apply(
        self,
        op_name: str,
        args: Sequence[Arg],
        attrs: Mapping[str, Any],
        style: Style = Style.NAMED,
        name: str | None = None,
    ) -> str:
        """Adds a portable op with one result, and returns the name that the result got."""
        return self.add(Operation(PORTABLE, op_name, (), attrs, style), args, [name]).name

    def apply_for_all_results(
        self, op_name: str, args: Sequence[Arg], attrs: Mapping[str, Any], names: Sequence[str] = ()
    ) -> list[str]:
        """Adds a portable op with every result that it has, as in `values, indices = top_k(x, 2)`."""
        return self.add(Operation(PORTABLE, op_name, (), attrs), args, names).names

    def add(
        self,
        operation: Operation,
        args: Sequence[Arg],
        names: Sequence[str | None] = (),
        returned: Returned | None = None,
    ) -> Node:
        """Adds an op of any dialect, which types it. `returned` spares a framework's dialect from running it."""
        self._check_open()
        return self._add(operation.dialect.typed(self, operation.not_fatal(), args, names, returned))

    def add_fatal(self, operation: Operation, args: Sequence[Arg], names: Sequence[str | None] = ()) -> Node:
        """Adds an op in which the baseline crashes or hangs, without asking for its types."""
        return self._add(operation.dialect.typed(self, replace(operation, is_fatal=True), args, names, None))

    def copy(self, node: Node, args: Sequence[Arg] | None = None, attrs: Mapping[str, Any] | None = None) -> str:
        """Adds a node of another graph, under its own names where they are free."""
        if node.data is not None:
            return (self.input if node.op == "input" else self.constant)(node.data, node.name)
        self._check_open()
        operation = node.operation if attrs is None else replace(node.operation, attrs=attrs)
        return self._add(node.dialect.retyped(self, node, operation, node.args if args is None else args)).name

    def operand(self, name: str) -> Value:
        """The value of this name, for an op to read. Raises GraphError if there is none."""
        self._value_type(name)
        if self.by_name[name].is_gradient:
            raise GraphError("a gradient may only be output")
        return self.by_name[name].results[0]

    def new_values(
        self, names: Sequence[str | None], types: Sequence[TensorType], *, is_write: bool = False
    ) -> tuple[Value, ...]:
        """The results for a new node, under these names where they are free. Raises GraphError if one is too large."""
        values: list[Value] = []
        for name, type_ in zip(names, types, strict=True):
            self._check_shape(type_.shape)
            values.append(Value(self._unused(name, "w" if is_write else "v", [one.name for one in values]), type_))
        return tuple(values)

    def adopt(self, node: Node) -> None:
        """Adds a node of a valid graph as it is. All that it reads must have been adopted too."""
        self._add(node)

    def finish(self, outputs: Sequence[str], further_calls: Sequence[Mapping[str, Data]] = ()) -> Graph:
        if not outputs:
            raise GraphError("a graph needs at least one output")
        for name in outputs:
            self._value_type(name)
        # A value that is output twice comes back twice.
        repeated = sum(self.type_of(name).size * (count - 1) for name, count in Counter(outputs).items())
        self._check_total((self._elements + repeated) * (1 + len(further_calls)))
        if self.is_model and self._dialect.is_portable:
            self._check_as_portable()
        self.check_call_count(1 + len(further_calls))
        self.check_calls(further_calls)
        return Graph(tuple(self.nodes.values()), tuple(outputs), tuple(further_calls))

    def check_call_count(self, count: int) -> None:
        if count > MAX_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_CALLS} calls")
        self._check_total(self._elements * count)

    def check_given(self, call: Mapping[str, Data]) -> None:
        self._check_total(sum(data.type.size for data in call.values()))
        for name, data in call.items():
            if name not in self.nodes or self.nodes[name].op != "input":
                raise GraphError(f"{name} is not an input")
            if (
                data.type.rank != self.type_of(name).rank
                or replace(self.type_of(name), shape=data.type.shape) != data.type
            ):
                raise GraphError(f"{name} is {self.type_of(name)}, and a further call may change only its sizes")

    def check_calls(self, calls: Sequence[Mapping[str, Data]]) -> None:
        for call in calls:
            self.check_given(call)
        resized = list(filter(self._resizes, calls))
        if len(resized) > MAX_RESIZED_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_RESIZED_CALLS} calls with other sizes")
        if not self._dialect.is_portable:  # its framework will say whether it takes them
            self._check_total(sum(data.type.size for call in resized for data in call.values()))
        else:
            self._check_total(sum(_size_of(node) for call in resized for node in retyped(self.nodes.values(), call)))

    def _resizes(self, call: Mapping[str, Data]) -> bool:
        return any(data.type != self.type_of(name) for name, data in call.items())

    def _check_total(self, elements: int, *, is_stored: bool = False) -> None:
        limit = MAX_TOTAL_ELEMENTS_IN_MODEL if self.is_model or is_stored else MAX_TOTAL_ELEMENTS
        if self._limited and elements > limit:
            raise GraphError(f"the graph is past the limit of {limit:,} elements over all nodes and calls")

    def _check_shape(self, shape: Shape, *, is_stored: bool = False) -> None:
        check_shape(shape, MAX_ELEMENTS_IN_MODEL if self.is_model or is_stored else MAX_ELEMENTS)

    def _check_as_portable(self) -> None:
        self.is_model = False
        for node in self.by_name.values():
            self._check_shape(node.type.shape)

    def _unused(self, wanted: str | None, stem: str, also_taken: Sequence[str] = ()) -> str:
        name, number = wanted, len(self.by_name)
        stem = stem if wanted is None else f"{wanted}_"
        while name is None or name in self.by_name or name in also_taken:
            name, number = f"{stem}{number}", number + 1
        return name

    def _add_leaf(self, kind: Operation, name: str, data: Data) -> str:
        self._check_shape(data.type.shape, is_stored=data.is_stored)
        if data.is_python and (kind is not INPUT or data.type.rank or not data.type.dtype.python):
            raise GraphError("a Python number is an input of bool, int or float")
        return self._add(Node(kind, (Value(name, data.type),), data.type.dtype, data=data)).name

    def _check_open(self) -> None:
        if self.fatal_call:
            raise GraphError(f"nothing can follow {self.fatal_call.op}, since it does not return")

    def _add(self, node: Node) -> Node:
        self._check_open()
        if self._limited and len(self.nodes) >= MAX_NODES:
            raise GraphError(f"the graph is past the limit of {MAX_NODES:,} nodes")
        is_stored = node.data is not None and node.data.is_stored
        self._check_total(self._elements + _size_of(node), is_stored=is_stored)
        if not (dialect := node.needed_dialect).is_portable:
            if self._dialect not in (PORTABLE, dialect):
                raise GraphError(f"one graph cannot have native calls of both {self._dialect.name} and {dialect.name}")
            self._dialect = dialect
        self.is_model = self.is_model or is_stored
        self._elements += _size_of(node)
        self.nodes[node.name] = node
        self.by_name.update((part.name, part) for part in node.parts)
        self.memory.add(node)
        if node.operation.is_fatal:
            self.fatal_call = node
        return node

    def _value_type(self, name: str) -> TensorType:
        if name not in self.by_name or self.by_name[name].is_write:
            raise GraphError(f"{name} is not a value of this graph")
        return self.type_of(name)


def retyped(nodes: Iterable[Node], call: Mapping[str, Data]) -> tuple[Node, ...]:
    """The nodes, with the types that follow from these values of their inputs."""
    builder = Builder(limited=False)
    for node in nodes:
        if node.name in call:
            builder.input(call[node.name], node.name)
        else:
            builder.copy(node)
    return tuple(builder.nodes.values())


def _size_of(node: Node) -> int:
    return sum(result.type.size for result in node.results)
