"""How to apply each op to a value: its other operands, and its attributes.

Most ops need no recipe of their own, since their records say enough. A recipe may propose something invalid. The
builder then refuses it, and the generator tries again.
"""

from collections.abc import Callable
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg
from fuzzer.graph.operation import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import region_shape
from fuzzer.graph.ops.movement import PAD_MODES
from fuzzer.graph.ops.record import Composite, Library, Op, Param
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.types import GraphError, Shape, TensorType
from mutators.generate import layers, picks, values
from mutators.generate.attributes import draw_attributes
from mutators.generate.draft import Draft

Recipe = Callable[[Draft, Op, str], str]
IN_PLACE_OPS = [op.name for op in OPS.values() if op.has_in_place_form]


def grow(draft: Draft, name: str, x: str | None = None) -> str:
    """Adds the op, on `x` or on a value that suits it. Gives its result, or for a write the value written."""
    op = OPS[name]
    x = x or draft.pick_value(op.dtypes, op.min_rank)
    return (_BY_NAME.get(name) or _BY_FAMILY.get(op.family, _from_record))(draft, op, x)


def _from_record(draft: Draft, op: Op, x: str, **chosen: Any) -> str:
    operands = [x, *(_further_operand(draft, param, x) for param in op.operands[1:])]
    attrs = draw_attributes(draft, op, x, **chosen)
    if op.further_results and draft.chance(0.4):
        return draft.rng.choice(draft.op_with_all_results(op.name, *operands, **attrs))
    return draft.op(op.name, *operands, **attrs)


def _further_operand(draft: Draft, param: Param, x: str) -> Arg:
    if param.default is None and draft.chance(0.4):
        return None
    if param.shape:
        return draft.fresh(param.shape(draft.type(x).shape), draft.type(x).dtype)
    match param.kind:
        case "condition":
            return condition_for(draft, x)
        case "scalar":
            return draft.scalar(x)
        case "value":
            return draft.value_for(x)
    return draft.tensor_for(x)


def _with(**draws: Callable[[Draft, TensorType], Any]) -> Recipe:
    """For an op with attributes that must fit its operand. The others are drawn from its record."""

    def recipe(draft: Draft, op: Op, x: str) -> str:
        return _from_record(draft, op, x, **{name: draw(draft, draft.type(x)) for name, draw in draws.items()})

    return recipe


def _unary(draft: Draft, op: Op, x: str) -> str:
    # Outside a function's domain the result is NaN, which would hide errors in the ops after it.
    domain = op.error.domain if isinstance(op.error, Library | Composite) else None
    if domain and domain[0] > -2 and draft.chance(0.6):
        x = draft.op("tanh" if domain == (-1, 1) else "cosh" if domain[0] == 1 else "abs", x)
    return _from_record(draft, op, x)


def second_operand(draft: Draft, op: Op, x: str, *, may_widen: bool = True) -> Arg:
    type_ = draft.type(x)
    if (safe := op.operands[1].safe_integers) and type_.dtype.is_int:
        least, most = safe
        # A range that only keeps away from zero is a divisor's, which may as well be negative.
        if least > 0 and type_.dtype.is_signed and draft.chance(0.35):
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
        return _from_record(draft, op, x)
    other = second_operand(draft, op, x)
    may_swap = not op.operands[1].is_constrained(draft.type(x).dtype)
    operands = (other, x) if may_swap and draft.chance(0.3) else (x, other)
    return draft.op(op.name, *operands, **draw_attributes(draft, op, x))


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


def _value_to_write(draft: Draft, x: str, region: Shape) -> Arg:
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
    axis = picks.axis(draft.rng, type_.rank + 1 if op.name == "stack" else type_.rank)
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
        made = draft.op(op.name, x, dtype=dtype if draft.chance(0.15) else None, **fill)
    else:
        made = draft.op(op.name, shape=picks.broadcastable(draft.rng, shape), dtype=dtype, **fill)
    if draft.chance(0.3):
        return made
    combine = ("logical_and", "logical_or") if dtype == "bool" else ("add", "multiply", "subtract", "maximum")
    return draft.op(draft.rng.choice(combine), *draft.rng.sample([x, made], 2))


def _squeezable(draft: Draft, x: TensorType) -> int | None:
    ones = [picks.respelled(draft.rng, at, x.rank) for at, size in enumerate(x.shape) if size == 1]
    return draft.rng.choice(ones) if ones and draft.chance(0.7) else None


def _one_axis(draft: Draft, x: TensorType) -> int:
    return picks.axis(draft.rng, x.rank)


def _repetitions(draft: Draft, x: TensorType) -> Shape:
    return tuple(draft.rng.choice((1, 2, 2, 3)) for _ in range(draft.rng.randint(1, x.rank + 1)))


def _wider(draft: Draft, x: TensorType) -> Shape:
    leading = tuple(draft.rng.randint(1, 3) for _ in range(draft.rng.randint(1 not in x.shape, 1)))
    return (*leading, *(picks.size(draft.rng) if size == 1 else size for size in x.shape))


_BY_FAMILY: dict[str, Recipe] = {
    "unary": _unary,
    "binary": _binary,
    "comparison": _binary,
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
    "tile": _with(repetitions=_repetitions),
    "moveaxis": _with(source=_one_axis, destination=_one_axis),
    "squeeze": _with(axis=_squeezable),
    "broadcast_to": _with(shape=_wider),
}
