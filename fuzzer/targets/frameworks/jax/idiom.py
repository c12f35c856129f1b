"""Short tests as JAX's users write them."""

from fuzzer.targets.idiom import Idiom, Texts, Tolerance, numpy_assertion

_TOLERANCES = {
    dtype: Tolerance(size, size)
    for dtype, size in {"float16": 1e-3, "bfloat16": 1e-2, "float32": 1e-6, "float64": 1e-15}.items()
}


def _gradients(ys: Texts, xs: Texts, dys: Texts, arguments: Texts) -> str | None:
    if len(ys) > 1:
        return None
    sources, y = ", ".join(arguments[int(at)] for at in xs), f"forward({', '.join(arguments)})[{ys[0]}]"
    dy = f"jnp.ones_like(outputs[{ys[0]}])" if dys[0] == "None" else dys[0]
    return f"jax.vjp(lambda {sources}: {y}, {sources})[1]({dy})"


IDIOM = Idiom(
    tensor="jnp.array({values}, jnp.{dtype})",
    filled="jnp.full({shape}, {value}, jnp.{dtype})",
    tolerances=_TOLERANCES,
    assertion=numpy_assertion(_TOLERANCES),
    gradients=_gradients,
    wide_types='jax.config.update("jax_enable_x64", True)',
    algebraic_switches=("xla.algsimp", "xla.fast_min_max"),
)
