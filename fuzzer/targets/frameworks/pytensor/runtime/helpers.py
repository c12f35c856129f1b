"""What the programs of both PyTensor and Theano call."""

from collections.abc import Callable
from typing import Any

from fuzzer.targets.child.provided import model
from fuzzer.targets.frameworks.pytensor.runtime.api import change_flags, compile_function, np, pt, variable

LOGGED_FAILURES = list[Exception]()


def to_tensor(dtype: str, array: np.ndarray) -> Any:
    return np.array(array, dtype)


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    return tensor.dtype.name, np.asarray(tensor)


def rewritten(inputs: list[Any], outputs: list[Any], mode: Any) -> Callable[..., Any]:
    # By default a rewrite that fails is logged and skipped. It is made to raise so that it is seen, and then skipped.
    try:
        return compile_function(inputs, outputs, mode=mode, on_unused_input="ignore")
    except Exception as error:
        failure = error
    with change_flags(on_opt_error="ignore", on_shape_error="warn"):
        skipping = compile_function(inputs, outputs, mode=mode, on_unused_input="ignore")
    LOGGED_FAILURES.append(failure)
    return skipping


def function(mode: Any) -> Callable[..., Any]:
    functions = {}

    def compiled(*arguments: np.ndarray) -> Any:
        shapes = tuple(x.shape for x in arguments)
        if shapes not in functions:
            inputs = [variable(x) for x in arguments]
            functions[shapes] = rewritten(inputs, model(*inputs), mode)
        return functions[shapes](*arguments)

    return compiled


def gradients(ys: list[Any], xs: list[Any], dys: list[Any]) -> list[Any]:
    known = {y.copy(): pt.ones_like(y) if dy is None else dy for y, dy in zip(ys, dys)}
    found = pt.grad(None, xs, known_grads=known, disconnected_inputs="ignore")
    return [pt.cast(gradient, x.dtype) for gradient, x in zip(found, xs)]
