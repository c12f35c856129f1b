"""What JAX's programs call."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def to_tensor(dtype: str, array: np.ndarray) -> jax.Array:
    return jnp.asarray(np.array(array, dtype))


def to_numpy(tensor: jax.Array) -> tuple[str, np.ndarray]:
    array = np.asarray(tensor)
    return array.dtype.name, array.astype(np.float32) if array.dtype == jnp.bfloat16 else array


def checkpoint(body: Callable[..., Any], *xs: Any) -> Any:
    return jax.checkpoint(body)(*xs)


def body_gradients(body: Callable[..., Any], *xs: Any, dy: Any) -> Any:
    [y], backward = jax.vjp(body, *xs)
    return backward([jnp.ones_like(y) if dy is None else dy])


def gradients(
    forward: Callable[..., Any], arguments: list[Any], ys: list[int], xs: list[int], dys: list[Any]
) -> list[Any]:
    def chosen(sources: dict[int, Any]) -> list[Any]:
        results = forward(*[sources.get(at, argument) for at, argument in enumerate(arguments)])
        return [results[at] for at in ys]

    results, backward = jax.vjp(chosen, {at: arguments[at] for at in xs})
    [found] = backward([jnp.ones_like(y) if dy is None else dy for y, dy in zip(results, dys)])
    return [found[at] for at in xs]
