"""The immutable typed graph. Only the Builder makes nodes, so every Graph is valid."""

import hashlib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from fuzzer.graph.data import Data
from fuzzer.graph.dialect import Dialect, python_dialect
from fuzzer.graph.operation import Operation, Returned, Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Op
from fuzzer.graph.ops.transforms import TRANSFORMS
from fuzzer.graph.types import DType, Scalar, TensorType

if TYPE_CHECKING:
    from fuzzer.graph.native import Eager

T = TypeVar("T")


@dataclass(frozen=True)
class Value:
    """A tensor: a result of one node, and an operand of later ones."""

    name: str
    type: TensorType


@dataclass(frozen=True)
class Number:
    """A Python scalar that is written into the program. Its type has rank 0, and the dtype of the tensors beside it."""

    value: Scalar
    type: TensorType


Operand = Value | Number | None  # None is an optional operand that is left out
# An operand as the Builder is given it, before it has a type: the name of a value, a Python scalar, or None.
Arg = str | Scalar | None


@dataclass(frozen=True, eq=False)
class Node:
    """An input, a constant or an op. A write changes its first operand, and nothing may read its result."""

    operation: Operation
    results: tuple[Value, ...]
    # The dtype that it computes in, which its data operands share. Without operands, that of its result.
    dtype: DType
    operands: tuple[Operand, ...] = ()
    data: Data | None = None
    within: tuple[int, ...] = ()  # the numbers of the bodies that it is in, the outermost first. A leaf is in none.

    @property
    def op(self) -> str:
        return self.operation.name

    @property
    def dialect(self) -> Dialect:
        return self.operation.dialect

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.operation.attrs

    @property
    def style(self) -> Style:
        return self.operation.style

    @property
    def record(self) -> Op:
        """Only a portable op has a record. For a node that may be of any dialect, ask the dialect."""
        return OPS[self.op]

    @property
    def family(self) -> str:
        return self.dialect.family(self)

    @property
    def name(self) -> str:
        """A node goes by the name of its first result."""
        return self.results[0].name

    @property
    def type(self) -> TensorType:
        return self.results[0].type

    @property
    def names(self) -> list[str]:
        return [result.name for result in self.results]

    @property
    def place_names(self) -> list[str | None]:
        """The names of its results, with None for each gap in the sequence that its op returns."""
        names = iter(self.names)
        return [next(names) if is_value else None for is_value in self.operation.returns or self.results]

    @property
    def returned(self) -> Returned:
        types = {result.name: result.type for result in self.results}
        return tuple(types.get(name or "") for name in self.place_names) if self.operation.returns else self.type

    @property
    def is_leaf(self) -> bool:
        return self.data is not None

    @property
    def is_write(self) -> bool:
        return self.operation.style is Style.IN_PLACE

    @property
    def is_gradient(self) -> bool:
        return self.operation.name == "grad"

    @property
    def is_transform(self) -> bool:
        return self.operation.name in TRANSFORMS

    @property
    def is_parameter(self) -> bool:
        return self.operation.style is Style.PARAMETER

    @property
    def tensors(self) -> list[Value]:
        return [operand for operand in self.operands if isinstance(operand, Value)]

    @property
    def reads(self) -> list[str]:
        return [operand.name for operand in self.operands if isinstance(operand, Value)]

    @property
    def targets(self) -> list[str]:
        """The values that a write may change."""
        return self.may_alias or self.reads[:1]

    @property
    def may_alias(self) -> list[str]:
        """The operands whose memory it may return or write, if nothing tells whether it does."""
        return self.reads if self.dialect.has_views else []

    @property
    def numbers(self) -> dict[int, Scalar]:
        """Its Python scalars, by their positions among the operands."""
        return {at: operand.value for at, operand in enumerate(self.operands) if isinstance(operand, Number)}

    @property
    def args(self) -> tuple[Arg, ...]:
        return tuple(self.map_operands(str))

    def map_operands(self, lookup: Callable[[str], T]) -> list[T | Scalar | None]:
        """The operands in order, with each tensor looked up by its name. Scalars and None stay as they are."""
        mapped: list[T | Scalar | None] = []
        for operand in self.operands:
            if isinstance(operand, Value):
                mapped.append(lookup(operand.name))
            else:
                mapped.append(None if operand is None else operand.value)
        return mapped

    @property
    def is_separable(self) -> bool:
        """Whether it has several results, and some op gives each of them alone."""
        return len(self.results) > 1 and bool(self.dialect.further_ops(self))

    @property
    def parts(self) -> tuple["Node", ...]:
        """For each result, a node that gives only that one. They can be run only if the node is separable."""
        if len(self.results) == 1:
            return (self,)
        ops = (self.op, *self.dialect.further_ops(self)) if self.is_separable else [self.op] * len(self.results)
        return tuple(
            replace(self, operation=replace(self.operation, name=op), results=(result,))
            for op, result in zip(ops, self.results, strict=True)
        )

    @property
    def needed_dialect(self) -> Dialect:
        """The dialect that a framework must have to run it."""
        return python_dialect() if self.data and self.data.is_python else self.dialect

    @property
    def digest_text(self) -> str:
        arguments = self.dialect.digest_text(self.operation)
        region = f", {self.within}, {self.operation.body}" if self.within or self.operation.body else ""
        return f"({self.op!r}, {self.results}, {self.args}, {arguments}, {self.style!r}{region})"


