"""The counter of a loop. Compilers work out its range and its steps from its start, its stride and the test."""

from dataclasses import dataclass
from random import Random

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg
from fuzzer.graph.operation import Style
from mutators.generate import picks

_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "equal": "equal", "not_equal": "not_equal"}
_MIRRORED |= {mirrored: op for op, mirrored in _MIRRORED.items()}


@dataclass(frozen=True)
class Counter:
    start: int
    stride: int
    dtype: str

    @classmethod
    def drawn(cls, rng: Random) -> "Counter":
        dtype = rng.choice(("int32", "int32", "int64"))
        return cls(rng.choice((0, 0, 0, 1, 2, -1, -4, 7)), rng.choice((1, 1, 2, 2, 3, 4, -1, -2)), dtype)

    @property
    def first(self) -> Data:
        return Data.of(np.array(self.start), self.dtype)

    def following(self, rng: Random, builder: Builder, counter: str) -> str:
        if picks.chance(rng, 0.5 if self.stride < 0 else 0.1):
            return _operator(builder, "subtract", counter, -self.stride)
        return _operator(
            builder, "add", *((self.stride, counter) if picks.chance(rng, 0.15) else (counter, self.stride))
        )

    def test(self, rng: Random, builder: Builder, counter: str, steps: int) -> str:
        """A test that first fails after this many steps. Its bound need not be a value that the counter takes."""
        end, sign = self.start + steps * self.stride, 1 if self.stride > 0 else -1
        bound = end - sign * rng.randrange(abs(self.stride))
        if picks.chance(rng, 0.1):
            return _compared(rng, builder, "not_equal", counter, end)
        if picks.chance(rng, 0.45):
            return _compared(rng, builder, "less_equal" if sign > 0 else "greater_equal", counter, bound - sign)
        return _compared(rng, builder, "less" if sign > 0 else "greater", counter, bound)

    def comparison(self, rng: Random, builder: Builder, counter: str) -> str:
        """Compares it with a number near the first few values that it takes."""
        number = self.start + rng.randint(0, 3) * self.stride + rng.choice((0, 0, 1, -1))
        return _compared(rng, builder, rng.choice(("less", "greater", *_MIRRORED)), counter, number)


def _compared(rng: Random, builder: Builder, op: str, counter: str, number: int) -> str:
    if picks.chance(rng, 0.15):
        return _operator(builder, _MIRRORED[op], number, counter)
    return _operator(builder, op, counter, number)


def _operator(builder: Builder, op: str, *args: Arg) -> str:
    return builder.apply(op, args, {}, Style.OPERATOR)
