"""How to apply each op to a value: its other operands, and its attributes.

A recipe may propose something invalid. The builder refuses it, and the generator tries again.
"""

import math
from collections.abc import Callable
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Operand, Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import region_shape
from fuzzer.graph.ops.movement import PAD_MODES
from fuzzer.graph.ops.record import Library, Op
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.types import FLOATS, INTS, NUMBERS, GraphError, Shape, TensorType
from mutators.generate import layers, picks, values
from mutators.generate.draft import Draft

Recipe = Callable[[Draft, Op, str], str]
IN_PLACE_OPS = [op.name for op in OPS.values() if op.family == "binary" and op.symbol]
_MIN_RANKS = {
    **dict.fromkeys(("tril", "triu", "matrix_transpose", "diagonal"), 2),
    **dict.fromkeys(("pad", "slice_axis", "moveaxis", "sliding_window"), 1),
}
_NEED_AN_AXIS = ("softmax", "scan", "matmul", "gather", "scatter", "sorting")


def grow(draft: Draft, name: str, x: str | None = None) -> str:
    """Adds the op, on `x` or on a value that suits it. Gives its result, or for a write the value written."""
    op = OPS[name]
    x = x or draft.pick_value(op.dtypes, _MIN_RANKS.get(name, op.family in _NEED_AN_AXIS))
    return (_BY_NAME.get(name) or _BY_FAMILY.get(op.family, _by_parameters))(draft, op, x)


def _by_parameters(draft: Draft, op: Op, x: str) -> str:
    """Each attribute is drawn by its name, or else by its kind."""
    attrs = {}
    for param in op.attributes:
        draw = _ATTRIBUTES.get(param.name) or _ATTRIBUTES[param.kind]
        if param.default is not None or param.kind == "axes" or draft.chance(0.2 if param.kind == "dtype" else 0.85):
            attrs[param.name] = draw(draft, draft.type(x))
    if op.name in ("sum", "prod", "cumulative_sum", "cumulative_prod") and draft.type(x).dtype == "bool":
        attrs["dtype"] = draft.dtype(NUMBERS)
    return draft.op(op.name, x, **attrs)


_ATTRIBUTES: dict[str, Callable[[Draft, TensorType], Any]] = {
    "axis": lambda draft, x: picks.axis(draft.rng, x.rank),
    "flag": lambda draft, _: draft.chance(0.35),
    "dtype": lambda draft, _: draft.dtype(),
    "index": lambda draft, x: picks.index(draft.rng, x.shape),
    "correction": lambda draft, _: int(draft.chance(0.3)),
    "k": lambda draft, _: draft.rng.choice((0, 0, 1, -1, 2, -3, 9)),
    "offset": lambda draft, _: draft.rng.choice((0, 0, 1, -1, 2, -3)),
    "size": lambda draft, _: draft.rng.choice((1, 2, 2, 3, 4)),
    "step": lambda draft, _: draft.rng.choice((1, 1, 2, 3, 5)),
    "slope": lambda draft, _: draft.rng.choice((0.01, 0.2, 0.5, 0.0, 1.5, -0.5)),
    "repeats": lambda draft, _: draft.rng.choice((2, 2, 3, 1, 0)),
    "repetitions": lambda draft, x: tuple(
        draft.rng.choice((1, 2, 2, 3)) for _ in range(draft.rng.randint(1, x.rank + 1))
    ),
    "source": lambda draft, x: picks.axis(draft.rng, x.rank),
    "destination": lambda draft, x: picks.axis(draft.rng, x.rank),
}


def _with(**draws: Callable[[Draft, TensorType], Any]) -> Recipe:
    return lambda draft, op, x: draft.op(
        op.name, x, **{name: draw(draft, draft.type(x)) for name, draw in draws.items()}
    )


def _reduction(draft: Draft, op: Op, x: str) -> str:
    if op.bug_group == "argmax":
        return _by_parameters(draft, op, x)
    attrs: dict[str, Any] = {"axis": picks.axes(draft.rng, draft.type(x).rank), "keepdims": draft.chance(0.4)}
    if op.bug_group == "var":
        attrs["correction"] = int(draft.chance(0.3))
    if op.name == "vector_norm":
        attrs["ord"] = draft.rng.choice((2, 2, 2, 1, math.inf))
    if op.name in ("sum", "prod") and (draft.type(x).dtype == "bool" or draft.chance(0.12)):
        attrs["dtype"] = draft.dtype(NUMBERS)
    return draft.op(op.name, x, **attrs)


