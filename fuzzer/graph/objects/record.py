"""The records of the vocabulary: a kind of object, and the things that a program can do with one.

Their texts are Python with three placeholders. `$o` is the object, `$x` is a tensor, and `$v` is a small whole number.
Graph text only chooses among these records and gives the numbers, so it can name nothing else.
"""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

# Each of these lists has the plainest first, which is the default and what the shrinker tries first.
# Where an object lives. A `result` is made anew in each call, and returned.
HOLDERS = ("argument", "global", "closure", "attribute", "item", "self", "result")
# What a statement of the function stands in.
BLOCKS = ("", "try", "function", "loop", "handler", "generator")
# For each thing that a read can give, the ways in which it can steer the function.
STEERINGS = {
    "number": ("term", "factor", "argument", "branch", "loop", "result"),
    "numbers": ("loop", "result"),
    "tensor": ("term",),
    "value": ("result",),
}
MOST_NUMBER = 99


@dataclass(frozen=True)
class Action:
    """A read or a write."""

    name: str
    text: str  # an expression for a read, and a line of statements for a write
    gives: str  # a key of STEERINGS; empty for a write
    changes: bool  # true for a write, and for a read such as `pop`
    # Shared by the actions that compilers handle with the same code. Bucket ids depend on it, and not on the name.
    topic: str
    is_common: bool  # in model code

    @property
    def takes_tensor(self) -> bool:
        return bool(self.gives) or "$x" in self.text

    @property
    def takes_number(self) -> bool:
        return "$v" in self.text


def actions(table: str) -> dict[str, Action]:
    """Reads rows of five columns: `common` or `rare`, the role, the topic, the name and the text.

    The role is `write`, or what a read gives. An exclamation mark after it says that the read also changes the object.
    """
    found = {}
    for row in table.strip().splitlines():
        use, role, topic, name, text = row.split(maxsplit=4)
        gives = "" if role == "write" else role.removesuffix("!")
        assert use in ("common", "rare") and gives in ("", *STEERINGS) and name not in found, row
        found[name] = Action(name, text, gives, role != gives, topic, use == "common")
    return found


def only(table: Mapping[str, Action], names: str) -> dict[str, Action]:
    return {name: table[name] for name in names.split()}


def without(table: Mapping[str, Action], names: str) -> dict[str, Action]:
    left_out = only(table, names)
    return {name: action for name, action in table.items() if name not in left_out}


@dataclass(frozen=True, eq=False, kw_only=True)
class Kind:
    name: str  # as graph text has it, after `python.`
    about: str  # for titles, such as "an OrderedDict"
    variable: str  # what programs call it
    new: str  # an expression that makes one
    shown: str = "$o"  # an expression for all of its state, which changes nothing and whose repr has no address
    definitions: str = ""  # the classes and functions that its texts use. No action may change them.
    table: dict[str, Action] = field(repr=False)
    weight: float  # how often it is drawn, roughly by how often model code has one
    is_common: bool = False
    plainer: "Kind | None" = None  # a kind that it is a special case of, and that the shrinker tries in its place
    holders: tuple[str, ...] = HOLDERS
    reset: str = ""  # if its state belongs to the whole process: a statement that puts that back

    @cached_property
    def actions(self) -> Mapping[str, Action]:
        """Its table, and the write that every kind has: a new object takes the place of the old one."""
        return {**self.table, "renew": Action("renew", f"$o = {self.new}", "", True, "replacement", True)}

    @property
    def source(self) -> str:
        return textwrap.dedent(self.definitions).strip()

    @property
    def lineage(self) -> list["Kind"]:
        """This kind and the plainer ones, the plainest first."""
        return [*(self.plainer.lineage if self.plainer else ()), self]

    def special(self, name: str, about: str, new: str, weight: float, **changes: object) -> "Kind":
        """Gives a special case of this kind. It is uncommon, and has the same actions, unless `changes` say more."""
        kind = replace(self, name=name, about=about, new=new, weight=weight, is_common=False, plainer=self)
        return replace(kind, **changes)  # type: ignore[arg-type]


# For a kind that a compiled function could not make without defining a class, or whose state is the process's.
MADE_BY_CALLER = HOLDERS[:-1]
