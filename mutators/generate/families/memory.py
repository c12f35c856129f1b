"""Graphs about who may share a buffer. Compilers drop copies, write in place, and assume that arguments are apart."""

from collections.abc import Callable
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.operation import Style
from fuzzer.graph.types import NUMBERS, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.grow import random_op
from mutators.generate.motifs import overlapping_write
from mutators.generate.recipes import grow, write_in_place

_UPDATES = ("slice_update", "slice_update", "slice_update", "scatter", "scatter_add")
_KEEPING_SHAPE = ("flip", "roll", "copy", "cumulative_sum", "sort", "tril", "negative")
# A compiler may hand back the operand for each of these, though the result is a value of its own.
_IDLE: tuple[Callable[[Draft, str], str], ...] = (
    lambda draft, x: draft.op("copy", x),
    lambda draft, x: draft.op(draft.rng.choice(("add", "subtract")), x, 0),
    lambda draft, x: draft.op(draft.rng.choice(("multiply", "pow", "floor_divide")), x, 1),
    lambda draft, x: draft.op("multiply", x, draft.op("ones_like", x)),
    lambda draft, x: draft.op("add", draft.op("zeros_like", x), x),
    lambda draft, x: draft.op("concat", x),
    lambda draft, x: draft.op("pad", x, pad_width=0),
    lambda draft, x: draft.op("tile", x, repetitions=(1,)),
    lambda draft, x: draft.op("roll", x, shift=0, axis=-1),
    lambda draft, x: draft.op("slice_update", draft.op("zeros_like", x), x, index=(slice(None),)),
    lambda draft, x: draft.op("astype", grow(draft, "astype", x), dtype=draft.type(x).dtype),
)


def memory_graph(rng: Random, options: Options) -> Graph:
    draft = Draft(rng, options)
    shape = picks.shape(rng, rng.choice((1, 1, 2, 2, 2, 3)))
    x = draft.leaf(values.ordinary(rng, TensorType(shape, draft.dtype(NUMBERS))), constant=False)
    rng.choice((_copy_then_write, _copy_then_write, _overlapping_arguments, _write_own_values, _exchange))(draft, x)
    return draft.finish()


def _overwrite(draft: Draft, x: str) -> None:
    if draft.chance(0.5):
        write_in_place(draft, x)
    elif draft.chance(0.5):
        draft.builder.call("setitem", x, draft.value_for(x, may_widen=False), index=(...,))
    else:
        draft.builder.apply(draft.rng.choice(("add", "multiply")), (x, draft.rng.choice((2, 3))), {}, Style.IN_PLACE)


def _copy_then_write(draft: Draft, x: str) -> None:
    x = random_op(draft, x) if draft.chance(0.2) else x
    source = _plain_view(draft, x) if draft.chance(0.2) else x
    if draft.chance(0.5):
        result = grow(draft, draft.rng.choice(_UPDATES), source)
    else:
        result = draft.rng.choice(_IDLE)(draft, source)
    _overwrite(draft, x if draft.chance(0.7) else result)
    if draft.chance(0.3):
        random_op(draft, result)


def _plain_view(draft: Draft, x: str) -> str:
    """One that every framework with strides can take without a copy."""
    shape = draft.type(x).shape
    if len(shape) > 1 and draft.chance(0.25):
        return grow(draft, "permute_dims", x)
    if shape and shape[0] and draft.chance(0.3):
        return draft.op("getitem", x, index=(draft.rng.choice((draft.rng.randrange(shape[0]), slice(None, None, 2))),))
    return draft.op("getitem", x, index=picks.run(draft.rng, shape))


def _overlapping_arguments(draft: Draft, x: str) -> None:
    """One is written, and the other is then read or returned."""
    view = draft.op("argument", _plain_view(draft, x))
    other = draft.op("argument", _plain_view(draft, x)) if draft.chance(0.5) else x
    written, read = draft.rng.sample([view, other], 2)
    _overwrite(draft, written)
    (_plain_view if draft.chance(0.5) else random_op)(draft, read)


def _write_own_values(draft: Draft, x: str) -> None:
    """A fused loop that stores to a buffer while it loads from other places in it."""
    if draft.chance(0.55):
        overlapping_write(draft)
        return
    if draft.chance(0.3):
        value = draft.op(draft.rng.choice(("max", "sum")), x, axis=picks.axis(draft.rng, draft.type(x).rank))
    else:
        value = grow(draft, draft.rng.choice((*_KEEPING_SHAPE, "permute_dims", "getitem")), x)
    if draft.chance(0.5):
        draft.builder.call("setitem", x, value, index=(...,))
    else:
        draft.builder.apply(draft.rng.choice(("add", "subtract", "multiply")), (x, value), {}, Style.IN_PLACE)


def _exchange(draft: Draft, x: str) -> None:
    """Each input gets values that the other had before."""
    y = draft.leaf(values.ordinary(draft.rng, draft.type(x)), constant=False)
    saved = draft.rng.choice(_IDLE)(draft, x) if draft.chance(0.6) else grow(draft, draft.rng.choice(_UPDATES), x)
    draft.builder.call("setitem", x, y, index=(...,))
    if draft.chance(0.7):
        draft.builder.call("setitem", y, saved, index=(...,))
    if draft.chance(0.5):
        _overwrite(draft, draft.rng.choice((x, y)))