def _unary(draft: Draft, op: Op, x: str) -> str:
    # Outside a function's domain the result is NaN, which would hide errors in the ops after it.
    domain = op.error.domain if isinstance(op.error, Library) else (0, 0) if op.name == "rsqrt" else None
    if domain and domain[0] > -2 and draft.chance(0.6):
        x = draft.op("tanh" if domain == (-1, 1) else "cosh" if domain[0] == 1 else "abs", x)
    return _by_parameters(draft, op, x)


def second_operand(draft: Draft, op: Op, x: str, *, may_widen: bool = True) -> Operand:
    type_ = draft.type(x)
    if op.name in values.CHOOSY_OPS and type_.dtype in INTS:
        least, most = (0, 3) if op.name == "pow" else (0, 6) if "shift" in op.name else (1, 8)
        if least and type_.dtype != "uint8" and draft.chance(0.35):
            least, most = -most, -least
        if draft.chance(0.5):
            return draft.rng.randint(least, most)
        shape = picks.narrower(draft.rng, type_.shape)
        return draft.leaf(values.between(draft.rng, TensorType(shape, type_.dtype), least, most))
    if op.name == "pow" and may_widen and draft.chance(0.7):
        return draft.number_for(x)
    return draft.value_for(x, may_widen=may_widen)


def _binary(draft: Draft, op: Op, x: str) -> str:
    if len(op.operands) == 1:
        return draft.op(op.name, x)
    other = second_operand(draft, op, x)
    may_swap = op.name not in values.CHOOSY_OPS or draft.type(x).dtype in FLOATS
    return draft.op(op.name, *((other, x) if may_swap and draft.chance(0.3) else (x, other)))


def condition_for(draft: Draft, x: str) -> str:
    if draft.type(x).dtype == "bool" or draft.chance(0.35):
        return draft.tensor_for(x, "bool")
    return grow(draft, draft.rng.choice(("greater", "less", "greater_equal", "less_equal", "equal", "not_equal")), x)


def _where(draft: Draft, _op: Op, x: str) -> str:
    condition, other = condition_for(draft, x), draft.value_for(x)
    return draft.op("where", condition, *((other, x) if draft.chance(0.4) else (x, other)))


def _clip(draft: Draft, _op: Op, x: str) -> str:
    bounds: list[Any] = [draft.scalar(x), draft.scalar(x)]
    bounds.sort()
    if draft.chance(0.5):
        bounds[draft.rng.randrange(2)] = None if draft.chance(0.6) else draft.tensor_for(x)
    return draft.op("clip", x, *bounds)


def _matmul(draft: Draft, _op: Op, x: str) -> str:
    shape, dtype = draft.type(x).shape, draft.type(x).dtype
    if not shape:
        raise GraphError("a scalar has no product")
    if len(shape) > 1 and draft.chance(0.15):
        return draft.op("matmul", x, draft.op("matrix_transpose", x))
    batch = picks.broadcastable(draft.rng, shape[:-2]) if draft.chance(0.3) else shape[:-2] * draft.chance(0.5)
    on_left, free = draft.chance(0.3), picks.size(draft.rng)
    inner = shape[-min(2, len(shape))] if on_left else shape[-1]
    if draft.chance(0.15):
        other = draft.fresh((inner,), dtype)
    else:
        transposed = draft.chance(0.25)
        other = draft.fresh((*batch, *((free, inner) if on_left != transposed else (inner, free))), dtype)
        other = draft.op("matrix_transpose", other) if transposed else other
    return draft.op("matmul", *((other, x) if on_left else (x, other)))


def _slice_axis(draft: Draft, _op: Op, x: str) -> str:
    shape = draft.type(x).shape or (1,)
    axis = picks.axis(draft.rng, len(shape))
    part = picks.any_slice(draft.rng, shape[axis])
    return draft.op("slice_axis", x, axis=axis, start=part.start, stop=part.stop, step=part.step)


