"""ONNX's dialect. Positional arguments are a node's inputs, and keywords are its attributes."""

import re
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.rewrite.portable_equals import COMMON, Equal, conv2d
from fuzzer.graph.text.printer import literal
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport

# ONNX takes sizes and axes as tensors, from this operand on.
_FIRST_SIZE_OPERAND = {
    **dict.fromkeys(("ConstantOfShape", "Range", "HannWindow", "HammingWindow", "BlackmanWindow"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Slice", "Squeeze", "Unsqueeze", "Split", "Pad", "TopK"), 1),
    **dict.fromkeys(("CumSum", "Resize", "OneHot", "Trilu", "Compress", "CenterCropPad", "Col2Im", "AffineGrid"), 1),
    **dict.fromkeys(("Reduce", "DFT"), 1),
    "MaxUnpool": 2,
}


def _conv(builder: Builder, node: Node, x: str, w: str, bias: Arg = None, *, pads: Any = (0,) * 4, **given: Any) -> str:
    if list(pads[:2]) != list(pads[2:]) or given.get("auto_pad", "NOTSET") != "NOTSET":
        raise GraphError("its padding is uneven")
    return conv2d(
        builder,
        node,
        x,
        w,
        bias,
        given.get("strides", 1),
        list(pads[:2]),
        given.get("dilations", 1),
        given.get("group", 1),
    )


_EQUALS: dict[str, Equal] = {
    **COMMON,
    "transpose": lambda builder, _, x, perm: builder.call("permute_dims", x, axes=tuple(perm)),
    "softmax": lambda builder, _, x, axis=-1: builder.call("softmax", x, axis=axis),
    "concat": lambda builder, _, *xs, axis: builder.call("concat", *xs, axis=axis),
    "gather": lambda builder, _, x, indices, axis=0: builder.call("take", x, indices, axis=axis),
    "conv": _conv,
}


class OnnxDialect(NativeDialect):
    name = "onnx"
    has_views = True  # as Reshape and Identity may in ONNX Runtime
    takes_numbers = False
    equals = _EQUALS

    def size_values(self, graph: Graph) -> set[str]:
        needed: set[str] = set()
        for node in reversed(graph.ops):
            op = re.sub(r"^Reduce.*", "Reduce", node.op.removeprefix("onnx."))
            if op not in ("Shape", "Size") and needed.intersection(node.names):
                needed.update(name for name in node.reads if not graph.type_of(name).dtype.is_float)
            needed.update(node.reads[_FIRST_SIZE_OPERAND.get(op, len(node.reads)) :])
        return needed


DIALECT = OnnxDialect()


def _text(call: Call) -> str:
    operation, reads = call.node.operation, call.node.reads
    inputs = ['""' if arg is None else literal(arg, reads, number_text) for arg in operation.args]
    attributes = [f"{key}={literal(value, reads, number_text)}" for key, value in operation.attrs.items()]
    count = len(operation.returns or [True])
    results = [f"results={count}"] if count > 1 else []
    parts = [f'"{DIALECT.function(operation.name)}"', *inputs, *results, *attributes]
    return f"[g({', '.join(parts)})]" if operation.returns == (True,) else f"g({', '.join(parts)})"


NATIVE = NativeSupport(DIALECT, __package__, _text, "onnx.Exp(onnx.Tanh(x))")
