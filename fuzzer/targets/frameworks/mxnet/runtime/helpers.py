"""What MXNet's programs call in both APIs. It follows the text of numpy_api.py or of legacy_api.py."""

import contextlib
from collections.abc import Callable
from typing import Any

import mxnet as mx
import numpy as np

from fuzzer.targets.child.provided import DEVICE, model
from fuzzer.targets.frameworks.mxnet.runtime.numpy_api import new_array

mx.autograd.set_training(False)
CONTEXT = mx.gpu() if DEVICE == "cuda" else mx.cpu()


def to_tensor(dtype: str, array: Any) -> Any:
    return new_array(np.array(array, dtype), dtype=dtype, ctx=CONTEXT)


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    array = tensor.asnumpy()
    return array.dtype.name, array


def constant(self: Any, F: Any, array: np.ndarray) -> Any:
    value = to_tensor(array.dtype.name, array)
    if F is mx.nd:
        return value
    parameter = self.params.get_constant(f"constant{len(self.params.keys())}", value)
    parameter.initialize(ctx=CONTEXT)
    return parameter.var()


def in_training(y: Any) -> Any:
    mx.autograd.set_training(True)
    return y


class Net(mx.gluon.HybridBlock):
    def hybrid_forward(self, F: Any, *arguments: Any) -> Any:
        return self.pick(model(self, F, *arguments[: model.__code__.co_argcount - 2]))


def block(record: bool = False, **hybridize: Any) -> Callable[..., Any]:
    nets = {}

    def compiled(*arguments: Any, pick: Callable[..., Any] = lambda outputs: outputs) -> Any:
        if pick.__code__ not in nets:
            net = nets[pick.__code__] = Net()
            net.pick = pick
            net.hybridize(**hybridize or {"active": False})
        with mx.autograd.record() if record else contextlib.nullcontext():
            outputs = nets[pick.__code__](*arguments or [to_tensor("float32", [0])])  # a block needs an argument
        for output in outputs:
            output.wait_to_read()
        return outputs

    return compiled


def filled(like: Any, value: float) -> Any:
    with mx.autograd.pause():
        return to_tensor(np.dtype(like.dtype).name, np.full(like.shape, value))


def tracked(x: Any) -> Any:
    x.attach_grad()
    return x


def gradients(
    compiled: Callable[..., Any], arguments: list[Any], pick: Callable[..., Any], xs: list[Any], dys: list[Any]
) -> list[Any]:
    # A hybridized backward pass sends zeros through every other output, even a blocked one, and zero times NaN is NaN.
    # So this calls a block that has only the outputs which are differentiated.
    xs = [tracked(x) for x in xs]
    with mx.autograd.record():
        ys = compiled(*arguments, pick=pick)
        # Autograd refuses a result that depends on no tracked array.
        heads = [y * tracked(filled(y, 1)) for y in ys]
    dys = [filled(y, 1) if dy is None else dy.detach() for y, dy in zip(ys, dys)]
    mx.autograd.backward(heads, dys)
    return [x.grad.copy() for x in xs]
