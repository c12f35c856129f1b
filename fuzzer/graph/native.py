"""Native calls: a framework's own ops, written as in Python. Only that framework knows what they mean."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from fuzzer.errors import MisfuseError
from fuzzer.graph.data import Data
from fuzzer.graph.dialect import Dialect
from fuzzer.graph.graph import Arg, Graph, Node, Value
from fuzzer.graph.operation import Operation, Returned, Slot, Style
from fuzzer.graph.text.native_calls import RAISES, UNKNOWN_TYPES, targets_text, types_comment
from fuzzer.graph.text.printer import literal
from fuzzer.graph.types import Array, GraphError, TensorType

if TYPE_CHECKING:
    from fuzzer.graph.builder import Builder

# Python's syntax for indexing, as keys of Dialect.operators.
GETITEM, SETITEM = "{}[{}]", "{}[{}] = {}"
CHOICE = "{} if {} else {}"  # and Python's conditional expression
# What stands for the type of each result of a call that never returned.
UNKNOWN_TYPE = TensorType((), "bool")
_UNTYPED = "is a native call, so only its framework can tell its types"


class EagerDied(GraphError):
    """The baseline crashed or hung, which is a finding and no refusal. `graph` shows it, and can be run and stored."""

    def __init__(self, message: str, graph: Graph) -> None:
        super().__init__(message)
        self.graph = graph


class EagerRefused(GraphError):
    """The baseline raised an error of its own."""


class NoAnswer(MisfuseError):
    """The baseline's run was aborted, as by a kill from outside. So it is not known whether it takes the call."""


