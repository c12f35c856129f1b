"""Short tests as TensorFlow's users write them."""

import re

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.script import listed
from fuzzer.targets.idiom import Idiom, Texts, Tolerance, numpy_assertion

_TOLERANCES = {
    dtype: Tolerance(size, size)
    for dtype, size in {"float16": 1e-3, "bfloat16": 1e-2, "float32": 1e-6, "float64": 1e-6}.items()
}
_LITERT = """def converted(*xs):
    function = tf.function(model).get_concrete_function(*xs)
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    lite.allocate_tensors()
    for detail, x in zip(lite.get_input_details(), xs):
        lite.set_tensor(detail["index"], x)
    lite.invoke()
    return tf.constant(lite.get_tensor(lite.get_output_details()[0]["index"]))
return converted"""


def _plain_build(mode: str, build: str, _graph: Graph) -> str:
    needless = r".*'disable_meta_optimizer': False.*\n|, autograph=False|, jit_compile=False"
    return _LITERT if mode == "litert" else re.sub(needless, "", build)


def _gradients(ys: Texts, xs: Texts, dys: Texts, _arguments: Texts) -> str:
    weights = "" if set(dys) == {"None"} else f", {listed(dys)}"
    return f"tape.gradient({listed(ys)}, {listed(xs)}{weights})"


IDIOM = Idiom(
    tensor="tf.constant({values}, tf.{dtype})",
    filled="tf.constant({value}, tf.{dtype}, shape={shape})",
    environment={"TF_ENABLE_ONEDNN_OPTS": "0"},
    tolerances=_TOLERANCES,
    assertion=numpy_assertion(_TOLERANCES),
    plain_build=_plain_build,
    gradients=_gradients,
    algebraic_switches=(
        "xla.algsimp",
        "xla.fast_min_max",
        "grappler.constant_folding",
        "grappler.arithmetic_optimization",
    ),
)
