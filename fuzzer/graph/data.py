"""The values of an input or a constant."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fuzzer.graph.distributions import NORMAL, Distribution
from fuzzer.graph.types import DTYPE_OF_PYTHON_TYPE, Array, Scalar, TensorType, cast, check_scalar


@dataclass(frozen=True, eq=False)
class Data:
    """A read-only array, and the seed that gives it if there is one."""

    array: Array
    seed: int | None = None
    distribution: Distribution = NORMAL  # what the seed was drawn from
    is_python: bool = False  # it is passed as a Python number
    is_stored: bool = False  # graph text gives only its key, and the values are kept beside the text

    def __post_init__(self) -> None:
        self.array.flags.writeable = False

    @cached_property
    def type(self) -> TensorType:
        return TensorType(self.array.shape, self.array.dtype.name, self.is_python)

    @cached_property
    def key(self) -> str:
        """A digest of its type and values."""
        state = hashlib.sha256(str(self.type).encode())
        state.update(self.array.ravel().view("uint8").data)
        return state.hexdigest()[:16]

    @property
    def is_large(self) -> bool:
        """Too many values for a person to read, so that a seed says more than a list of them."""
        return self.array.size > 512

    @staticmethod
    def of(values: Any, dtype: str) -> "Data":
        return Data(cast(values, dtype))

    @staticmethod
    def number(value: Scalar) -> "Data":
        dtype = DTYPE_OF_PYTHON_TYPE[type(value).__name__]
        check_scalar(value, dtype)
        return Data(cast(value, dtype), is_python=True)

    @staticmethod
    def seeded(type_: TensorType, seed: int, distribution: Distribution = NORMAL) -> "Data":
        return Data(distribution.sample(type_, seed), seed, distribution, type_.is_python)
