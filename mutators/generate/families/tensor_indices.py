"""Reads and writes through integer and boolean tensors, written as Python's own indexing."""

import math
from random import Random
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import GETITEM, SETITEM
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.types import TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options


def indexing_graph(rng: Random, options: Options) -> Graph:
    assert options.samples is not None
    builder, dialect, eager = Builder(), options.samples.eager.dialect, options.samples.eager
    shape = tuple(size or 2 for size in picks.shape(rng, rng.randint(1, 4)))
    dtype = Draft(rng, options).dtype()
    operands = [builder.input(values.ordinary(rng, TensorType(shape, dtype)))]
    index = _index(rng, builder, shape, operands)
    read = builder.add(Operation(dialect, dialect.operators[GETITEM], (Slot(0), index), eager=eager), operands)
    if picks.chance(rng, 0.45):
        return builder.finish([read.name])
    value: Any = Slot(len(operands))
    if picks.chance(rng, 0.4):
        value = picks.scalar(rng, dtype)
    elif picks.chance(rng, 0.4) and dtype != "bool":
        operands.append(builder.call("add", read.name, 1))
    else:
        operands.append(builder.input(values.ordinary(rng, TensorType(picks.narrower(rng, read.type.shape), dtype))))
    builder.add(Operation(dialect, dialect.operators[SETITEM], (Slot(0), index, value), eager=eager), operands)
    return builder.finish([operands[0], read.name][: rng.randint(1, 2)])


def _index(rng: Random, builder: Builder, shape: tuple[int, ...], operands: list[str]) -> tuple[Any, ...]:
    """Adds the tensors that it has to `operands`."""

    def slot(data: Data) -> Slot:
        operands.append(builder.constant(data) if picks.chance(rng, 0.2) else builder.input(data))
        return Slot(len(operands) - 1)

    first = rng.randrange(len(shape))
    if picks.chance(rng, 0.35):
        mask = TensorType(shape[first : rng.randint(first + 1, len(shape))], "bool")
        return (*[slice(None)] * first, slot(values.ordinary(rng, mask)))
    wide = rng.choice(((2,), (3,), (1,), (2, 2), (9,), (17,)))
    entries: list[Any] = []
    for axis, size in enumerate(shape):
        if axis == first or picks.chance(rng, 0.3):
            entries.append(slot(_positions(rng, size, wide if axis == first else picks.narrower(rng, wide))))
        else:
            entries.append(rng.choice((slice(None), slice(None), slice(1, None), slice(None, None, 2), -1)))
    return picks.abbreviated(rng, entries)


def _positions(rng: Random, size: int, shape: tuple[int, ...]) -> Data:
    """Distinct where the axis is long enough, since two writes to one element have no defined result."""
    count = math.prod(shape)
    chosen = rng.sample(range(size), count) if count <= size else rng.choices(range(size), k=count)
    spelled = [picks.respelled(rng, position, size) for position in chosen]
    return Data.of(np.reshape(spelled, shape), rng.choice(("int64", "int64", "int32")))
