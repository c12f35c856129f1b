"""JAX functions and scenarios for the tests. A fault is planted where `is_traced` is true, which is under jax.jit."""

import jax
import jax.numpy as jnp
import numpy as np


def is_traced():
    return not jax.config.jax_disable_jit


def drawn(*shape):
    return jnp.asarray(np.random.standard_normal(shape) / 2, "float32")


def network(params, x, steps=3):
    def step(h, _):
        return jnp.tanh(h @ params["w"] + params["b"]), None

    h, _ = jax.lax.scan(step, x, length=steps)
    return {"hidden": h, "scores": jax.nn.softmax(h * 3)}


def examples():
    return {"w": drawn(8, 8), "b": drawn(8)}, drawn(4, 8)


def sound():
    return jax.jit(network), examples()


def wrong_value():
    return lambda params, x: network(params, x * (1.001 if is_traced() else 1)), examples()


def wrong_gradient():
    @jax.custom_vjp
    def same(x):
        return x

    same.defvjp(lambda x: (x, None), lambda _, dy: (dy * (1.01 if is_traced() else 1),))
    return lambda params, x: same(params["b"]) * x, examples()


def stale_counter():
    calls = []

    def counting(x):
        calls.append(1)
        return x * len(calls)

    return counting, drawn(4, 8)


def untraceable():
    return lambda x: x if x.sum() > 0 else -x, drawn(4, 8)


def training(compile, is_wrong=False):
    params, x = examples()

    @compile
    def step(params, x):
        loss, gradients = jax.value_and_grad(lambda params: jnp.mean(jnp.tanh(x @ params["w"] + params["b"])))(params)
        return {name: params[name] - 0.5 * gradients[name] for name in params}, loss

    def scaled(x, count):
        return x * (1.01 if is_wrong and is_traced() and count == 2 else 1.0)

    losses, prepare = [], compile(scaled, static_argnums=1)
    for count in range(4):
        params, loss = step(params, prepare(x, count))
        losses.append(float(loss))
    return {"losses": losses, "params": params}


def wrong_training(compile):
    return training(compile, is_wrong=True)


def spelled_out():
    def softmax(scores):
        powers = jnp.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    return softmax, drawn(4, 8) * 100


def softmax():
    return jax.nn.softmax, drawn(4, 8)