def _value_to_write(draft: Draft, x: str, region: Shape) -> Operand:
    dtype = draft.type(x).dtype
    if draft.chance(0.25):
        return draft.scalar(x)
    found = draft.existing(lambda type_: type_ == TensorType(region, dtype))
    if found and draft.chance(0.5):
        return found
    return draft.fresh(picks.narrower(draft.rng, region) if draft.chance(0.3) else region, dtype)


def _write(draft: Draft, op: Op, x: str) -> str:
    # A plain run along one axis is what most frameworks have an op of their own for.
    index = (picks.run if draft.chance(0.4) else picks.index)(draft.rng, draft.type(x).shape)
    value = _value_to_write(draft, x, region_shape(draft.type(x), index))
    if op.name == "slice_update":
        return draft.op(op.name, x, value, index=index)
    draft.builder.call("setitem", x, value, index=index)
    return x


def write_in_place(draft: Draft, x: str | None = None) -> str:
    """`x += y` and its like, often through a view."""
    x = x or draft.pick_value()
    views = [op.name for op in OPS.values() if op.view and op.view != "broadcast" and op.family != "boundary"]
    target = grow(draft, draft.rng.choice(views + ["getitem"] * 6), x) if draft.chance(0.6) else x
    if draft.chance(0.3):
        grow(draft, "setitem", target)
        return x
    usual = ["add", "subtract", "multiply"] * 3
    op = OPS[draft.rng.choice([name for name in IN_PLACE_OPS + usual if draft.type(x).dtype in OPS[name].dtypes])]
    draft.builder.apply(op.name, (target, second_operand(draft, op, target, may_widen=False)), {}, Style.IN_PLACE)
    return x


def _gather(draft: Draft, op: Op, x: str) -> str:
    shape = draft.type(x).shape
    if not shape or 0 in shape:
        raise GraphError("nothing to take")
    axis = picks.axis(draft.rng, len(shape))
    if op.name == "take":
        wanted = tuple(draft.rng.randint(1, 5) for _ in range(draft.rng.choice((1, 1, 1, 0, 2))))
    else:
        wanted = with_size(shape, axis % len(shape), draft.rng.randint(1, 5))
    type_ = TensorType(wanted, "int32" if draft.chance(0.3) else "int64")
    indices = values.between(draft.rng, type_, -shape[axis] * draft.chance(0.5), shape[axis] - 1)
    return draft.op(op.name, x, draft.leaf(indices), axis=axis)


def _scatter(draft: Draft, op: Op, x: str) -> str:
    shape, dtype = draft.type(x).shape, draft.type(x).dtype
    if not shape or 0 in shape:
        raise GraphError("nowhere to write")
    axis = picks.axis(draft.rng, len(shape))
    count = draft.rng.randint(1, min(shape[axis], 6) if op.name == "scatter" else 6)
    places = (draft.rng.sample if op.name == "scatter" else draft.rng.choices)(range(shape[axis]), k=count)
    indices = draft.leaf(Data.of(places, "int32" if draft.chance(0.3) else "int64"))
    wanted = TensorType(with_size(shape, axis % len(shape), count), dtype)
    found = draft.existing(lambda type_: type_ == wanted)
    return draft.op(op.name, x, indices, found or draft.fresh(wanted.shape, dtype), axis=axis)


def _roll(draft: Draft, _op: Op, x: str) -> str:
    axis = picks.axes(draft.rng, draft.type(x).rank)
    shifts = tuple(
        draft.rng.choice((1, -1, 2, -2, 3, 0, -9, 40)) for _ in (axis if isinstance(axis, tuple) else [axis])
    )
    return draft.op("roll", x, shift=shifts if isinstance(axis, tuple) else shifts[0], axis=axis)


def _pad(draft: Draft, _op: Op, x: str) -> str:
    mode = draft.rng.choice(PAD_MODES) if draft.chance(0.35) else "constant"
    widths = [(draft.rng.randint(0, 2), draft.rng.randint(0, 3)) for _ in draft.type(x).shape]
    widths = [pair if draft.chance(0.6) else (0, 0) for pair in widths]
    fill = draft.scalar(x) if mode == "constant" and draft.chance(0.5) else None
    return draft.op("pad", x, fill, pad_width=tuple(widths), mode=mode)


