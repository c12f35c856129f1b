"""The values of an input or a constant."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fuzzer.graph.types import FLOATS, Array, TensorType, cast, int_range


@dataclass(frozen=True, eq=False)
class Data:
    """A read-only array, and the seed that gives it if there is one."""

    array: Array
    seed: int | None = None

    def __post_init__(self) -> None:
        self.array.flags.writeable = False

    @cached_property
    def type(self) -> TensorType:
        return TensorType(self.array.shape, self.array.dtype.name)

    @staticmethod
    def of(values: Any, dtype: str) -> "Data":
        return Data(cast(values, dtype))

    @staticmethod
    def seeded(type_: TensorType, seed: int) -> "Data":
        """Stored graphs rely on these rules, so they never change. NumPy freezes RandomState's streams."""
        state = np.random.RandomState(seed)
        values: Any
        if type_.dtype in FLOATS:
            values = state.standard_normal(type_.shape)
        else:
            low, high = int_range(type_.dtype)
            values = state.randint(max(low, -9), min(high, 9) + 1, type_.shape, dtype=np.int64)
        return Data(cast(values, type_.dtype), seed)
