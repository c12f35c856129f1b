"""Writes the tests' ONNX models into a folder. It runs in ONNX Runtime's environment."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

# Token ids, a padding mask, open sizes and an old operator set, as an exported encoder has them.
ENCODER = """<ir_version: 7, opset_import: ["": 11]>
encoder (int64[batch, length] input_ids, int64[batch, length] attention_mask) => (float[batch, length, 96] y)
<float one = {1}, float lowest = {-3.4028235e38}> {
    x = Gather(table, input_ids)
    q = MatMul(x, w)
    k = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, k)
    floats = Cast<to = 1>(attention_mask)
    rows = Unsqueeze<axes = [1]>(floats)
    padding = Sub(one, rows)
    bias = Mul(padding, lowest)
    masked = Add(scores, bias)
    weights = Softmax<axis = 2>(masked)
    y = MatMul(weights, x)
}"""
BRANCHING = """<ir_version: 8, opset_import: ["": 21]>
branching (float[3] x, bool flag) => (float[3] y) {
    a = Exp(x)
    b = If<then_branch = yes () => (float[3] c) { c = Neg(a) },
           else_branch = no () => (float[3] d) { d = Abs(a) }>(flag)
    y = Tanh(b)
}"""


def layers(first, count):
    return [f"h{at + 1} = {'Sin' if at % 2 else 'Tanh'}(h{at})" for at in range(first, first + count)]


# ONNX Runtime 1.32.0 fuses the transpose into its product with a vector, wrongly.
LINES = "\n".join([*layers(0, 20), "t = Transpose<perm = [1, 0]>(h20)", "h21 = MatMul(t, vector)", *layers(21, 20)])
MISCOMPILED = f"""<ir_version: 8, opset_import: ["": 21]>
miscompiled (float[80, 80] h0) => (float[80] h41) {{ {LINES} }}"""


def model_of(text, **shapes):
    model, generator = onnx.parser.parse_model(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        values = (generator.standard_normal(shape) / 8).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    for node in model.graph.node:
        node.name = f"/layers/{node.output[0]}"
    return model


folder = Path(sys.argv[1])
onnx.save(model_of(ENCODER, table=(50, 96), w=(96, 96)), folder / "encoder.onnx")
external = {"save_as_external_data": True, "location": "weights.bin"}
onnx.save(model_of(ENCODER, table=(50, 96), w=(96, 96)), folder / "external.onnx", **external)
onnx.save(model_of(BRANCHING), folder / "branching.onnx")
onnx.save(model_of(MISCOMPILED, vector=(80,)), folder / "miscompiled.onnx")
