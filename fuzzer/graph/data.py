"""The values of an input or a constant."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fuzzer.graph.distributions import NORMAL, Distribution
from fuzzer.graph.types import Array, TensorType, cast


@dataclass(frozen=True, eq=False)
class Data:
    """A read-only array, and the seed that gives it if there is one."""

    array: Array
    seed: int | None = None
    distribution: Distribution = NORMAL  # what the seed was drawn from

    def __post_init__(self) -> None:
        self.array.flags.writeable = False

    @cached_property
    def type(self) -> TensorType:
        return TensorType(self.array.shape, self.array.dtype.name)

    @staticmethod
    def of(values: Any, dtype: str) -> "Data":
        return Data(cast(values, dtype))

    @staticmethod
    def seeded(type_: TensorType, seed: int, distribution: Distribution = NORMAL) -> "Data":
        return Data(distribution.sample(type_, seed), seed, distribution)
