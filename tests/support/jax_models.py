"""JAX functions and scenarios for the tests. A fault is planted where `is_traced` is true, which is under jax.jit."""

import jax
import jax.numpy as jnp
import numpy as np


def is_traced():
    return not jax.config.jax_disable_jit


def drawn(*shape):
    return jnp.asarray(np.random.standard_normal(shape) / 2, "float32")


def network(params, x, steps=2):
    def step(h, _):
        return jnp.tanh(h @ params["w"] + params["b"]), None

    h, _ = jax.lax.scan(step, x, length=steps)
    return {"hidden": h, "scores": h * 3}


def examples():
    return {"w": drawn(8, 8), "b": drawn(8)}, drawn(4, 8)


def sound():
    return jax.jit(network), examples()


def wrong_gradient():
    @jax.custom_vjp
    def same(x):
        return x

    same.defvjp(lambda x: (x, None), lambda _, dy: (dy * (1.01 if is_traced() else 1),))
    return lambda params: same(params["b"]), ({"b": drawn(8)},)


def stale_counter():
    calls = []

    def counting(x):
        calls.append(1)
        return x * len(calls)

    return counting, drawn(4, 8)


def untraceable():
    return lambda x: x if x.sum() > 0 else -x, drawn(4, 8)


def training(compile, is_wrong=False):
    @compile
    def step(w):
        return w - 0.25 * jax.grad(lambda w: (w * w).sum())(w)

    def scaled(w, count):
        return w * (1.01 if is_wrong and is_traced() and count == 2 else 1.0)

    w, prepare = drawn(8), compile(scaled, static_argnums=1)
    for count in range(3):
        w = step(prepare(w, count))
    return {"w": w}


def wrong_training(compile):
    return training(compile, is_wrong=True)


def transformed(compile, transform, is_wrong):
    """The first compiled call is under a transform, and its result is the argument of the second."""
    energy = compile(lambda w: jnp.tanh(w * 3).sum() * (1.01 if is_wrong and is_traced() else 1.0))
    return compile(jnp.negative)(transform(energy)(drawn(4, 8)))


def sound_under_grad(compile):
    return transformed(compile, jax.grad, is_wrong=False)


def wrong_under_grad(compile):
    return transformed(compile, jax.grad, is_wrong=True)


def wrong_under_vmap(compile):
    return transformed(compile, jax.vmap, is_wrong=True)


def spelled_out():
    return lambda x: 1 / (1 + jnp.exp(-x)), drawn(4) * 100


def sigmoid():
    return jax.nn.sigmoid, drawn(8)


def pooling():
    def pooled(table, ids, mask):
        return (table[ids] * mask).mean(1)

    return pooled, (jnp.array([0.5, 1, 2, 4, 8]), jnp.array([[0, 1, 2, 3], [4, 4, 2, 1]]), jnp.ones((2, 4), "int32"))