@dataclass(frozen=True)
class CallerStep:
    """One thing that the caller does after the first call.

    `again` calls the same compiled function once more, with some inputs replaced, perhaps by tensors of other sizes.
    `overwrite` writes new values into the tensors of some states.
    `restart` makes the compiler forget what it holds in memory, as a new process would. Its caches on disk stay.
    """

    kind: Literal["again", "overwrite", "restart"]
    values: Mapping[str, Data]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in program order. Outputs are read after the last node, so they show every write."""

    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    steps: tuple[CallerStep, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, Node]:
        """What makes each value. For one of several results, that is the part of its node which gives it."""
        return {part.name: part for node in self.nodes for part in node.parts}

    def type_of(self, name: str) -> TensorType:
        return self.by_name[name].type

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op == "input")

    @cached_property
    def ops(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if not node.is_leaf)

    @cached_property
    def calls(self) -> list[dict[str, Data]]:
        """The value of every input, for each call in order. For a state, it is the value that the caller last set."""
        given = {node.name: node.data for node in self.inputs if node.data is not None}
        calls = [given]
        for step in self.steps:
            if step.kind == "again":
                calls.append({**given, **step.values})
            else:
                given = {**given, **step.values}
        return calls

    @cached_property
    def restarted(self) -> tuple[int, ...]:
        """The numbers of the calls that follow a restart."""
        calls_so_far, numbers = 1, []
        for step in self.steps:
            calls_so_far += step.kind == "again"
            if step.kind == "restart" and calls_so_far not in numbers:
                numbers.append(calls_so_far)
        return tuple(numbers)

    @cached_property
    def states(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.inputs if node.style is Style.STATE)

    @cached_property
    def objects(self) -> tuple[str, ...]:
        """Its Python objects. A graph that has any is in the dialect of `objects/`."""
        return tuple(node.name for node in self.nodes if node.style is Style.OBJECT)

    def carried_into(self, call: int) -> list[str]:
        """The states that begin this call as the previous call left them, since the caller set no value in between."""
        if not 0 < call < len(self.calls):
            return []
        return [name for name in self.states if self.calls[call][name] is self.calls[call - 1][name]]

    def steps_on(self, names: Container[str]) -> tuple[CallerStep, ...]:
        """Gives its steps, without what they give any other input."""
        steps = (
            CallerStep(step.kind, {name: step.values[name] for name in step.values if name in names})
            for step in self.steps
        )
        return tuple(step for step in steps if step.values or step.kind != "overwrite")

    def changed_steps(self, changed: Callable[[Node, Data], Data]) -> tuple[CallerStep, ...]:
        """Gives its steps, with each value changed."""
        return tuple(
            CallerStep(step.kind, {name: changed(self.by_name[name], data) for name, data in step.values.items()})
            for step in self.steps
        )

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """What is checked after a call: the outputs, then every input, then every object."""
        return (*self.outputs, *(node.name for node in self.inputs), *self.objects)

    @cached_property
    def structure_digest(self) -> str:
        """A digest of all but the values of the inputs."""
        nodes = ", ".join(node.digest_text for node in self.nodes)
        constants = [node.data for node in self.nodes if node.op == "constant" and node.data]
        carried = list(map(self.carried_into, range(len(self.calls)))) if self.states else ""
        return _digest(f"([{nodes}], {self.outputs!r}){carried}{self.restarted or ''}", constants)

    @cached_property
    def digest(self) -> str:
        """Equal for graphs with the same nodes, names and values."""
        return _digest(self.structure_digest, [data for call in self.calls for data in call.values()])

    @cached_property
    def gradients(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.is_gradient)

    @cached_property
    def dialect(self) -> Dialect:
        """The dialect of its native calls or of its objects, and otherwise the portable one."""
        needed = [node.needed_dialect for node in self.nodes]
        return next((dialect for dialect in needed if not dialect.is_portable), needed[0])

    @property
    def is_portable(self) -> bool:
        """Whether misfuse knows what it means. Any other graph means what its framework's baseline makes of it."""
        return self.dialect.is_portable

    @cached_property
    def native_calls(self) -> tuple[Node, ...]:
        return () if self.objects else tuple(node for node in self.nodes if not node.dialect.is_portable)

    @property
    def eager(self) -> "Eager | None":
        return next((node.operation.eager for node in self.native_calls), None)

    @property
    def fatal_call(self) -> Operation | None:
        """The op in which the baseline crashed, hung or raised when asked for types. It is always the last node."""
        return next((node.operation for node in self.nodes[-1:] if node.operation.is_fatal), None)

    @property
    def refused_call(self) -> Operation | None:
        """The fatal call, if the baseline raised an error in it."""
        return self.fatal_call if self.fatal_call and self.fatal_call.may_be_refused else None

    def with_eager(self, eager: "Eager | None") -> "Graph":
        """Attaches a running framework, so that the graph's native calls can be changed and its values recorded."""
        attached = {
            node: replace(node, operation=replace(node.operation, eager=eager))
            for node in self.native_calls
            if node.operation.eager is not eager
        }
        return replace(self, nodes=tuple(attached.get(node, node) for node in self.nodes)) if attached else self

    @property
    def stored(self) -> dict[str, Data]:
        """By name, the leaves whose values are not in its text."""
        return {node.name: node.data for node in self.nodes if node.data and node.data.is_stored}

    @property
    def has_empty_value(self) -> bool:
        return any(node.type.size == 0 for node in self.nodes)

    def ancestors(self, *names: str) -> set[str]:
        """These values, and all that they are computed from, however indirectly. Writes are not followed."""
        found = set(names)
        for node in reversed(self.nodes):
            if not found.isdisjoint(node.names):
                found.update(node.reads)
        return found

    def descendants(self, *names: str) -> set[str]:
        found = set(names)
        for node in self.nodes:
            if not found.isdisjoint(node.reads):
                found.update(node.names)
        return found

    def renamed(self, names: Mapping[str, str]) -> "Graph":
        """`names` must leave every value a name of its own."""

        def new(operand: Any) -> Any:
            if isinstance(operand, Value) and operand.name in names:
                return Value(names[operand.name], operand.type)
            return operand

        return Graph(
            tuple(
                replace(node, results=tuple(map(new, node.results)), operands=tuple(map(new, node.operands)))
                for node in self.nodes
            ),
            tuple(names.get(name, name) for name in self.outputs),
            tuple(
                CallerStep(step.kind, {names.get(name, name): data for name, data in step.values.items()})
                for step in self.steps
            ),
        )

    def split_results(self, should_split: Callable[[Node], bool] = lambda _: True) -> "Graph":
        """The same values, from a separate node for each result."""
        split = (node.parts if node.is_separable and should_split(node) else [node] for node in self.nodes)
        nodes = tuple(part for parts in split for part in parts)
        return self if len(nodes) == len(self.nodes) else Graph(nodes, self.outputs, self.steps)


def _digest(text: str, values: list[Data]) -> str:
    state = hashlib.blake2b(text.encode(), digest_size=8)
    for data in values:
        state.update(data.key.encode() if data.is_stored else data.array.tobytes())
    return state.hexdigest()
