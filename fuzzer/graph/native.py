"""A native call: one of a framework's own ops, written as in Python. Only that framework knows what it means."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from fuzzer.errors import MisfuseError
from fuzzer.graph.ops.record import CustomRule, Op
from fuzzer.graph.types import Array, GraphError, TensorType

if TYPE_CHECKING:
    from fuzzer.graph.data import Data
    from fuzzer.graph.graph import Graph, Node

# By the first word of a call's name. Python's operators are PyTorch's, which alone has Python numbers as values.
_LIBRARIES = {"torch": "torch", "operator": "torch", "onnx": "onnx"}
GETITEM, SETITEM = "operator.getitem", "operator.setitem"
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_BITWISE = {"and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_OTHERS = {"matmul": "@", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY_SYMBOLS = {"operator.neg": "-", "operator.pos": "+", "operator.invert": "~"}
BINARY_SYMBOLS = {f"operator.{name}": symbol for name, symbol in (_ARITHMETIC | _BITWISE | _OTHERS).items()}
IN_PLACE_SYMBOLS = {f"operator.i{name.rstrip('_')}": symbol for name, symbol in (_ARITHMETIC | _BITWISE).items()}
OPERATORS = frozenset([GETITEM, SETITEM, *UNARY_SYMBOLS, *BINARY_SYMBOLS, *IN_PLACE_SYMBOLS])
# What stands for the record of an op that misfuse has none for.
NATIVE = Op("native", "native", (), lambda: TensorType((), "bool"), None, CustomRule())

# What a call gives: one value, or a sequence that may have gaps.
Returned = TensorType | tuple[TensorType | None, ...]
# What stands for the type of each result of a call that never returned.
UNKNOWN_TYPE = TensorType((), "bool")


class EagerDied(GraphError):
    """The baseline crashed or hung, which is a finding and no refusal. `graph` shows it, and can be run and stored."""

    def __init__(self, message: str, graph: "Graph") -> None:
        super().__init__(message)
        self.graph = graph


class NoAnswer(MisfuseError):
    """The baseline's run was aborted, as by a kill from outside. So it is not known whether it takes the call."""


class Eager(Protocol):
    """A framework's baseline, which is asked for all that a record would tell of a portable op.

    Whatever runs a graph raises GraphError for a refusal, and else EagerDied, NoAnswer or MachineError.
    """

    def check_name(self, name: str) -> None:
        """Raises GraphError if it is no tensor op."""

    def outputs_of(self, graph: "Graph") -> list[Array]:
        """Of its first call."""

    def result_types(self, before: Sequence["Node"], node: "Node") -> Returned | None:
        """Runs the nodes on their first call. Raises GraphError if the last is no tensor op, or is refused."""

    def recorded_values(self, graph: "Graph", call: Mapping[str, "Data"]) -> dict[str, Array]:
        """Each value as it was when it was made."""


@dataclass(frozen=True)
class Slot:
    """Where one of the node's operands goes."""

    at: int


@dataclass(frozen=True)
class Symbol:
    """A constant of the framework, such as torch.int32."""

    text: str


@dataclass(frozen=True)
class NativeCall:
    name: str
    # Literals, Symbols and Slots, in any nesting of tuples, lists and slices.
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()
    returns: tuple[bool, ...] | None = None  # for a sequence, which of its places hold a value
    eager: Eager | None = field(default=None, compare=False, repr=False)  # without it, no operand may change its type
    # The baseline crashed or hung in this call. So its results have no known types, and it is its graph's last node.
    is_fatal: bool = field(default=False, compare=False, repr=False)
    # For a fatal call in a file: the lines after it could not be typed, and are not in the graph.
    hides_rest: bool = field(default=False, compare=False, repr=False)

    @property
    def library(self) -> str:
        return library_of_name(self.name)

    @property
    def function(self) -> str:
        """Its name without namespace or overload."""
        words = self.name.split(".")
        return words[3] if words[1] == "ops" and len(words) > 3 else words[-1]

    @property
    def is_write(self) -> bool:
        if self.name.startswith("operator."):
            return self.name == SETITEM or self.name in IN_PLACE_SYMBOLS
        keywords = dict(self.keywords)
        return self.function.endswith("_") or keywords.get("inplace") is True or isinstance(keywords.get("out"), Slot)

    @property
    def atoms(self) -> list[Any]:
        """Every literal, Symbol and Slot, in the order in which they are written."""
        return list(_atoms([self.args, [value for _, value in self.keywords]]))

    def replacing(self, old: Slot, new: Any) -> "NativeCall":
        return self.mapped(lambda atom: new if atom == old else atom)

    def mapped(self, change: Callable[[Any], Any]) -> "NativeCall":
        """With each of its atoms changed, in that order."""
        args = _mapped(self.args, change)
        return replace(self, args=args, keywords=tuple((key, _mapped(value, change)) for key, value in self.keywords))


def library_of_name(name: str) -> str:
    return _LIBRARIES[name.partition(".")[0]]


def _atoms(value: Any) -> Iterator[Any]:
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, tuple | list):
        for item in value:
            yield from _atoms(item)
    else:
        yield value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, slice):
        return slice(*_mapped((value.start, value.stop, value.step), change))
    return type(value)(_mapped(item, change) for item in value) if isinstance(value, tuple | list) else change(value)


def with_slots_in_order(call: NativeCall, operands: Sequence[str]) -> tuple[NativeCall, list[str]]:
    """After an edit: the call with its Slots numbered as they are written, and only the operands that it still has."""
    kept: list[str] = []

    def renumbered(atom: Any) -> Any:
        if not isinstance(atom, Slot):
            return atom
        kept.append(operands[atom.at])
        return Slot(len(kept) - 1)

    return call.mapped(renumbered), kept
