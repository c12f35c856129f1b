"""Stands for a tensor by a few numbers, so that two frameworks can compare their inner values without sending them."""

import functools
import zlib
from typing import Any

import numpy as np

SKETCH_SIZE = 32
# A mask is at least this large. Exporters replace one such number by another, so a sketch leaves them out.
LEAST_MASK = 1e8


@functools.lru_cache(4)
def random_signs(size: int) -> np.ndarray:
    return np.random.RandomState(0).randint(2, size=size, dtype=np.int8) * 2 - 1


def sketch(array: np.ndarray) -> dict[str, Any]:
    """Sums the elements with random signs. Two sketches are about as far apart as their tensors are."""
    values = array.astype(np.float64).ravel()
    values = np.where(np.abs(values) < LEAST_MASK, values, 0) * random_signs(values.size)
    sums = np.pad(values, (0, -values.size % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE).sum(0)
    return {"size": values.size, "sketch": sums.tolist()}


def digest_of_values(array: np.ndarray) -> int:
    """Equal values have equal digests, whatever their dtypes and strides."""
    return zlib.crc32(np.ascontiguousarray(array, np.float64).tobytes(), zlib.crc32(repr(array.shape).encode()))
