"""Gradients behind a mask of minus infinity.

The envelope leaves a gradient open wherever an infinity takes part, since frameworks differ there. But they all agree
on a mask: a softmax gives a masked element the weight zero, exactly as it does a very negative number. So the gradients
of a masked graph are those of its twin, which has such a number in place of each minus infinity.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Number
from fuzzer.graph.ops.record import DataMovement
from fuzzer.graph.transforms import has_transforms
from oracles.envelope.interval import INF, Interval

# It fits in float16, also when a few masks are added up.
STAND_IN = -1e4
# Beside scores of at most this size, the stand-in's weight underflows to zero in every dtype.
_LARGEST_SCORE = 1e3
_PASS_MASKS_ON = ("where", "add", "astype", "log_softmax", "full", "full_like")


def masks_only(graph: Graph, intervals: Mapping[str, Interval]) -> bool:
    """Whether the graph has minus infinities, and each is written in it and only ever reaches a softmax."""
    if has_transforms(graph):
        return False
    masked: set[str] = set()
    for node in graph.split_results().nodes:
        if node.is_gradient or not (value := intervals[node.name]).is_float:
            continue
        is_mask, reads_mask = value.hi == -INF, bool(masked.intersection(node.reads)) or _has_infinite_number(node)
        if value.may_nan.any() or not (is_mask | np.isfinite(value.magnitude)).all():
            return False
        if reads_mask and not (node.op in (*_PASS_MASKS_ON, "softmax") or isinstance(node.record.error, DataMovement)):
            return False
        if is_mask.any():
            if not (reads_mask or node.is_leaf) or (value.magnitude[~is_mask] > _LARGEST_SCORE).any():
                return False
            masked.add(node.name)
    if any(masked.intersection(node.reads[2:]) for node in graph.gradients):  # an infinite dy is no mask
        return False
    readers = [node for node in graph.ops if masked.intersection(node.reads) or _has_infinite_number(node)]
    has_softmax = any(node.op in ("softmax", "log_softmax") for node in readers)
    return has_softmax and all(node.type.dtype.is_float for node in readers)


def _has_infinite_number(node: Node) -> bool:
    return any(value == -INF for value in (*node.args, *node.attrs.values()) if isinstance(value, float))


def finite_twin(graph: Graph, call: Mapping[str, Data]) -> tuple[Graph, dict[str, Data]]:
    nodes = tuple(map(_with_stand_ins, graph.nodes))
    return replace(graph, nodes=nodes), {name: _finite(data) for name, data in call.items()}


def _with_stand_ins(node: Node) -> Node:
    operands = tuple(
        replace(one, value=STAND_IN) if isinstance(one, Number) and one.value == -INF else one for one in node.operands
    )
    attrs = {name: STAND_IN if isinstance(one, float) and one == -INF else one for name, one in node.attrs.items()}
    operation = replace(node.operation, attrs=attrs)
    return replace(node, operation=operation, operands=operands, data=node.data and _finite(node.data))


def _finite(data: Data) -> Data:
    if not data.type.dtype.is_float:
        return data
    return Data(np.where(data.array == -INF, STAND_IN, data.array).astype(data.array.dtype), is_python=data.is_python)
