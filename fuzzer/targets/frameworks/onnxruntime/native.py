"""How ONNX Runtime runs ONNX's own ops."""

from fuzzer.graph.text.native_calls import argument_text
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport
from fuzzer.targets.frameworks.onnxruntime.dialect import DIALECT

_CONTROL = """
x = input((2, 3), "float32", values=[0.3, -1.2, 2.1, 0.7, 1.6, -0.4])
output(onnx.Exp(onnx.Tanh(x)))
"""


def _text(call: Call) -> str:
    operation, reads = call.node.operation, call.node.reads
    inputs = ['""' if arg is None else argument_text(arg, reads, number_text) for arg in operation.args]
    attributes = [f"{key}={argument_text(value, reads, number_text)}" for key, value in operation.attrs.items()]
    count = len(operation.returns or [True])
    parts = [
        f'"{DIALECT.function(operation.name)}"',
        *inputs,
        *([f"results={count}"] if count > 1 else []),
        *attributes,
    ]
    return f"[g({', '.join(parts)})]" if operation.returns == (True,) else f"g({', '.join(parts)})"


NATIVE = NativeSupport(DIALECT, __package__, _text, _CONTROL)
