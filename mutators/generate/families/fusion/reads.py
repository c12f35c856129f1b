"""Ways to read a value at other indices than it was written at. Each gives a value of the program's shape."""

import math

from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.generate.families.fusion.program import Program, Read


def transposed(program: Program, x: str) -> str:
    """Swaps two axes of equal length. If there are none, it gives a new input that is stored transposed."""
    shape, order = program.shape, list(range(len(program.shape)))
    pairs = [(a, b) for b in order for a in range(b)]
    if not pairs:
        raise GraphError("a vector cannot be transposed")
    a, b = program.rng.choice([(a, b) for a, b in pairs if shape[a] == shape[b]] or pairs)
    order[a], order[b] = b, a
    if shape[a] != shape[b]:
        x = program.leaf(tuple(shape[axis] for axis in order))
    return program.draft.op("permute_dims", x, axes=tuple(order))


def flipped(program: Program, x: str) -> str:
    return program.draft.op("flip", x, axis=picks.respelled(program.rng, program.axis(), len(program.shape)))


def rolled(program: Program, x: str) -> str:
    return program.draft.op("roll", x, shift=program.rng.choice((1, -1, 2, -3, 8)), axis=program.axis())


def shifted(program: Program, x: str) -> str:
    """Drops elements at one end and pads the other, which a fused loop does with masked loads."""
    axis = program.axis()
    count = min(program.rng.choice((1, 1, 2, 3)), program.shape[axis] - 1)
    kept, widths = program.rng.choice(((slice(count, None), (0, count)), (slice(None, -count), (count, 0))))
    part = program.draft.op("getitem", x, index=program.along(axis, kept))
    pad_width = tuple(widths if at == axis else (0, 0) for at in range(len(program.shape)))
    return program.draft.op("pad", part, program.rng.choice((None, 1, 3)), pad_width=pad_width)


def one_row(program: Program, x: str) -> str:
    """Broadcasts one row or column, which every round of the outer loop then needs."""
    row = program.rng.choice((slice(None, 1), slice(-1, None), slice(1, 2), 0, -1))
    part = program.draft.op("getitem", x, index=program.along(program.axis(), row))
    return program.draft.op("broadcast_to", part, shape=program.shape)


def rejoined(program: Program, x: str) -> str:
    """Joins two parts in the other order, as a rotary embedding does."""
    axis = program.axis()
    cut = program.rng.choice((1, -1, program.shape[axis] // 2, -(program.shape[axis] // 2)))
    last = program.draft.op("getitem", x, index=program.along(axis, slice(cut, None)))
    first = program.draft.op("getitem", x, index=program.along(axis, slice(None, cut)))
    if program.chance(0.5):
        last = program.draft.op("negative", last)
    return program.draft.op("concat", last, first, axis=axis)


def stretched(program: Program, x: str) -> str:
    """Repeats each element or the whole of a part, and cuts the result to size. Its index needs a division."""
    axis = program.axis()
    length = program.shape[axis]
    times = program.rng.randint(2, max(length - 1, 2))
    count = math.ceil(length / times)
    if program.chance(0.5):
        part = program.leaf(with_size(program.shape, axis, count))
    else:
        part = program.draft.op("getitem", x, index=program.along(axis, slice(None, count)))
    if program.chance(0.8):
        long = program.draft.op("repeat", part, repeats=times, axis=axis)
    else:
        long = program.draft.op("tile", part, repetitions=with_size((1,) * len(program.shape), axis, times))
    if count * times == length:
        return long
    kept = slice(None, length) if program.chance(0.75) else slice(-length, None)
    return program.draft.op("getitem", long, index=program.along(axis, kept))


def shuffled(program: Program, x: str) -> str:
    """Reshapes a transposed value, as a channel shuffle does. Its index needs a division and a remainder."""
    if program.chance(0.5):
        x = program.draft.op("reshape", x, shape=picks.factored(program.rng, program.shape))
    rank = program.draft.type(x).rank
    x = program.draft.op("permute_dims", x, axes=tuple(program.rng.sample(range(rank), rank)))
    return program.draft.op("reshape", x, shape=program.shape)


def positions(program: Program, shape: tuple[int, ...], length: int) -> str:
    """Gives an input of indices into an axis of this length."""
    data = values.between(program.rng, TensorType(shape, "int64"), 0, length - 1)
    return program.draft.leaf(data, constant=False)


def gathered(program: Program, x: str) -> str:
    """Reads at indices that are an input, or that the program computes."""
    draft, axis = program.draft, program.axis()
    length = program.shape[axis]
    if program.chance(0.3):
        return draft.op("take", x, positions(program, (length,), length), axis=axis)
    if program.chance(0.3):
        return draft.op("take_along_axis", x, positions(program, program.shape, length), axis=axis)
    whole = draft.as_dtype(x if program.chance(0.5) else program.value(), "int64")
    return draft.op("take_along_axis", x, draft.op("remainder", whole, length), axis=axis)


READS: dict[Read, float] = {
    transposed: 9,
    flipped: 2,
    rolled: 1,
    shifted: 2,
    one_row: 2,
    rejoined: 1.5,
    stretched: 2.5,
    shuffled: 1.5,
    gathered: 2,
}
