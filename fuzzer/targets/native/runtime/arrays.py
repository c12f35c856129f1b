"""What the shadows share that hold their values as NumPy arrays between ops."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.native.runtime.noise import Refused


class Arrays:
    """What the noise needs of NumPy."""

    where = staticmethod(np.where)

    def eps(self, x: Any) -> float:
        if not isinstance(x, np.ndarray):
            return 0
        if x.dtype.kind == "f":
            return float(np.finfo(x.dtype).eps)
        return 2**-7 if x.dtype.name == "bfloat16" else 0

    def like(self, array: np.ndarray, x: np.ndarray) -> np.ndarray:
        return array

    def cast(self, y: Any, x: np.ndarray) -> np.ndarray:
        return np.asarray(y).astype(x.dtype, copy=False)


def note_nonfinite(arrays: Iterable[Any], remarks: dict[str, Any]) -> None:
    for array in filter(Arrays().eps, arrays):
        if not np.isfinite(array).all():
            remarks["meets_nonfinite"] = True
            remarks["meets_nan"] = remarks.get("meets_nan") or bool(np.isnan(array).any())


def is_out_of_range(source: np.ndarray, dtype: np.dtype) -> bool:
    """Whether a cast of these floats to an integer dtype has an element that does not fit."""
    if not Arrays().eps(source) or dtype.kind not in "iu":
        return False
    values, limits = np.trunc(source.astype(np.float64)), np.iinfo(dtype)
    return not ((values >= limits.min) & (values < limits.max + 1.0)).all()


def needs_exact_exponent(base: np.ndarray, exponent: np.ndarray) -> bool:
    """A negative number has only whole powers. Noise on the 2 of a square would turn every shadow into a NaN."""
    return bool((base < 0).any() and np.isfinite(exponent).all() and (exponent == np.rint(exponent)).all())


def raise_if_refused(arguments: list[Any]) -> None:
    """Tells a refusal by the framework from a fault of the shadows' code, by running the program as it is."""
    try:
        PROGRAM.call(PROGRAM.build(), *[PROGRAM.to_tensor(*argument) for argument in arguments])
    except MemoryError:
        raise
    except Exception as error:
        raise Refused(f"{type(error).__name__}: {error}") from None
