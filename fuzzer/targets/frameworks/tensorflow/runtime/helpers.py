"""What TensorFlow's programs call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from fuzzer.targets.child.provided import model


def to_tensor(dtype: str, array: np.ndarray) -> tf.Tensor:
    return tf.constant(np.array(array, tf.as_dtype(dtype).as_numpy_dtype))


def to_numpy(tensor: tf.Tensor) -> tuple[str, np.ndarray]:
    array = np.asarray(tensor.numpy())
    return tensor.dtype.name, array.astype(np.float32) if tensor.dtype == tf.bfloat16 else array


def gradients(tape: tf.GradientTape, ys: list[Any], xs: list[Any], dys: list[Any]) -> list[Any]:
    dys = [tf.ones_like(y) if dy is None else dy for y, dy in zip(ys, dys)]
    found = tape.gradient(ys, xs, dys, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in found]


def converted_to_litert(delegates: bool = True) -> Callable[..., Any]:
    resolvers, interpreters = tf.lite.experimental.OpResolverType, {}

    def start(xs: tuple[tf.Tensor, ...]) -> Any:
        function = tf.function(model, autograph=False).get_concrete_function(*map(tf.TensorSpec.from_tensor, xs))
        interpreter = tf.lite.Interpreter(
            model_content=tf.lite.TFLiteConverter.from_concrete_functions([function]).convert(),
            experimental_op_resolver_type=resolvers.AUTO if delegates else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        return interpreter

    def compiled(*xs: tf.Tensor) -> Any:
        shapes = tuple(tuple(x.shape) for x in xs)
        if shapes not in interpreters:
            interpreters[shapes] = start(xs)
        interpreter = interpreters[shapes]
        for detail, x in zip(interpreter.get_input_details(), xs):
            interpreter.set_tensor(detail["index"], x.numpy())
        interpreter.invoke()
        return [tf.constant(interpreter.get_tensor(detail["index"])) for detail in interpreter.get_output_details()]

    return compiled
