"""Recipes for network layers. They meet each op's preconditions, edge cases included."""

import math
from collections.abc import Callable
from typing import Any

from fuzzer.graph.graph import Arg
from fuzzer.graph.ops.record import Op
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.attributes import draw_attributes
from mutators.generate.draft import Draft


def _of_rank(draft: Draft, x: str, least: int, most: int) -> str:
    """`x`, with axes added or merged in front. A thin value gives way to a fresh one, half of the time."""
    type_ = draft.type(x)
    if type_.size == 0 or (type_.rank < least and draft.chance(0.6)):
        sizes = [draft.rng.choice((1, 2, 2, 3, 4, 8)) for _ in range(least - 2)]
        return draft.fresh((*sizes, *(draft.rng.randint(2, 9) for _ in range(min(least, 2)))), type_.dtype)
    if type_.rank < least:
        return draft.op("reshape", x, shape=(1,) * (least - type_.rank) + type_.shape)
    return draft.op("reshape", x, shape=(-1, *type_.shape[1 - most :])) if type_.rank > most else x


def _pair(draft: Draft, choices: tuple[int, ...]) -> int | tuple[int, int]:
    first, second = draft.rng.choice(choices), draft.rng.choice(choices)
    return (first, second) if draft.chance(0.3) else first


def _vector(draft: Draft, x: str, size: int, *, optional: bool = False) -> str | None:
    return None if optional and draft.chance(0.4) else draft.fresh((size,), draft.type(x).dtype)


def _conv(draft: Draft, op: Op, x: str) -> str:
    x = _of_rank(draft, x, 4, 4)
    _, channels, *image = draft.type(x).shape
    groups = draft.rng.choice([one for one in (2, channels) if channels % one == 0]) if draft.chance(0.2) else 1
    kernel = [min(draft.rng.choice((1, 2, 3, 3)), size) for size in image]
    outputs = groups * draft.rng.choice((1, 2, 3, 4) if groups > 1 else (1, 2, 3, 8, 17))
    w = draft.fresh((outputs, channels // groups, *kernel), draft.type(x).dtype)
    attrs = {"stride": _pair(draft, (1, 1, 1, 2, 3)), "padding": _pair(draft, (0, 0, 1, 1, 2)), "groups": groups}
    dilation = _pair(draft, (1, 2)) if attrs["stride"] == 1 and draft.chance(0.3) else 1
    return draft.op(op.name, x, w, _vector(draft, x, outputs, optional=True), dilation=dilation, **attrs)


def _pool(draft: Draft, op: Op, x: str) -> str:
    x = _of_rank(draft, x, 4, 4)
    stride = _pair(draft, (1, 2, 3)) if draft.chance(0.6) else None
    return draft.op(op.name, x, kernel=_pair(draft, (1, 2, 2, 3)), stride=stride, padding=_pair(draft, (0, 0, 1)))


def _linear(draft: Draft, op: Op, x: str) -> str:
    x, outputs = _of_rank(draft, x, 1, 5), picks.size(draft.rng) or 1
    w = draft.fresh((outputs, draft.type(x).shape[-1]), draft.type(x).dtype)
    return draft.op(op.name, x, w, _vector(draft, x, outputs, optional=True))


def _norm(draft: Draft, op: Op, x: str) -> str:
    by_layer = op.name == "layer_norm"
    x = _of_rank(draft, x, 1 if by_layer else draft.rng.choice((2, 4, 4)), 5)
    size = draft.type(x).shape[-1 if by_layer else 1]
    vectors: list[Arg] = [_vector(draft, x, size, optional=by_layer) for _ in range(2)]
    if op.name == "batch_norm":
        variance = values.between(draft.rng, TensorType((size,), draft.type(x).dtype), 0, 4)
        vectors += [_vector(draft, x, size), draft.leaf(variance)]
    return draft.op(op.name, x, *vectors, **draw_attributes(draft, op, x))


def _cross_entropy(draft: Draft, op: Op, x: str) -> str:
    x = _of_rank(draft, x, 1, 5)
    if draft.chance(0.1):
        x = draft.op("getitem", x, index=(..., slice(1)))
    shape, dtype = draft.type(x).shape, draft.type(x).dtype
    shape = (*picks.narrower(draft.rng, shape[:-1]), shape[-1]) if draft.chance(0.3) else shape
    if draft.chance(0.25):
        return draft.op(op.name, x, draft.op("softmax", draft.fresh(shape, dtype)))
    return draft.op(op.name, x, draft.leaf(values.probabilities(draft.rng, TensorType(shape, dtype))))


def _attention(draft: Draft, op: Op, x: str) -> str:
    q = _of_rank(draft, x, draft.rng.choice((2, 3, 4, 4)), 5)
    shape, dtype = draft.type(q).shape, draft.type(q).dtype
    length = picks.size(draft.rng) or 1
    if math.prod(shape[:-1]) * max(length, shape[-2]) > 20_000:
        raise GraphError("too large to be worth its time")
    k = q if draft.chance(0.2) else draft.fresh((*shape[:-2], length, shape[-1]), dtype)
    width = draft.rng.randint(1, 8) if draft.chance(0.2) else shape[-1]
    v = k if draft.chance(0.2) else draft.fresh((*draft.type(k).shape[:-1], width), dtype)
    return draft.op(op.name, q, k, v, **draw_attributes(draft, op, q))


RECIPES: dict[str, Callable[[Draft, Op, str], Any]] = {
    "conv2d": _conv,
    "max_pool2d": _pool,
    "avg_pool2d": _pool,
    "linear": _linear,
    "batch_norm_train": _norm,
    "batch_norm": _norm,
    "layer_norm": _norm,
    "softmax_cross_entropy": _cross_entropy,
    "attention": _attention,
}
