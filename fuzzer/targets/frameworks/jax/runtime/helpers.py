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


def checkpoint(body: Callable[..., Any], *xs: Any, policy: Any = None) -> Any:
    return jax.checkpoint(body, policy=policy)(*xs)


def cond(pred: Any, if_true: Any, if_false: Any, *xs: Any) -> Any:
    return lax.cond(pred, if_true, if_false, *xs)


def while_loop(test: Any, body: Any, *xs: Any, steps: Any) -> Any:
    if steps is None:
        return lax.while_loop(lambda xs: test(*xs)[0], lambda xs: body(*xs), list(xs))
    if test is None:  # with a known number of steps, it has a gradient
        return lax.fori_loop(0, steps, lambda _, xs: body(*xs), list(xs))
    return lax.while_loop(lambda c: (c[0] < steps) & test(*c[1:])[0], lambda c: [c[0] + 1, *body(*c[1:])], [0, *xs])[1:]


def scan(body: Any, carries: list[Any], xs: list[Any], reverse: bool = False) -> Any:
    def step(carries: list[Any], slices: list[Any]) -> Any:
        returned = body(*carries, *slices)
        return returned[: len(carries)], returned[len(carries) :]

    carries, ys = lax.scan(step, carries, xs, reverse=reverse)
    return [*carries, *ys]


def vmap(body: Any, *xs: Any, in_axes: Any, out_axis: int) -> Any:
    return jax.vmap(body, in_axes, out_axis)(*xs)


def jvp(body: Any, xs: list[Any], tangents: list[Any]) -> Any:
    [y], [tangent] = jax.jvp(body, xs, tangents)
    return y, tangent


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
