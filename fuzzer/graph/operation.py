"""What a node does, apart from its operands and results: an op of some dialect, with its arguments."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TYPE_CHECKING, Any

from fuzzer.graph.types import TensorType

if TYPE_CHECKING:
    from fuzzer.graph.dialect import Dialect
    from fuzzer.graph.native import Eager

# What an op gives: one value, or a sequence that may have gaps.
Returned = TensorType | tuple[TensorType | None, ...]


class Style(Enum):
    """How an op is spelled. Frameworks take different paths for each, so the spelling is kept."""

    NAMED = "add(a, b)"
    OPERATOR = "a + b"
    IN_PLACE = "a += b"
    PARAMETER = "def body(a)"  # a `copy`, by which a value enters a body, or a `getitem` if it enters in slices
    STATE = "state(...)"  # an input that keeps its tensor from one call to the next
    OBJECT = "python.list()"  # makes a Python object, which lives from one call to the next


@dataclass(frozen=True)
class Slot:
    """The place of one of the node's operands among the arguments."""

    at: int


@dataclass(frozen=True)
class Symbol:
    """A named constant of a framework, such as one of its dtypes."""

    text: str


@dataclass(frozen=True, eq=False)
class Operation:
    """An argument is made of atoms (literals, Symbols and Slots), in any nesting of tuples, lists and slices."""

    dialect: "Dialect"
    name: str
    args: tuple[Any, ...] = ()  # by position. A portable op has none, since its record says where its operands go.
    attrs: Mapping[str, Any] = field(default_factory=dict)  # by keyword. A portable op has its defaults filled in.
    style: Style = Style.NAMED
    body: int = 0  # the number of the body that it takes, or 0. See regions.py.
    returns: tuple[bool, ...] | None = None  # for a sequence that may have gaps, which of its places hold a value
    # The types of its results, if its text or an earlier node tells them. The node that is made from it drops them.
    known_types: Returned | None = None
    # The running framework, if the dialect asks one for types. Without it, no operand may change its type.
    eager: "Eager | None" = field(default=None, repr=False)
    # The baseline does not return from this op. So its results have no known types, and it is its graph's last node.
    is_fatal: bool = False
    hides_rest: bool = False  # for a fatal op in a file: the later lines could not be typed, and are not in the graph
    # If the baseline raises an error in this op, the op is fatal and the graph is still valid.
    may_be_refused: bool = False
    after_call: int = 0  # for a write that the caller makes between two calls: how many calls come before it

    @property
    def atoms(self) -> list[Any]:
        """Every atom of its arguments, in the order in which they are written."""
        return list(_atoms([self.args, list(self.attrs.values())]))

    def mapped(self, change: Callable[[Any], Any]) -> "Operation":
        """Returns the operation with `change` applied to each atom, in the order in which they are written."""
        args = _mapped(self.args, change)
        return replace(self, args=args, attrs={key: _mapped(value, change) for key, value in self.attrs.items()})

    def not_fatal(self) -> "Operation":
        return replace(self, is_fatal=False, hides_rest=False) if self.is_fatal else self

    def replacing(self, old: Slot, new: Any) -> "Operation":
        return self.mapped(lambda atom: new if atom == old else atom)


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
