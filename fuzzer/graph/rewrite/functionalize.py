"""Turns in-place writes into functional updates, for the reference and for frameworks without mutation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.operation import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import axis_index


@dataclass(frozen=True)
class Functional:
    graph: Graph  # has the same inputs, and outputs that mean the same
    updated: dict[str, str]  # for each input that is no longer written in place, the node with its final value


def without_writes(graph: Graph, owners: Collection[str] | None = None) -> Functional:
    """Removes the writes to the memory of `owners`, or all writes."""
    if not any(node.is_write for node in graph.nodes):
        return Functional(graph, {})
    memory = Memory(graph.nodes)
    owners = memory.written if owners is None else owners
    if not owners:
        return Functional(graph, {})
    rewriter = _Rewriter(graph, memory)
    for node in graph.nodes:
        rewriter.builder.within = node.within
        if node.is_write and memory.owner[node.reads[0]] in owners:
            rewriter.write(node)
        else:
            rewriter.keep(node)
    outputs = [rewriter.read(name) for name in graph.outputs]
    updated = {node.name: rewriter.read(node.name) for node in graph.inputs if node.name in owners}
    return Functional(rewriter.builder.finish(outputs, graph.steps), updated)


class _Rewriter:
    """A write makes a new version of its memory's owner. Views of the old version are taken again when read."""

    def __init__(self, graph: Graph, memory: Memory) -> None:
        self.graph = graph
        self.memory = memory
        self.builder = Builder(limited=False)
        self.current: dict[str, str] = {}
        # Leaves go first, so that no new node can take an input's name.
        for node in graph.nodes:
            if node.is_leaf:
                self.current[node.name] = self.builder.copy(node)

    def read(self, name: str) -> str:
        if name not in self.current:
            self.keep(self.graph.by_name[name])
        return self.current[name]

    def operands(self, node: Node) -> list[Arg]:
        args: list[Arg] = node.map_operands(self.read)
        if node.is_gradient and not node.operation.body:  # it is taken for the input as it was passed in
            args[1] = node.args[1]
        return args

    def keep(self, node: Node) -> None:
        if node.is_leaf:
            return
        name = self.builder.copy(node, self.operands(node))
        self.current.update(zip(node.names, self.builder.nodes[name].names, strict=True))
        # A reshape that had to copy may be a view of the new version, whose layout can differ.
        if not node.is_write and self.builder.memory.is_view(name) and not self.memory.is_view(node.name):
            outer, self.builder.within = self.builder.within, node.within
            self.current[node.name] = self.builder.call("copy", name)
            self.builder.within = outer

    def write(self, node: Node) -> None:
        op, style = ("slice_update", Style.NAMED) if node.op == "setitem" else (node.op, Style.OPERATOR)
        value = self.builder.apply(op, self.operands(node), node.attrs, style)
        target = self.graph.by_name[node.reads[0]]
        while self.memory.is_view(target.name):
            value = self._written_back(target, value)
            target = self.graph.by_name[target.reads[0]]
        self.current = {name: now for name, now in self.current.items() if self.memory.owner.get(name) != target.name}
        self.current[target.name] = value

    def _written_back(self, view: Node, value: str) -> str:
        """The view's operand, as it is once the view holds `value`."""
        source = self.graph.by_name[view.reads[0]]
        kind = view.record.view
        if kind == "index":
            index = view.attrs["index"] if view.op == "getitem" else axis_index(source.type.rank, **view.attrs)
            return self.builder.call("slice_update", self.read(source.name), value, index=index)
        if kind == "permute":
            return self.builder.call(
                "permute_dims", value, axes=tuple(np.argsort(permutation(view.op, view.type.rank, view.attrs)).tolist())
            )
        if kind == "flip":
            return self.builder.call("flip", value, **view.attrs)
        return self.builder.call("reshape", value, shape=source.type.shape)


def permutation(op: str, rank: int, attrs: Mapping[str, Any]) -> tuple[int, ...]:
    """The axes for permute_dims that do what this permuting op does."""
    permute: Any = OPS[op].numpy
    # Each axis has its own number as its size, so the result's shape tells where each one went.
    return tuple(permute(np.empty(tuple(range(rank))), **attrs).shape)
