"""The one way to make a graph. Every node is type-checked as it is added, so what comes out is valid."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.dialect import Dialect, python_dialect
from fuzzer.graph.graph import Arg, CallerStep, Graph, Node, Value
from fuzzer.graph.memory import Memory
from fuzzer.graph.operation import Operation, Style
from fuzzer.graph.portable import CONSTANT, INPUT, PORTABLE, STATE
from fuzzer.graph.regions import settled
from fuzzer.graph.transforms import first_slice, runs_of_nodes
from fuzzer.graph.types import (
    MAX_ELEMENTS,
    MAX_ELEMENTS_IN_MODEL,
    GraphError,
    Shape,
    TensorType,
    check_shape,
)

MAX_NODES = 4000
MAX_UNROLLED_NODES = 20_000  # with each node counted once for each run of its body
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
        self.within: tuple[int, ...] = ()  # the bodies that new nodes go into
        self._elements = 0
        self._dialect: Dialect = PORTABLE  # as Graph.dialect

    def type_of(self, name: str) -> TensorType:
        return self.by_name[name].type

    def input(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf(INPUT, self._unused(name, "x"), data)

    def constant(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf(CONSTANT, self._unused(name, "c"), data)

    def state(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf(STATE, self._unused(name, "x"), data)

    def leaf_like(self, leaf: Node, data: Data) -> str:
        """Adds an input, a state or a constant, as `leaf` is, with other values."""
        return self._add_leaf(leaf.operation, self._unused(leaf.name, ""), data)

    def parameter(self, passed: str, name: str | None = None, axis: int | None = None) -> str:
        """With an axis, the parameter stands for each slice along it in turn."""
        if axis is not None:
            return self.apply("getitem", [passed], {"index": first_slice(axis)}, Style.PARAMETER, name)
        return self.apply("copy", [passed], {}, Style.PARAMETER, name)

    def take_body(self, op_name: str, body: int, args: Sequence[Arg], name: str | None = None, **attrs: Any) -> str:
        """Adds one result of an op that takes a body."""
        return self.add(Operation(PORTABLE, op_name, (), attrs, body=body), args, [name]).name

    def transform(
        self, op_name: str, body: int, args: Sequence[Arg], attrs: Mapping[str, Any], names: Sequence[str] = ()
    ) -> list[str]:
        """Adds a transform. `args` are the body's parameters, what it returns, and the values from outside."""
        return self.add(Operation(PORTABLE, op_name, (), attrs, body=body), args, names).names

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

    def add(self, operation: Operation, args: Sequence[Arg], names: Sequence[str | None] = ()) -> Node:
        """Adds an op of any dialect, which types it."""
        self._check_open()
        return self._add(operation.dialect.typed(self, operation.not_fatal(), args, names), self.within)

    def add_fatal(self, operation: Operation, args: Sequence[Arg], names: Sequence[str | None] = ()) -> Node:
        """Adds an op in which the baseline crashes or hangs, without asking for its types."""
        return self._add(operation.dialect.typed(self, replace(operation, is_fatal=True), args, names), self.within)

    def copy(self, node: Node, args: Sequence[Arg] | None = None, attrs: Mapping[str, Any] | None = None) -> str:
        """Adds a node of another graph. It stays in its body, and keeps its names where they are free."""
        if node.data is not None:
            return self.leaf_like(node, node.data)
        self._check_open()
        operation = node.operation if attrs is None else replace(node.operation, attrs=attrs)
        new = node.dialect.retyped(self, node, operation, node.args if args is None else args)
        return self._add(new, node.within).name

    def operand(self, name: str) -> Value:
        """The value of this name, for an op to read. Raises GraphError if there is none."""
        if name not in self.by_name or self.by_name[name].is_write:
            raise GraphError(f"{name} is not a value of this graph")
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
        self._add(node, node.within)

    def finish(self, outputs: Sequence[str], steps: Sequence[CallerStep] = ()) -> Graph:
        if not outputs:
            raise GraphError("a graph needs at least one output")
        for name in outputs:
            self.operand(name)
        # A value that is output twice comes back twice.
        repeated = sum(self.type_of(name).size * (count - 1) for name, count in Counter(outputs).items())
        self._check_total((self._elements + repeated) * _call_count(steps))
        if self.is_model and self._dialect.is_portable:
            self._check_as_portable()
        self.check_steps(steps)
        if steps and steps[-1].kind != "again":
            raise GraphError(f"no call would see what {steps[-1].kind} does; follow it with again()")
        graph = Graph(tuple(self.nodes.values()), tuple(outputs), tuple(steps))
        self._check_unrolled(graph.nodes, _call_count(steps))
        self._dialect.check(graph)
        return settled(graph)

    def check_step(self, step: CallerStep) -> None:
        if step.kind == "restart" and step.values:
            raise GraphError("restart takes no arguments; give new inputs to the again() that follows it")
        self._check_total(sum(data.type.size for data in step.values.values()))
        for name, data in step.values.items():
            if name not in self.nodes or self.nodes[name].op != "input":
                raise GraphError(f"{name} is not an input")
            type_, is_state = self.type_of(name), self.nodes[name].style is Style.STATE
            if is_state != (step.kind == "overwrite"):
                raise GraphError(
                    f"again replaces inputs, and overwrite writes to states, so {step.kind} cannot take {name}"
                )
            if is_state and data.type != type_:
                raise GraphError(f"{name} is {type_}, and a state keeps its type")
            if data.type.rank != type_.rank or replace(type_, shape=data.type.shape) != data.type:
                raise GraphError(f"{name} is {type_}, and a further call may change only its sizes")

    def check_steps(self, steps: Sequence[CallerStep]) -> None:
        if _call_count(steps) > MAX_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_CALLS} calls")
        if len(steps) >= 2 * MAX_CALLS:
            raise GraphError(f"the graph is past the limit of {2 * MAX_CALLS - 1} steps")
        self._check_total(self._elements * _call_count(steps))
        for step in steps:
            self.check_step(step)
        resized = [step.values for step in steps if self._resizes(step.values)]
        if len(resized) > MAX_RESIZED_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_RESIZED_CALLS} calls with other sizes")
        if not self._dialect.is_portable:  # its framework will say whether it takes them
            self._check_total(sum(data.type.size for call in resized for data in call.values()))
        else:
            typed = [retyped(self.nodes.values(), call) for call in resized]
            self._check_total(sum(_size_of(node) for nodes in typed for node in nodes))
            for nodes in typed:
                self._check_unrolled(nodes, len(typed))

    def _check_unrolled(self, nodes: Sequence[Node], calls: int) -> None:
        """The reference holds the values of every run of a body."""
        if not self._limited or not any(node.is_transform for node in nodes):
            return
        runs = runs_of_nodes(nodes)
        if sum(runs.values()) > MAX_UNROLLED_NODES:
            raise GraphError(f"with its loops unrolled, the graph is past the limit of {MAX_UNROLLED_NODES:,} nodes")
        self._check_total(calls * sum(_size_of(node) * count for node, count in runs.items()))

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
        if data.is_python and (kind.name != "input" or data.type.rank or not data.type.dtype.python):
            raise GraphError("a Python number is an input of bool, int or float")
        return self._add(Node(kind, (Value(name, data.type),), data.type.dtype, data=data)).name

    def _check_open(self) -> None:
        if self.fatal_call:
            raise GraphError(f"nothing can follow {self.fatal_call.op}, since it does not return")

    def _add(self, node: Node, within: tuple[int, ...] = ()) -> Node:
        self._check_open()
        if within or node.within:
            node = replace(node, within=within)
            self._check_write_in_body(node)
        if self._limited and len(self.nodes) >= MAX_NODES:
            raise GraphError(f"the graph is past the limit of {MAX_NODES:,} nodes")
        is_stored = node.data is not None and node.data.is_stored
        self._check_total(self._elements + _size_of(node), is_stored=is_stored)
        if not (dialect := node.needed_dialect).is_portable:
            if self._dialect not in (PORTABLE, dialect):
                both = f"one graph cannot have native calls of both {self._dialect.name} and {dialect.name}"
                has_scalar = any(one.data and one.data.is_python for one in (*self.nodes.values(), node))
                raise GraphError(f"only {python_dialect().name} takes a scalar(...)" if has_scalar else both)
            self._dialect = dialect
        self.is_model = self.is_model or is_stored
        self._elements += _size_of(node)
        self.nodes[node.name] = node
        self.by_name.update((part.name, part) for part in node.parts)
        self.memory.add(node)
        if node.operation.is_fatal:
            self.fatal_call = node
        return node

    def _check_write_in_body(self, node: Node) -> None:
        """A framework may run a body twice, or not at all.

        Only a run shows what else a native call writes, and whether its result is a view. The plain run checks those.
        """
        if not node.is_write:
            return
        written = node.dialect.written(node.operation)
        maker = self.by_name[node.reads[written.at if written else 0]]
        while self.memory.is_view(maker.name) and not maker.may_alias:
            maker = self.by_name[maker.reads[0]]
        if maker.within != node.within or maker.is_parameter:
            raise GraphError(f"a body may write only to values that it makes, and {maker.name} is not one")


def retyped(nodes: Iterable[Node], call: Mapping[str, Data]) -> tuple[Node, ...]:
    """The nodes, with the types that follow from these values of their inputs."""
    builder = Builder(limited=False)
    for node in nodes:
        if node.name in call:
            builder.leaf_like(node, call[node.name])
        else:
            builder.copy(node)
    return tuple(builder.nodes.values())


def _call_count(steps: Sequence[CallerStep]) -> int:
    return 1 + sum(step.kind == "again" for step in steps)


def _size_of(node: Node) -> int:
    return sum(result.type.size for result in node.results)
