"""Shapes of subgraph that compilers rewrite or fuse. Every detail is drawn anew, so most are near misses."""

from collections.abc import Callable

from fuzzer.graph.ops import OPS, ops_with
from fuzzer.graph.ops.record import Trait
from fuzzer.graph.types import FLOATS, NUMBERS
from mutators.generate import picks
from mutators.generate.draft import Draft
from mutators.generate.recipes import condition_for, grow

Motif = Callable[[Draft], str]
ARITHMETIC = ("add", "subtract", "multiply", "divide")
ACTIVATIONS = ops_with(Trait.ACTIVATION)
REDUCTIONS = tuple(name for name, op in OPS.items() if op.family == "reduction")
MOVES = ops_with(Trait.REINDEXES)
_AFTER_A_BLOCK = ("max_pool2d", "avg_pool2d", "multiply", "add")
INVERSES = (("exp", "log"), ("expm1", "log1p"), ("square", "sqrt"), ("sinh", "asinh"), ("tan", "atan"))


def one_of(draft: Draft, names: tuple[str, ...], x: str) -> str:
    """One of these ops that takes the dtype of `x`."""
    return draft.rng.choice([name for name in names if draft.type(x).dtype in OPS[name].dtypes] or names)


def then(draft: Draft, names: tuple[str, ...], x: str) -> str:
    return grow(draft, one_of(draft, names, x), x)


def _with_number(draft: Draft, names: tuple[str, ...], x: str) -> str:
    number = draft.number_for(x)
    return draft.op(one_of(draft, names, x), *((number, x) if draft.chance(0.3) else (x, number)))


def pointwise_chain(draft: Draft, x: str | None = None) -> str:
    """Element-wise ops in a row, which every compiler makes one loop of."""
    x = x or draft.pick_value(NUMBERS)
    for _ in range(draft.rng.randint(2, 4)):
        x = then(draft, (*ARITHMETIC, "maximum", "minimum", "where") if draft.chance(0.6) else ACTIVATIONS, x)
    return x


def neighbours(draft: Draft, x: str | None = None) -> str:
    """Two slices of one tensor, combined."""
    x = x or draft.pick_value(NUMBERS, 1)
    if draft.type(x).rank and draft.chance(0.4):
        axis, parts = _shifted_slices(draft, draft.type(x).shape)
        axis -= draft.rng.choice((0, draft.type(x).rank))
        sliced = [draft.op("slice_axis", x, axis=axis, start=one.start, stop=one.stop, step=one.step) for one in parts]
    else:
        sliced = [draft.op("getitem", x, index=index) for index in _shifted_indices(draft, x)]
    return draft.op(one_of(draft, ARITHMETIC, x), *sliced)


