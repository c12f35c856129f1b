"""ONNX's own ops. Positional arguments are a node's inputs, and keywords its attributes."""

from fuzzer.graph.text.native_calls import argument_text
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport

_CONTROL = """
x = input((2, 3), "float32", values=[0.3, -1.2, 2.1, 0.7, 1.6, -0.4])
output(onnx.Exp(onnx.Tanh(x)))
"""


def _text(call: Call) -> str:
    native, reads = call.node.native, call.node.reads
    assert native is not None
    inputs = ['""' if arg is None else argument_text(arg, reads, number_text) for arg in native.args]
    attributes = [f"{key}={argument_text(value, reads, number_text)}" for key, value in native.keywords]
    count = len(native.returns or [True])
    parts = [f'"{native.function}"', *inputs, *([f"results={count}"] if count > 1 else []), *attributes]
    return f"[g({', '.join(parts)})]" if native.returns == (True,) else f"g({', '.join(parts)})"


NATIVE = NativeSupport("onnx", __package__, _text, _CONTROL)
