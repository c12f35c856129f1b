"""A dialect is a set of ops that it types, evaluates and spells: the portable ops, a framework's own, or objects."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.ops.record import Param
from fuzzer.graph.types import Array, GraphError

if TYPE_CHECKING:
    from fuzzer.graph.builder import Builder
    from fuzzer.graph.graph import Arg, Graph, Node
    from fuzzer.graph.native import NativeDialect


class Dialect(ABC):
    """Each dialect has one instance. The defaults here are for ops that misfuse knows only by their names."""

    name: str
    is_portable = False  # whether misfuse knows what its ops mean, so that any framework can run them
    has_views = False  # whether an op may return the memory of an operand
    has_writes = False  # whether its framework can write to an op's operands and results
    has_gradients = False  # whether its framework differentiates its ops
    has_graph_breaks = False
    takes_numbers = True  # whether a Python scalar can stand where a tensor does
    dtype_symbols: Mapping[str, str] = {}  # for ops that take `dtype=`: the Symbol of each dtype
    # Python's own syntax, such as "{} + {}" or "{}[{}]", and the op that it calls in this dialect.
    operators: Mapping[str, str] = {}

    def __reduce__(self) -> str:
        """It is pickled as the name of the one instance in its module."""
        return "PORTABLE" if self.is_portable else "DIALECT"

    @abstractmethod
    def typed(
        self, builder: "Builder", operation: Operation, args: Sequence["Arg"], names: Sequence[str | None]
    ) -> "Node":
        """Returns the node that Builder.add adds. Raises GraphError if the op does not take these operands."""

    def retyped(self, builder: "Builder", node: "Node", operation: Operation, args: Sequence["Arg"]) -> "Node":
        """Returns the node that Builder.copy adds, for a node of another graph with perhaps other attributes."""
        return self.typed(builder, operation, args, node.names)

    def check(self, graph: "Graph") -> None:  # noqa: B027
        """Raises GraphError for a graph of this dialect whose nodes are each valid, but do not go together."""

    def evaluate(self, node: "Node", values: dict[str, Array]) -> None:
        """Adds the node's results to `values`, or carries out its write there."""
        raise GraphError("only its framework can run a native call")

    @abstractmethod
    def expression(self, node: "Node") -> str:
        """The op and its operands as graph text."""

    @abstractmethod
    def statement(self, node: "Node") -> str:
        """The node's whole line of graph text."""

    @abstractmethod
    def digest_text(self, operation: Operation) -> str:
        """The arguments as a graph's digest takes them. Stored ids depend on this text."""

    @abstractmethod
    def bug_group(self, node: "Node") -> str:
        """A name that is shared by the ops that compilers handle with the same code. Bucket ids depend on it."""

    def type_group(self, node: "Node") -> str:
        """A name that is shared by the ops that have one rule for their result's type. Bucket ids depend on it."""
        return self.bug_group(node)

    @abstractmethod
    def variants(self, node: "Node") -> list[str]:
        """The attributes that send an op down another path. Sizes and axes are left out: many values show one bug."""

    def family(self, node: "Node") -> str:
        return "native"

    def attribute_params(self, node: "Node") -> Sequence[Param]:
        """The attributes whose kinds and defaults are known."""
        return ()

    def constrained_operands(self, node: "Node") -> list["Arg"]:
        """The operands that are known to have only some valid values, such as indices and divisors."""
        return []

    def written(self, operation: Operation) -> Slot | None:
        """For a write whose arguments show which operand gets its result, that operand."""
        return None

    def further_ops(self, node: "Node") -> Sequence[str]:
        """For each result after the first, the op that gives it alone. It is empty if there are no such ops."""
        return ()

    def size_values(self, graph: "Graph") -> set[str]:
        """The tensors that give an op its sizes or axes. They belong to the program, and cannot be drawn anew."""
        return set()

    def in_place(self, operation: Operation) -> Operation:
        """The form of the operation that writes its result to its first operand."""
        raise GraphError(f"{operation.name} has no such form")

    def portable_equal(self, builder: "Builder", node: "Node", args: Sequence["Arg"]) -> str:
        """Adds portable ops that do what the node does. Raises GraphError if there are none."""
        return builder.copy(node, args)


@cache
def native_dialects() -> Mapping[str, "NativeDialect"]:
    """Each framework's dialect by its name. None of them needs its framework to be installed.

    They are defined a layer above this one, each in its framework's folder, and so are loaded by name on first use.
    """
    frameworks = import_module("..targets.frameworks", __package__).real_frameworks()
    return {framework.native.dialect.name: framework.native.dialect for framework in frameworks if framework.native}


def python_dialect() -> "NativeDialect":
    """The dialect that gives a meaning to Python numbers as values, and to Python's operators on them."""
    return next(dialect for dialect in native_dialects().values() if dialect.operators)
