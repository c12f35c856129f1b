"""What the programs of both PyTensor and Theano call."""

from collections.abc import Callable
from typing import Any

from fuzzer.targets.child.provided import model
from fuzzer.targets.frameworks.pytensor.runtime.api import compile_function, np, pt, variable


def to_tensor(dtype: str, array: np.ndarray) -> Any:
    return np.array(array, dtype)


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    return tensor.dtype.name, np.asarray(tensor)


def function(mode: Any) -> Callable[..., Any]:
    functions = {}

    def compiled(*arguments: np.ndarray) -> Any:
        shapes = tuple(x.shape for x in arguments)
        if shapes not in functions:
            inputs = [variable(x) for x in arguments]
            functions[shapes] = compile_function(inputs, model(*inputs), mode=mode, on_unused_input="ignore")
        return functions[shapes](*arguments)

    return compiled


def gradients(ys: list[Any], xs: list[Any], dys: list[Any]) -> list[Any]:
    known = {y.copy(): pt.ones_like(y) if dy is None else dy for y, dy in zip(ys, dys)}
    found = pt.grad(None, xs, known_grads=known, disconnected_inputs="ignore")
    return [pt.cast(gradient, x.dtype) for gradient, x in zip(found, xs)]
