"""A framework's own samples of its ops, from which graphs with native calls start."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import Eager
from fuzzer.graph.types import GraphError


@dataclass(frozen=True)
class Compiler:
    """What a framework's compiler says of itself."""

    patterns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by name, graphs that each rewrite matches
    # These have the ops' names as the comment of a sample has them.
    decomposed: frozenset[str] = frozenset()
    lowered: frozenset[str] = frozenset()

    @property
    def ops(self) -> frozenset[str]:
        """The ops that it has code for. For any other, it calls the baseline's kernel."""
        return self.decomposed | self.lowered


class Samples:
    """A sample is the text of a graph with one native call. A comment in it may name the ops that the call runs."""

    def __init__(self, entries: Mapping[str, Sequence[str]], eager: Eager, parse: Callable[[str], Graph]) -> None:
        self.entries, self.eager = entries, eager
        # These two come from harvests of their own, which only some campaigns read.
        self.compiler = Compiler()
        self.refused: Mapping[str, Sequence[str]] = {}  # by entry, the calls that the baseline must refuse
        self._parse, self._names = parse, sorted(entries)
        self._parsed: dict[str, Graph | None] = {}
        self._entry_of: dict[int, str] = {}  # by the id of a parsed sample, which `_parsed` keeps alive
        self._having: dict[str, list[tuple[str, str]]] = {}

    def pick(self, rng: Random, op: str | None = None) -> Graph:
        """Returns a sample, which has `op` if that is given. Raises GraphError."""
        if not self.entries:
            raise GraphError("there is no catalogue")
        if op is None:
            entry = rng.choice(self._names)
            return self._graph(entry, rng.choice(self.entries[entry]))
        if not self.having(op):
            raise GraphError(f"no sample has {op}")
        return self._graph(*rng.choice(self.having(op)))

    def entry_of(self, graph: Graph) -> str:
        """Returns the entry of a graph that `pick` gave, and an empty name for any other graph."""
        return self._entry_of.get(id(graph), "")

    def having(self, op: str) -> list[tuple[str, str]]:
        """Returns the samples that call or run the op. If there are none, any op with its function name will do."""
        if op not in self._having:
            short = ".".join(self.eager.dialect.listed_name(op).split(".")[-2:])  # as a sample's comment has it
            function = short.rpartition(".")[2].rstrip("_")
            self._having[op] = self._matching(rf"\b{re.escape(short)}\b(?!\.\w+\()") or self._matching(
                rf"\.{function}\b"
            )
        return self._having[op]

    def _matching(self, pattern: str) -> list[tuple[str, str]]:
        return [(entry, text) for entry in self._names for text in self.entries[entry] if re.search(pattern, text)]

    def _graph(self, entry: str, text: str) -> Graph:
        graph = self.parsed(text)
        self._entry_of[id(graph)] = entry
        return graph

    def parsed(self, text: str) -> Graph:
        """Raises GraphError."""
        if text not in self._parsed:
            try:
                self._parsed[text] = self._parse(text)
            except GraphError:
                self._parsed[text] = None
        if (graph := self._parsed[text]) is None:
            raise GraphError("the framework does not take this sample, or no graph can hold its result")
        return graph
