"""Mutators that change how a native call is written."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Operation, Slot, Symbol
from fuzzer.graph.rewrite.editing import replaced, with_operation
from fuzzer.graph.types import GraphError
from mutators.generate import picks, values
from mutators.generate.draft import Options
from mutators.mutate.sites import pick_node

_FACTORS = (0.5, 1.0, 1.0, 1.2, 2.0, 2.0, 2.5, 3.0)


def pick_call(rng: Random, graph: Graph, fits: Callable[[Node], object] = lambda _: True) -> tuple[Node, Operation]:
    node = pick_node(rng, graph, lambda node: node in graph.native_calls and fits(node))
    return node, node.operation


def _is_function(node: Node) -> bool:
    return node.op not in node.dialect.operators.values()


def with_one_literal(rng: Random, call: Operation, kinds: tuple[type, ...], change: Callable[[Any], Any]) -> Operation:
    """Changes one literal of these types."""
    if not (places := [at for at, atom in enumerate(call.atoms) if type(atom) in kinds]):
        raise GraphError("the call has no such literal")
    chosen, positions = rng.choice(places), count()
    return call.mapped(lambda atom: change(atom) if next(positions) == chosen else atom)


def nearby_literal(rng: Random, value: Any) -> Any:
    """It never changes sign or becomes zero, since eager takes some nonsense without an error."""
    if isinstance(value, bool):
        return not value
    sign = -1 if value < 0 else 1
    if isinstance(value, float):
        return sign * rng.choice(_FACTORS)
    return sign * (values.other_small_integer(abs(value)) or abs(value) + rng.choice((-1, 1, 1, 2)))


def other_literal(rng: Random, graph: Graph, _options: Options) -> Graph:
    node, call = pick_call(rng, graph)
    changed = with_one_literal(rng, call, (bool, int, float), lambda value: nearby_literal(rng, value))
    return with_operation(graph, node, changed)


def with_dtype_keyword(rng: Random, graph: Graph, options: Options) -> Graph:
    node, call = pick_call(rng, graph, lambda node: node.dialect.dtype_symbols and _is_function(node))
    dtype = Symbol(node.dialect.dtype_symbols[rng.choice(options.dtypes)])
    return with_operation(graph, node, replace(call, attrs={**call.attrs, "dtype": dtype}))


def operand_to_literal(rng: Random, graph: Graph, options: Options) -> Graph:
    """A free operand becomes a Python number, which need not be of its kind of dtype."""
    node, call = pick_call(rng, graph, lambda node: len(node.reads) > 1 and node.dialect.takes_numbers)
    at = rng.randrange(len(node.reads))
    operand = graph.by_name[node.reads[at]]
    if not operand.is_leaf or operand.name in values.constrained_leaves(graph):
        raise GraphError("this operand is not free")
    number = picks.scalar(rng, rng.choice((operand.dtype, operand.dtype, *options.dtypes[-1:], "int8")))
    return with_operation(graph, node, call.replacing(Slot(at), number))


def in_place(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The call writes its result to its first operand."""
    node, call = pick_call(
        rng,
        graph,
        lambda node: node.dialect.has_writes and _is_function(node) and len(node.results) == 1 and not node.is_write,
    )
    if call.args[:1] != (Slot(0),):
        raise GraphError("the call does not start with a tensor")
    write = node.dialect.in_place(call)

    def make(builder: Builder, args: list[Arg]) -> str:
        target = builder.call("copy", args[0]) if picks.chance(rng, 0.3) else str(args[0])
        builder.add(write, [target, *args[1:]])
        return target

    return replaced(graph, node, make)
