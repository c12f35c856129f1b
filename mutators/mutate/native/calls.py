"""Mutators that change how a native call is written."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.native import NativeCall, Slot, Symbol
from fuzzer.graph.rewrite.editing import replaced, with_native_call
from fuzzer.graph.types import GraphError
from mutators.generate import picks, values
from mutators.generate.draft import Options
from mutators.mutate.sites import pick_node

_FACTORS = (0.5, 1.0, 1.0, 1.2, 2.0, 2.0, 2.5, 3.0)


def pick_call(rng: Random, graph: Graph, fits: Callable[[Node], object] = lambda _: True) -> tuple[Node, NativeCall]:
    node = pick_node(rng, graph, lambda node: node.native and fits(node))
    assert node.native is not None
    return node, node.native


def with_one_literal(
    rng: Random, call: NativeCall, kinds: tuple[type, ...], change: Callable[[Any], Any]
) -> NativeCall:
    """Changes one literal of these types."""
    if not (places := [at for at, atom in enumerate(call.atoms) if type(atom) in kinds]):
        raise GraphError("the call has no such literal")
    chosen, positions = rng.choice(places), count()
    return call.mapped(lambda atom: change(atom) if next(positions) == chosen else atom)


def other_literal(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Eager accepts some nonsense, such as a negative kernel size. So no number changes its sign, or becomes zero."""

    def near(value: Any) -> Any:
        if isinstance(value, bool):
            return not value
        sign = -1 if value < 0 else 1
        if isinstance(value, float):
            return sign * rng.choice(_FACTORS)
        return sign * (values.other_small_integer(abs(value)) or abs(value) + rng.choice((-1, 1, 1, 2)))

    node, call = pick_call(rng, graph)
    return with_native_call(graph, node, with_one_literal(rng, call, (bool, int, float), near))


def with_dtype_keyword(rng: Random, graph: Graph, options: Options) -> Graph:
    node, call = pick_call(rng, graph, lambda node: node.op.startswith("torch."))
    keywords = {**dict(call.keywords), "dtype": Symbol(f"torch.{rng.choice(options.dtypes)}")}
    return with_native_call(graph, node, replace(call, keywords=tuple(keywords.items())))


def operand_to_literal(rng: Random, graph: Graph, options: Options) -> Graph:
    """A free operand becomes a Python number, which need not be of its kind of dtype."""
    node, call = pick_call(rng, graph, lambda node: len(node.reads) > 1 and not node.op.startswith("onnx."))
    at = rng.randrange(len(node.reads))
    operand = graph.by_name[node.reads[at]]
    if not operand.is_leaf or operand.name in values.constrained_leaves(graph):
        raise GraphError("this operand is not free")
    number = picks.scalar(rng, rng.choice((operand.dtype, operand.dtype, *options.dtypes[-1:], "int8")))
    return with_native_call(graph, node, call.replacing(Slot(at), number))


def in_place(rng: Random, graph: Graph, _options: Options) -> Graph:
    """The call's method that writes to its first operand, or the call itself with `inplace=True`."""
    node, call = pick_call(
        rng, graph, lambda node: node.op.startswith("torch.") and len(node.results) == 1 and not node.is_write
    )
    if call.args[:1] != (Slot(0),):
        raise GraphError("the call does not start with a tensor")
    if call.name.startswith("torch.nn.functional."):
        write = replace(call, keywords=tuple({**dict(call.keywords), "inplace": True}.items()))
    else:
        write = replace(call, name=f"torch.Tensor.{call.function}_")

    def make(builder: Builder, args: list[Arg]) -> str:
        target = builder.call("copy", args[0]) if picks.chance(rng, 0.3) else str(args[0])
        builder.native(write, [target, *args[1:]])
        return target

    return replaced(graph, node, make)
