"""The immutable typed graph. Only the Builder makes nodes, so every Graph is valid."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.types import Scalar, TensorType

# The name of an earlier node, a Python scalar, or None for an optional operand that is left out.
Operand = str | Scalar | None


class Style(Enum):
    """How an op is spelled. Frameworks take different paths for each, so the spelling is kept."""

    NAMED = "add(a, b)"
    OPERATOR = "a + b"
    IN_PLACE = "a += b"


@dataclass(frozen=True, eq=False)
class Node:
    """An input, a constant or an op. A write changes its first operand, and has no value of its own."""

    name: str
    op: str
    type: TensorType
    args: tuple[Operand, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)  # complete: defaults are filled in
    style: Style = Style.NAMED
    data: Data | None = None

    @property
    def is_leaf(self) -> bool:
        return self.data is not None

    @property
    def is_write(self) -> bool:
        return self.style is Style.IN_PLACE

    @property
    def reads(self) -> list[str]:
        return [arg for arg in self.args if isinstance(arg, str)]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in program order. Outputs are read after the last node, so they show every write."""

    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    # Further calls of the same compiled function. Each replaces some inputs, perhaps with other sizes.
    further_calls: tuple[Mapping[str, Data], ...] = ()

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op == "input")

    @cached_property
    def ops(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if not node.is_leaf)

    @cached_property
    def calls(self) -> list[dict[str, Data]]:
        """The value of every input, for each call in order."""
        first = {node.name: node.data for node in self.inputs if node.data is not None}
        return [first, *({**first, **changed} for changed in self.further_calls)]

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """What is checked after a call: the outputs, then every input."""
        return (*self.outputs, *(node.name for node in self.inputs))

    @cached_property
    def structure_digest(self) -> str:
        """A digest of all but the values of the inputs."""
        nodes = [(node.name, node.op, node.type, node.args, dict(node.attrs), node.style) for node in self.nodes]
        constants = [node.data for node in self.nodes if node.op == "constant" and node.data]
        return _digest(repr((nodes, self.outputs)), constants)

    @cached_property
    def digest(self) -> str:
        """Equal for graphs with the same nodes, names and values."""
        return _digest(self.structure_digest, [data for call in self.calls for data in call.values()])

    @cached_property
    def gradients(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op == "grad")

    @property
    def has_empty_value(self) -> bool:
        return any(node.type.size == 0 for node in self.nodes)

    def ancestors(self, *names: str) -> set[str]:
        """These nodes, and all that they read, however indirectly. Writes are not followed."""
        found = set(names)
        for node in reversed(self.nodes):
            if node.name in found:
                found.update(node.reads)
        return found

    def descendants(self, *names: str) -> set[str]:
        found = set(names)
        for node in self.nodes:
            if not found.isdisjoint(node.reads):
                found.add(node.name)
        return found

    def renamed(self, names: Mapping[str, str]) -> "Graph":
        """`names` must leave every node a name of its own."""

        def new(operand: Any) -> Any:
            return names.get(operand, operand) if isinstance(operand, str) else operand

        return Graph(
            tuple(replace(node, name=new(node.name), args=tuple(map(new, node.args))) for node in self.nodes),
            tuple(map(new, self.outputs)),
            tuple({new(name): data for name, data in call.items()} for call in self.further_calls),
        )


def _digest(text: str, values: list[Data]) -> str:
    state = hashlib.blake2b(text.encode(), digest_size=8)
    for data in values:
        state.update(data.array.tobytes())
    return state.hexdigest()
