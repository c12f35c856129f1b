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


def body_gradients(body: Any, *xs: Any, dy: Any) -> list[Any]:
    sources = [tf.identity(x) for x in xs]  # so that they differ from values that the body reads from outside
    with tf.GradientTape() as tape:
        tape.watch(sources)
        ys = body(*sources)
    return gradients(tape, ys, sources, [dy])


def jvp(body: Any, xs: list[Any], tangents: list[Any]) -> Any:
    sources = [tf.identity(x) for x in xs]
    with tf.autodiff.ForwardAccumulator(sources, tangents) as accumulator:
        [y] = body(*sources)
    return y, tf.convert_to_tensor(accumulator.jvp(y, unconnected_gradients=tf.UnconnectedGradients.ZERO))


def cond(pred: Any, if_true: Any, if_false: Any, *xs: Any) -> Any:
    return tf.cond(pred, lambda: if_true(*xs), lambda: if_false(*xs))


def while_loop(test: Any, body: Any, *xs: Any, steps: Any) -> Any:
    def going(xs: list[Any]) -> Any:
        return test(*xs)[0] if test else True

    return tf.while_loop(going, lambda xs: [body(*xs)], [list(xs)], maximum_iterations=steps)[0]


def scan(body: Any, carries: list[Any], xs: list[Any], ys: list[Any], reverse: bool = False) -> Any:
    count = len(carries)
    stacked = tf.scan(lambda last, slices: body(*last[:count], *slices), xs, [*carries, *ys], reverse=reverse)
    return [*[y[0 if reverse else -1] for y in stacked[:count]], *stacked[count:]]


def vmap(body: Any, *xs: Any, in_axes: Any, out_axis: int) -> Any:
    def moved(x: Any, source: int, destination: int) -> Any:
        order = list(range(len(x.shape)))
        order.insert(destination % len(x.shape), order.pop(source))
        return x if order == sorted(order) else tf.transpose(x, order)

    batches = [moved(x, axis, 0) for x, axis in zip(xs, np.broadcast_to(in_axes, len(xs)))]
    return [moved(y, 0, out_axis) for y in tf.vectorized_map(lambda slices: body(*slices), batches)]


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
