"""Mutators that bring in Python numbers. Such an input has another value in every second call."""

from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.dialect import python_dialect
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.native import GETITEM
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.rewrite.editing import rebuilt, replaced, with_operation
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import values
from mutators.generate.draft import Options
from mutators.mutate.calls import pick_call, with_one_literal
from mutators.mutate.sites import free_leaf


def _with_slot_for_a_number(
    rng: Random, graph: Graph, kinds: tuple[type, ...] = (int, float)
) -> tuple[Node, Operation, Data]:
    node, call = pick_call(rng, graph)
    taken: list[Any] = []

    def slot(value: Any) -> Slot:
        taken.append(value)
        return Slot(len(node.operands))

    call = with_one_literal(rng, call, kinds, slot)
    return node, call, Data.number(taken[0])


def literal_to_argument(rng: Random, graph: Graph, _options: Options, kinds: tuple[type, ...] = (int, float)) -> Graph:
    node, call, number = _with_slot_for_a_number(rng, graph, kinds)
    return with_operation(graph, node, call, lambda builder: [builder.input(number)])


def literal_to_item(rng: Random, graph: Graph, _options: Options) -> Graph:
    """A literal becomes a number that is read from a tensor, so that the compiler does not know its value."""
    node, call, number = _with_slot_for_a_number(rng, graph)
    item = Operation(python_dialect(), python_dialect().item, (Slot(0),), eager=call.eager)
    return with_operation(
        graph, node, call, lambda builder: [builder.add(item, [builder.input(Data(number.array))]).name]
    )


def _passed_part(builder: Builder, graph: Graph, buffer: str, part: slice, number: str, type_: TensorType) -> str:
    """An argument of this type, cut from the start of `buffer[part]`. Slot 1 in `part` stands for the number."""
    dialect = python_dialect()
    getitem = Operation(dialect, dialect.operators[GETITEM], (Slot(0), (part,)), eager=graph.eager)
    view = builder.add(getitem, [buffer, number]).name
    view = builder.call("getitem", view, index=(slice(type_.size),))
    return builder.call("argument", builder.call("reshape", view, shape=type_.shape))


def _is_small_input(node: Node) -> bool:
    return node.op == "input" and 1 < node.type.size < 3000


def changing_layout(rng: Random, graph: Graph, _options: Options) -> Graph:
    """An argument becomes contiguous in one call, and stepped in the next."""
    leaf = free_leaf(rng, graph, _is_small_input)

    def make(builder: Builder, _: list[Arg]) -> str:
        buffer = builder.input(values.ordinary(rng, TensorType((2 * leaf.type.size,), leaf.dtype)))
        return _passed_part(
            builder, graph, buffer, slice(None, None, Slot(1)), builder.input(Data.number(1)), leaf.type
        )

    return replaced(graph, leaf, make)


def changing_overlap(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Two arguments come to lie side by side in one call, and overlap in the next."""
    first, second = sorted((free_leaf(rng, graph, _is_small_input) for _ in range(2)), key=graph.nodes.index)
    if first is second or first.dtype != second.dtype:
        raise GraphError("no two inputs fit")
    buffer: list[str] = []

    def edit(builder: Builder, node: Node, _: list[Arg]) -> str | None:
        if node is first:
            size = first.type.size + second.type.size
            buffer.append(builder.input(values.ordinary(rng, TensorType((size,), node.dtype))))
            return _passed_part(
                builder, graph, buffer[0], slice(Slot(1), None), builder.input(Data.number(0)), node.type
            )
        if node is second:
            rest = builder.call("getitem", buffer[0], index=(slice(first.type.size, None),))
            return builder.call("argument", builder.call("reshape", rest, shape=node.type.shape))
        return None

    return rebuilt(graph, edit)
