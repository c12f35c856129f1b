"""Variants of a graph in which one argument of a native call is at an edge of its range."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.rewrite.editing import with_operation
from fuzzer.graph.types import Shape
from mutators.sweep.operands import Variant


def edges(graph: Graph) -> list[Variant]:
    """They are shuffled, so that the first few already cover several arguments."""
    variants: list[Variant] = []
    for node in graph.native_calls:
        shape = node.tensors[0].type.shape if node.tensors else ()
        assert isinstance(node.dialect, NativeDialect)
        for place, value in _arguments(node.operation):
            if isinstance(value, bool | float) or node.dialect.checks_integers(node.op):
                others = [other for other in dict.fromkeys(_edges_of(value, shape)) if other != _frozen(value)]
                calls = [_with_argument(node.operation, place, other) for other in others]
                variants += [partial(with_operation, graph, node, call) for call in calls]
    Random(0).shuffle(variants)
    return variants


def _arguments(call: Operation) -> list[tuple[int | str, Any]]:
    return [*enumerate(call.args), *call.attrs.items()]


def _with_argument(call: Operation, place: int | str, value: Any) -> Operation:
    if isinstance(place, str):
        return replace(call, attrs={**call.attrs, place: value})
    return replace(call, args=(*call.args[:place], value, *call.args[place + 1 :]))


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _edges_of(value: Any, shape: Shape) -> Iterator[Any]:
    """Nothing tells an axis from a size or a count, so an integer gets the edges of each. Eager refuses the others."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, float):
        yield from (0.0, 1.0, -value, 0.5, 2.0)
    elif isinstance(value, int):
        yield from (0, 1, -1, 2, -value, -len(shape))
        for size in shape[-1:]:
            yield from (size, size + 1, -size)
    elif isinstance(value, tuple | list) and value and all(type(item) is int for item in value):
        yield from _edges_of_list(tuple(value), shape)
    elif isinstance(value, tuple | list) and value and all(type(item) is float for item in value):
        yield from ((1.0,) * len(value), (*value[:-1], 1.0))


def _edges_of_list(items: tuple[int, ...], shape: Shape) -> Iterator[tuple[int, ...]]:
    count = len(items)
    if len(shape) >= count:  # as sizes, these leave all of the operand's last axes unchanged, or only the last one
        yield from (shape[-count:], (*items[:-1], shape[-1]))
    yield from ((), (0,) * count, (1,) * count, (1, *items[1:]), (*items[:-1], 0), (*items[:-1], -1))
    yield (*items[:-1], items[-1] + 1)
    # As a permutation, or as the sizes of a view, these put the axes in another order.
    yield from (items[::-1], (*items[1::-1], *items[2:]), (*items[:-2], *items[:-3:-1]))


def numbers_as_tensors(graph: Graph) -> list[Variant]:
    """A float that is written into a call becomes an input of rank 0, or one with a value for each row or column."""
    variants: list[Variant] = []
    for node in graph.native_calls:
        for place, value in _arguments(node.operation):
            if isinstance(value, float) and node.tensors:
                last = node.tensors[0].type.shape[-2:]
                shapes = dict.fromkeys([(), last[1:], (*last[:1], 1)])
                variants += [partial(_with_tensor, graph, node, place, value, shape) for shape in shapes]
    return variants


def _with_tensor(graph: Graph, node: Node, place: int | str, value: float, shape: Shape) -> Graph:
    data = Data.seeded(replace(node.tensors[0].type, shape=shape), 7) if shape else Data.of(value, node.dtype)
    call = _with_argument(node.operation, place, Slot(len(node.operands)))
    return with_operation(graph, node, call, lambda builder: [builder.input(data)])