def _join(draft: Draft, op: Op, x: str) -> str:
    type_ = draft.type(x)
    axis = picks.axis(draft.rng, type_.rank + (op.name == "stack"))
    parts = [x]
    for _ in range(draft.rng.choice((1, 1, 1, 2, 3, 0))):
        if draft.chance(0.5):
            parts.append(draft.existing(lambda other: other == type_) or x)
        elif op.name == "concat" and type_.rank:
            parts.append(draft.fresh(with_size(type_.shape, axis % type_.rank, picks.size(draft.rng)), type_.dtype))
        else:
            parts.append(draft.fresh(type_.shape, type_.dtype))
    draft.rng.shuffle(parts)
    return draft.op(op.name, *parts, axis=axis)


def _creation(draft: Draft, op: Op, x: str) -> str:
    """A made tensor matters for what constant folding does with it, so it is combined with `x`."""
    shape, dtype = draft.type(x).shape, draft.type(x).dtype
    fill = {"fill_value": draft.scalar(x)} if "full" in op.name else {}
    if op.name == "arange":
        start, step = draft.rng.choice((0, 0, 1, -2, 5)), draft.rng.choice((1, 1, 2, -1))
        made = draft.op("arange", start=start, stop=start + step * (shape or (3,))[-1], step=step, dtype=dtype)
    elif op.operands:
        made = draft.op(op.name, x, **fill)
    else:
        made = draft.op(op.name, shape=picks.broadcastable(draft.rng, shape), dtype=dtype, **fill)
    if draft.chance(0.3):
        return made
    combine = ("logical_and", "logical_or") if dtype == "bool" else ("add", "multiply", "subtract", "maximum")
    return draft.op(draft.rng.choice(combine), *draft.rng.sample([x, made], 2))


def _squeezable(draft: Draft, x: TensorType) -> int | None:
    ones = [picks.respelled(draft.rng, at, x.rank) for at, size in enumerate(x.shape) if size == 1]
    return draft.rng.choice(ones) if ones and draft.chance(0.7) else None


def _wider(draft: Draft, x: TensorType) -> Shape:
    leading = tuple(draft.rng.randint(1, 3) for _ in range(draft.rng.randint(1 not in x.shape, 1)))
    return (*leading, *(picks.size(draft.rng) if size == 1 else size for size in x.shape))


def _permutation(draft: Draft, x: TensorType) -> Shape:
    order = draft.rng.sample(range(x.rank), x.rank)
    return tuple(picks.respelled(draft.rng, at, x.rank) for at in order) if draft.chance(0.25) else tuple(order)


_BY_FAMILY: dict[str, Recipe] = {
    "unary": _unary,
    "binary": _binary,
    "comparison": _binary,
    "reduction": _reduction,
    "gather": _gather,
    "creation": _creation,
}
_BY_NAME: dict[str, Recipe] = {
    **layers.RECIPES,
    **dict.fromkeys(("scatter", "scatter_add"), _scatter),
    **dict.fromkeys(
        ("top_k", "argtop_k"), _with(k=lambda draft, x: draft.rng.randint(0, min((x.shape or (0,))[-1], 9)))
    ),
    "where": _where,
    "clip": _clip,
    "matmul": _matmul,
    "slice_axis": _slice_axis,
    "setitem": _write,
    "slice_update": _write,
    "roll": _roll,
    "pad": _pad,
    "concat": _join,
    "stack": _join,
    "reshape": _with(shape=lambda draft, x: picks.factored(draft.rng, x.shape)),
    "expand_dims": _with(axis=lambda draft, x: picks.axis(draft.rng, x.rank + 1)),
    "squeeze": _with(axis=_squeezable),
    "permute_dims": _with(axes=_permutation),
    "flip": _with(axis=lambda draft, x: picks.axes(draft.rng, x.rank)),
    "broadcast_to": _with(shape=_wider),
}
