"""Stand-ins for NumPy functions whose checks in Python cost more than their work on a small tensor."""

from typing import Any

import numpy as np

from fuzzer.graph.types import Array, Shape


def some(mask: Any) -> bool:
    """As `mask.any()`."""
    return bool(np.count_nonzero(mask))


def every(mask: Any) -> bool:
    """As `mask.all()`."""
    return bool(np.count_nonzero(mask) == mask.size)


def clipped(values: Any, least: Any, most: Any) -> Array:
    """As `np.clip`."""
    return np.asarray(np.minimum(np.maximum(values, least), most))


def finite_or_zero(values: Any) -> Array:
    return np.where(np.isfinite(values), values, 0)


def broadcast(values: Array, shape: Shape) -> Array:
    """As `np.broadcast_to`, but that a value which has the shape already is given as it is."""
    return np.asarray(values) if values.shape == shape else np.broadcast_to(values, shape)