class Eager(Protocol):
    """A framework's running baseline, which tells the types and values of its own ops.

    A method that runs a graph raises GraphError for a refusal, and EagerDied, NoAnswer or MachineError for a failure.
    """

    dialect: "NativeDialect"

    def check_name(self, name: str) -> None:
        """Raises GraphError unless this is the name of a tensor op."""

    def outputs_of(self, graph: Graph) -> list[Array]:
        """Returns the outputs of the graph's first call."""

    def result_types(self, before: Sequence[Node], node: Node) -> Returned | None:
        """Runs the nodes on their first call. Raises GraphError if the last is no tensor op, or is refused."""

    def recorded_values(self, graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
        """Returns each value as it was when it was made."""


class NativeDialect(Dialect):
    """A framework's own ops, which are written as calls in Python. The first word of each name is the dialect's."""

    symbols: Collection[str] = ()  # the named constants that an argument may be
    methods = ""  # the prefix that spells a tensor's method as a function, if it has methods
    item = ""  # the op that takes a Python number out of a tensor, if it has one
    out_keyword = ""  # the keyword that gives an op a tensor for its result, if it has one
    # By an op's function name in lower case. Each takes the builder, the node, and the call's own arguments.
    equals: Mapping[str, Callable[..., str]] = {}

    def function(self, name: str) -> str:
        """An op's name without its namespace or overload."""
        return name.rpartition(".")[2]

    def listed_name(self, name: str) -> str:
        """The name under which the op is on the list of tensor ops."""
        return name

    def full_name(self, name: str) -> str:
        """Completes a name that users may shorten, as in --focus."""
        return name

    def checks_integers(self, name: str) -> bool:
        """Whether the op can be trusted to refuse a size, an axis or a code that is out of its range."""
        return True

    def has_list_form(self, function: str) -> bool:
        """Whether some op does this one's work on each tensor of a list."""
        return False

    def over_lists(self, operation: Operation, *, in_place: bool) -> Operation:
        """Gives the operation under the name of that op. Raises GraphError if there is none."""
        raise GraphError(f"{operation.name} has no form for lists")

    def typed(self, builder: "Builder", operation: Operation, args: Sequence[Arg], names: Sequence[str | None]) -> Node:
        is_write = self.written(operation) is not None
        operation, operands = _with_slots_in_order(operation, _operands(builder, operation, args))
        if is_write:  # its results are the operands that it writes to
            operation = replace(operation, returns=None)
        if is_write and not operands:
            raise GraphError(f"{operation.name} needs tensors as its operands")
        returned = operation.known_types
        operation = replace(operation, style=Style.IN_PLACE if is_write else Style.NAMED, known_types=None)
        # Until its types are known, a node has one result that stands for them all.
        type_ = operands[0].type if operands else UNKNOWN_TYPE
        node = Node(operation, builder.new_values([None], [type_], is_write=is_write), type_.dtype, operands)
        is_fatal = operation.is_fatal
        if returned is None and operation.eager and not is_fatal:
            try:
                returned = operation.eager.result_types(list(builder.nodes.values()), node)
            except EagerRefused:
                if not operation.may_be_refused:
                    raise
                is_fatal = True
        if is_fatal:
            returned = (UNKNOWN_TYPE,) * len(operation.returns) if operation.returns else UNKNOWN_TYPE
        if operation.may_be_refused:
            node = replace(node, operation=replace(operation, is_fatal=is_fatal, may_be_refused=is_fatal))
        return node if is_write else _with_results(builder, node, returned, names)

    def retyped(self, builder: "Builder", node: Node, operation: Operation, args: Sequence[Arg]) -> Node:
        types = [value.type for value in _operands(builder, operation, args)]
        is_alike = types == [value.type for value in node.tensors] and operation.attrs == node.attrs
        if not is_alike and operation.eager is None:
            raise GraphError(f"{node.op} {_UNTYPED}")
        if operation.is_fatal and operation.eager:  # it may return on other values, so the framework is asked again
            operation = operation.not_fatal()
        elif is_alike:
            operation = replace(operation, known_types=node.returned)
        return self.typed(builder, operation, args, node.place_names)

    def expression(self, node: Node, number: Callable[[Any], str] = repr) -> str:
        args = [literal(arg, node.reads, number) for arg in node.operation.args]
        keywords = [f"{key}={literal(value, node.reads, number)}" for key, value in node.attrs.items()]
        return f"{node.op}({', '.join([*args, *keywords])})"

    def statement(self, node: Node) -> str:
        """The line ends with the types in a comment, so that it can be read back without the framework."""
        is_refused = node.operation.is_fatal and node.operation.may_be_refused
        if node.is_write:
            return self.expression(node) + (RAISES if is_refused else "")
        types = types_comment(node.returned)
        if node.operation.is_fatal:
            types = RAISES if is_refused else UNKNOWN_TYPES
        return f"{targets_text(node)} = {self.expression(node)}{types}"

    def digest_text(self, operation: Operation) -> str:
        name, args, keywords = operation.name, operation.args, tuple(operation.attrs.items())
        return f"NativeCall({name=}, {args=}, {keywords=}, returns={operation.returns})"

    def bug_group(self, node: Node) -> str:
        return f"{self.name}.{self.function(node.op).rstrip('_')}"

    def variants(self, node: Node) -> list[str]:
        return [value for name, value in node.attrs.items() if isinstance(value, str) and name != "reduction"]

    def portable_equal(self, builder: "Builder", node: Node, args: Sequence[Arg]) -> str:
        given = node.operation.mapped(lambda atom: args[atom.at] if isinstance(atom, Slot) else atom)
        try:
            name = self.equals[self.function(node.op).lower()](builder, node, *given.args, **given.attrs)
        except (KeyError, TypeError, ValueError):  # it has no equal, or none for these arguments
            raise GraphError(f"{node.op} has no portable equal") from None
        if not node.is_write and builder.type_of(name) != node.type:
            raise GraphError(f"the equal of {node.op} has another type")
        return name


def _operands(builder: "Builder", operation: Operation, args: Sequence[Arg]) -> list[Value]:
    if not all(isinstance(arg, str) for arg in args):
        raise GraphError(f"{operation.name} needs tensors as its operands")
    return [builder.operand(str(arg)) for arg in args]


def _with_slots_in_order(operation: Operation, operands: Sequence[Value]) -> tuple[Operation, tuple[Value, ...]]:
    """Numbers the Slots as they are written, and keeps only the operands that some Slot stands for."""
    kept: list[Value] = []

    def renumbered(atom: Any) -> Any:
        if not isinstance(atom, Slot):
            return atom
        kept.append(operands[atom.at])
        return Slot(len(kept) - 1)

    return operation.mapped(renumbered), tuple(kept)


def _with_results(builder: "Builder", node: Node, returned: Returned | None, names: Sequence[str | None]) -> Node:
    """`names` go with the places of what the op returns."""
    operation = node.operation
    if returned is None and operation.eager is None:
        raise GraphError(f"{node.op} {_UNTYPED}")
    places = returned if isinstance(returned, tuple) else (returned,)
    if not any(places):
        raise GraphError(f"{node.op} gives no tensor")
    if not node.dialect.operators and any(type_ and type_.is_python for type_ in places):
        raise GraphError(f"{node.op} gives a Python number, which a graph for {node.dialect.name} cannot hold")
    if operation.returns is not None and (len(operation.returns) != len(places) or not isinstance(returned, tuple)):
        raise GraphError(f"{node.op} does not give a sequence of {len(operation.returns)} results")
    if len(names) != len(places):
        names = [None] * len(places)
    wanted = [name for name, type_ in zip(names, places, strict=True) if type_]
    results = builder.new_values(wanted, [type_ for type_ in places if type_])
    returns = tuple(map(bool, places)) if isinstance(returned, tuple) else None
    dtype = node.dtype if node.operands else results[0].type.dtype
    return Node(replace(operation, returns=returns), results, dtype, node.operands)
