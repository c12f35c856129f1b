"""The error envelope: a NumPy reference that carries an interval for each element through a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Composite, Library, Moves, Op, Step
from fuzzer.graph.types import Scalar
from oracles.envelope import choices, floats, integers, reductions
from oracles.envelope.library import library
from oracles.envelope.matmul import matmul
from oracles.envelope.span import Context, Span, exactly, span

_RULES: dict[str, Callable[..., Span]] = {**choices.RULES, **reductions.RULES, "matmul": matmul}


def envelope(graph: Graph, call: Mapping[str, Data], context: Context) -> dict[str, Span]:
    """The span of every node of a graph that has no writes."""
    spans: dict[str, Span] = {}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            if node.data is not None:
                spans[node.name] = exactly(call.get(node.name, node.data).array, node.type.dtype)
            else:
                args = [spans[arg] if isinstance(arg, str) else arg for arg in node.args]
                spans[node.name] = apply(context, OPS[node.op], args, node.attrs)
    return spans


def apply(context: Context, op: Op, args: Sequence[Span | Scalar | None], attrs: Mapping[str, Any]) -> Span:
    tensors = [arg for arg in args if isinstance(arg, Span)]
    operands: list[Any] = [arg if isinstance(arg, Span | None) else exactly(arg, tensors[-1].dtype) for arg in args]
    meaning: Any = op.meaning
    match op.error:
        case Composite(expand=expand):
            return expand(Spans(context), *operands, **attrs)
        case Library() as record:
            return library(context, record, meaning, operands[0])
        case Step():
            return span(meaning(operands[0].lo), meaning(operands[0].hi), operands[0].flags, operands[0].dtype)
        case Moves():
            return _moved(meaning, operands, attrs)
    if op.family == "creation":
        return exactly(meaning(*(x.flags for x in operands), **attrs), attrs["dtype"] or operands[0].dtype)
    rule = _RULES.get(op.name) or (floats if operands[0].is_float else integers).RULES[op.name]
    return rule(context, *operands, **attrs)


def _moved(meaning: Callable[..., Any], operands: Sequence[Any], attrs: Mapping[str, Any]) -> Span:
    if len(operands) == 1:
        return operands[0].moved(lambda values: meaning(values, **attrs))
    lo, hi, flags = (meaning(*(x and getattr(x, part) for x in operands), **attrs) for part in ("lo", "hi", "flags"))
    return span(lo, hi, flags, operands[0].dtype)


class Spans:
    """The `xp` that a composite op expands into."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Callable[..., Span]:
        op = OPS[name]
        defaults = {param.name: param.default for param in op.attributes}
        return lambda *args, **attrs: apply(self.context, op, args, {**defaults, **attrs})
