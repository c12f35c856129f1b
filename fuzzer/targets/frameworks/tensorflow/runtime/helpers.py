"""What TensorFlow's programs call."""

from typing import Any

import numpy as np
import tensorflow as tf

tf.config.experimental.enable_tensor_float_32_execution(False)


def to_tensor(dtype: str, array: np.ndarray) -> tf.Tensor:
    return tf.constant(np.array(array, tf.as_dtype(dtype).as_numpy_dtype))


def to_numpy(tensor: tf.Tensor) -> tuple[str, np.ndarray]:
    array = np.asarray(tensor.numpy())
    return tensor.dtype.name, array.astype(np.float32) if tensor.dtype == tf.bfloat16 else array


def gradients(tape: tf.GradientTape, ys: list[Any], xs: list[Any], dys: list[Any]) -> list[Any]:
    dys = [tf.ones_like(y) if dy is None else dy for y, dy in zip(ys, dys)]
    found = tape.gradient(ys, xs, dys, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in found]
