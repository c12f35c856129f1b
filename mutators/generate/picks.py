"""Random shapes, axes, indices and scalars, leaning toward where compilers go wrong."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, TypeVar

from fuzzer.graph.types import Scalar, Shape, dtype_of, int_range

T = TypeVar("T")

VECTOR_SIZES = (7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65)
HUGE_SIZES = (257, 1025, 4099, 8200)
LONG_SIZES = (130, *HUGE_SIZES, 17_000, 34_000, 66_000)
USUAL_ELEMENTS = 1200
# Rewrite rules match on these.
SPECIAL_NUMBERS = (0, 1, 2, -1, 0.5)


def weighted(rng: Random, weights: Mapping[T, float]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def chance(rng: Random, probability: float) -> bool:
    """False for the smallest draw, which is what Hypothesis shrinks toward."""
    return rng.random() > 1 - probability


def size(rng: Random) -> int:
    if chance(rng, 0.015):
        return 0
    return rng.choice(VECTOR_SIZES) if chance(rng, 0.3) else rng.choice((2, 1, 2, 3, 3, 4, 4, 5, 6))


def shape(rng: Random, rank: int | None = None) -> Shape:
    rank = weighted(rng, {1: 22, 0: 4, 2: 34, 3: 24, 4: 12, 5: 4}) if rank is None else rank
    sizes = [size(rng)] * rank if chance(rng, 0.12) else [size(rng) for _ in range(rank)]
    while math.prod(max(one, 1) for one in sizes) > USUAL_ELEMENTS:
        sizes[sizes.index(max(sizes))] = rng.randint(1, 3)
    if rank in (1, 2) and chance(rng, 0.02):
        sizes = [min(one, 2) for one in sizes]
        sizes[rng.randrange(rank)] = rng.choice(HUGE_SIZES)
    return tuple(sizes)


def narrower(rng: Random, wide: Shape) -> Shape:
    """A shape that broadcasts to `wide`."""
    return tuple(1 if chance(rng, 0.35) else one for one in wide[rng.randint(0, len(wide)) * chance(rng, 0.5) :])


def broadcastable(rng: Random, other: Shape) -> Shape:
    """A shape that broadcasts with `other`: narrower, wider where that is 1, or of a higher rank."""
    if not chance(rng, 0.35):
        return narrower(rng, other)
    sizes = tuple(rng.randint(2, 4) if one == 1 else 1 if chance(rng, 0.4) else one for one in other)
    return (rng.randint(1, 3), *sizes) if len(sizes) < 5 and chance(rng, 0.6) else sizes


def respelled(rng: Random, position: int, count: int) -> int:
    """The same axis or index, counted from the end half of the time."""
    return position - count if chance(rng, 0.5) else position


def axis(rng: Random, rank: int) -> int:
    return respelled(rng, rng.randrange(max(rank, 1)), rank)


def axes(rng: Random, rank: int) -> int | tuple[int, ...] | None:
    if rank == 0 or chance(rng, 0.2):
        return () if chance(rng, 0.1) else None
    if chance(rng, 0.3):
        return tuple(respelled(rng, one, rank) for one in rng.sample(range(rank), rng.randint(1, rank)))
    return axis(rng, rank)


def any_slice(rng: Random, length: int) -> slice:
    """Negative, reversed, stepped, and now and then empty or out of range."""
    step = weighted(rng, {None: 10, 1: 1, 2: 3, 3: 1, -1: 3, -2: 1})
    if chance(rng, 0.12):
        return slice(rng.randint(-length - 3, length + 3), rng.randint(-length - 3, length + 3), step)
    count = rng.randint(min(1, length), max(1, (length - 1) // abs(step or 1) + 1)) if length else 0
    return slice_of(rng, length, count, step)


def slice_of(rng: Random, length: int, count: int, step: int | None = None) -> slice:
    """A slice that selects `count` elements, with each bound spelled at random."""
    if count == 0:
        return slice(0, 0)
    reach = (count - 1) * abs(step or 1) + 1
    first = rng.randint(0, max(length - reach, 0))
    start, stop = (first, first + reach) if (step or 1) > 0 else (first + reach - 1, first - 1)
    at_start = start == (0 if (step or 1) > 0 else length - 1)
    beyond = (length + 2, -length - 3) if (step or 1) > 0 else (-length - 3, length + 2)
    return slice(
        rng.choice((None, None, start, start - length, beyond[1])) if at_start else respelled(rng, start, length),
        respelled(rng, stop, length) if 0 <= stop < length else rng.choice((None, None, beyond[0])),
        step,
    )


def index(rng: Random, of: Shape) -> tuple[Any, ...]:
    entries: list[Any] = []
    touched = rng.randrange(len(of)) if of else None
    for at, length in enumerate(of):
        if at != touched and not chance(rng, 0.3):
            entries.append(slice(None))
        elif length and chance(rng, 0.2):
            entries.append(respelled(rng, rng.randrange(length), length))
        else:
            entries.append(any_slice(rng, length))
    return abbreviated(rng, entries)


def run(rng: Random, of: Shape) -> tuple[Any, ...]:
    """An index that takes neighbouring elements along one axis, in order."""
    if not of:
        return (...,)
    along = rng.randrange(len(of))
    return (*[slice(None)] * along, slice_of(rng, of[along], rng.randint(min(of[along], 1), of[along])))


def abbreviated(rng: Random, entries: Sequence[Any]) -> tuple[Any, ...]:
    """Leaves out whole axes at one end, as people do, and may add a new axis."""
    entries = list(entries)
    from_end = chance(rng, 0.5)
    while entries and entries[0 if from_end else -1] == slice(None):
        entries.pop(0 if from_end else -1)
    entries = [..., *entries] if from_end or not entries else entries
    if chance(rng, 0.1):
        entries.insert(rng.randint(0, len(entries)), None)
    return tuple(entries)


def scalar(rng: Random, dtype: str) -> Scalar:
    if dtype == "bool":
        return chance(rng, 0.5)
    if dtype_of(dtype).is_float:
        if chance(rng, 0.6):
            special = rng.choice(SPECIAL_NUMBERS)
            return float(special) if chance(rng, 0.5) else special
        if chance(rng, 0.04):
            return rng.choice((math.inf, -math.inf, math.nan))
        return rng.choice((3, -2, 4.0, -0.5, 0.25, 1.5, 0.1, 1e-3, 10.0, round(rng.uniform(-4, 4), 2)))
    least, most = int_range(dtype)
    if chance(rng, 0.06):
        return rng.choice((least, most, most - 1, min(2**24 + 1, most), min(2**53 + 1, most)))
    value = rng.choice((0, 1, 2, -1, 1, 2, 3, 4, -2, -3, 5, 7, 8, 16))
    return abs(value) if least == 0 else value


def factored(rng: Random, of: Shape) -> Shape:
    """Another shape with as many elements."""
    sizes = list(of)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(sizes)) if sizes else 0
        divisors = [one for one in range(2, 9) if sizes and sizes[at] > one and sizes[at] % one == 0]
        if at + 1 < len(sizes) and chance(rng, 0.5):
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        elif divisors and len(sizes) < 5:
            divisor = rng.choice(divisors)
            sizes[at : at + 1] = rng.sample([divisor, sizes[at] // divisor], 2)
        elif len(sizes) < 5 and chance(rng, 0.5):
            sizes.insert(at, 1)
        else:
            rng.shuffle(sizes)
    if sizes and 0 not in sizes and chance(rng, 0.3):
        sizes[rng.randrange(len(sizes))] = -1
    return tuple(sizes)
