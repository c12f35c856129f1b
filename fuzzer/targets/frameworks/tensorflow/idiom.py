"""Short tests as TensorFlow's users write them."""

from fuzzer.targets.emit.script import listed
from fuzzer.targets.idiom import Idiom, Texts, Tolerance, numpy_assertion

_TOLERANCES = {
    dtype: Tolerance(size, size)
    for dtype, size in {"float16": 1e-3, "bfloat16": 1e-2, "float32": 1e-6, "float64": 1e-6}.items()
}


def _gradients(ys: Texts, xs: Texts, dys: Texts, _arguments: Texts) -> str:
    weights = "" if set(dys) == {"None"} else f", {listed(dys)}"
    return f"tape.gradient({listed(ys)}, {listed(xs)}{weights})"


IDIOM = Idiom(
    tensor="tf.constant({values}, tf.{dtype})",
    filled="tf.constant({value}, tf.{dtype}, shape={shape})",
    environment={"TF_ENABLE_ONEDNN_OPTS": "0"},
    tolerances=_TOLERANCES,
    assertion=numpy_assertion(_TOLERANCES),
    gradients=_gradients,
    algebraic_switches=(
        "xla.algsimp",
        "xla.fast_min_max",
        "grappler.constant_folding",
        "grappler.arithmetic_optimization",
    ),
)