def _shifted_slices(draft: Draft, shape: tuple[int, ...]) -> tuple[int, list[slice]]:
    """An axis, and two slices of it that have one length."""
    axis = draft.rng.randrange(len(shape))
    count = max(shape[axis] - draft.rng.choice((1, 1, 2, shape[axis] // 2)), min(shape[axis], 1))
    if (shift := shape[axis] - count) and draft.chance(0.5):
        return axis, [slice(None, -shift), slice(shift, None)]  # as people write a stencil or a difference
    return axis, [picks.slice_of(draft.rng, shape[axis], count, -1 if draft.chance(0.15) else None) for _ in range(2)]


def _shifted_indices(draft: Draft, x: str) -> list[tuple[object, ...]]:
    """Two indices that select regions of one shape."""
    shape = draft.type(x).shape or (1,)
    axis, parts = _shifted_slices(draft, shape)
    whole = [slice(None)] * len(shape)
    return [picks.abbreviated(draft.rng, [*whole[:axis], part, *whole[axis + 1 :]]) for part in parts]


def overlapping_write(draft: Draft) -> str:
    x = draft.pick_value(min_rank=1)
    source, target = _shifted_indices(draft, x)
    value = draft.op("getitem", x, index=source)
    value = then(draft, ("copy", "copy", "negative", "add", "flip"), value) if draft.chance(0.7) else value
    draft.builder.call("setitem", x, value, index=target)
    return x


def read_then_write(draft: Draft) -> str:
    """A value that must not see a later write to its operand."""
    x = draft.pick_value()
    result = then(draft, ("copy", "slice_update", "astype", "flip", "concat", "roll", "pad", "repeat"), x)
    grow(draft, "setitem", x if draft.chance(0.6) else result)
    return result


def with_identity(draft: Draft) -> str:
    """An op with a number that may make it trivial."""
    return _with_number(draft, (*ARITHMETIC, "pow", "floor_divide", "remainder", "maximum"), draft.pick_value(NUMBERS))


def constant_chain(draft: Draft) -> str:
    x = draft.pick_value(NUMBERS)
    names = draft.rng.choice((("add", "subtract"), ("multiply", "divide"), ARITHMETIC, ("maximum", "minimum")))
    for _ in range(draft.rng.randint(2, 3)):
        x = _with_number(draft, names, x)
    return x


def with_own_image(draft: Draft) -> str:
    """x combined with a function of itself, as in leaky ReLU and swish."""
    x = draft.pick_value(NUMBERS)
    image = (
        _with_number(draft, ("multiply", "multiply", "add"), x) if draft.chance(0.6) else then(draft, ACTIVATIONS, x)
    )
    return draft.op(one_of(draft, ("maximum", "minimum", *ARITHMETIC), x), *draft.rng.sample([x, image], 2))


def common_factor(draft: Draft) -> str:
    x = draft.pick_value(NUMBERS)
    inner = one_of(draft, ("multiply", "divide"), x)
    terms = [draft.op(inner, draft.tensor_for(x), x) for _ in range(2)]
    return draft.op(draft.rng.choice(("add", "subtract")), *terms)


def divide_by_function(draft: Draft) -> str:
    x = draft.pick_value(FLOATS)
    return draft.op("divide", draft.value_for(x), then(draft, ("sqrt", "sqrt", "rsqrt", "exp", "pow", "divide"), x))


def there_and_back(draft: Draft) -> str:
    """An op, and then itself again or its inverse."""
    if draft.chance(0.3):
        first, second = draft.rng.sample(draft.rng.choice(INVERSES), 2)
        return draft.op(second, grow(draft, first, draft.pick_value(FLOATS)))
    x = draft.pick_value()
    if draft.chance(0.3):
        return draft.op("astype", grow(draft, "astype", x), dtype=draft.type(x).dtype)
    name = one_of(draft, (*MOVES, *REDUCTIONS, "negative", "abs", "reciprocal", "bitwise_invert", "cumulative_sum"), x)
    return grow(draft, name, grow(draft, name, x))


def move_then_reduce(draft: Draft) -> str:
    x = then(draft, MOVES + ACTIVATIONS + ARITHMETIC, draft.pick_value(NUMBERS, 1))
    return then(draft, REDUCTIONS, x)


def two_moves(draft: Draft) -> str:
    return then(draft, MOVES, then(draft, MOVES, draft.pick_value(min_rank=1)))


def normalised(draft: Draft) -> str:
    """A reduction that is broadcast back over its operand, as in a softmax or a norm written by hand."""
    x = draft.pick_value(FLOATS, 1)
    along = {"axis": picks.axis(draft.rng, draft.type(x).rank), "keepdims": True}
    x = draft.op("subtract", x, draft.op(draft.rng.choice(("max", "mean", "min")), x, **along))
    if draft.chance(0.5):
        x = draft.op("exp", x)
        return draft.op("divide", x, draft.op("sum", x, **along))
    spread = draft.op("add", draft.op("mean", draft.op("square", x), **along), 1e-3)
    return draft.op("multiply", x, draft.op("rsqrt", spread))


def scaled_softmax(draft: Draft) -> str:
    x = draft.pick_value(FLOATS, 1)
    x = grow(draft, "matmul", x) if draft.chance(0.4) else x
    x = _with_number(draft, ("multiply", "divide"), x) if draft.chance(0.6) else then(draft, ARITHMETIC, x)
    x = draft.op("where", condition_for(draft, x), x, draft.scalar(x)) if draft.chance(0.3) else x
    x = grow(draft, draft.rng.choice(("softmax", "softmax", "log_softmax")), x)
    return grow(draft, "matmul", x) if draft.chance(0.3) else x


def dense_layer(draft: Draft) -> str:
    x = then(draft, ("matmul", "matmul", "linear"), draft.pick_value(NUMBERS, 1))
    x = draft.op("add", *draft.rng.sample([x, draft.tensor_for(x)], 2))
    return then(draft, ACTIVATIONS, x) if draft.chance(0.6) else x


def conv_block(draft: Draft) -> str:
    x = draft.pick_value(FLOATS)
    x = grow(draft, "conv2d", then(draft, ("pad", "multiply"), x) if draft.chance(0.3) else x)
    for names in (("batch_norm", "batch_norm_train", "add"), (*ACTIVATIONS, "relu", "leaky_relu"), _AFTER_A_BLOCK):
        x = then(draft, names, x) if draft.chance(0.55) else x
    return x


MOTIFS: tuple[Motif, ...] = (
    pointwise_chain,
    neighbours,
    overlapping_write,
    read_then_write,
    with_identity,
    constant_chain,
    with_own_image,
    common_factor,
    divide_by_function,
    there_and_back,
    move_then_reduce,
    two_moves,
    normalised,
    scaled_softmax,
    dense_layer,
    conv_block,
)
