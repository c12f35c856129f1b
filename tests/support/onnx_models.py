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
# Folding the norm into the convolution rounds otherwise, and that shows after ops which no graph can hold.
UNIMPORTABLE = """<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
unimportable (float[1, 16, 6, 6] x) => (float[1, 8, 4, 4] y, float[2, 1, 8, 4, 4] steps)
<float[8] variance = {1, 2, 3, 4, 5, 6, 7, 8}, int64 rounds = {2}, bool yes = {1}> {
    c = Conv(x, w)
    n = BatchNormalization(c, scale, bias, mean, variance)
    g = com.microsoft.Gelu(n)
    b = If<then_branch = kept () => (float[1, 8, 4, 4] k) { k = Relu(g) },
           else_branch = negated () => (float[1, 8, 4, 4] m) { m = Neg(g) }>(yes)
    last, steps = Loop<body = round (int64 at, bool go, float[1, 8, 4, 4] h)
                           => (bool on, float[1, 8, 4, 4] next, float[1, 8, 4, 4] step) {
        on = Identity(go)
        next = Add(h, n)
        step = Sin(next)
    }>(rounds, yes, b)
    wide = Cast<to = 11, round_mode = "up">(last)
    y = Cast<to = 1>(wide)
}"""
SCANNING = """<ir_version: 10, opset_import: ["": 21]>
scanning (float[3] start, float[3, 4] columns) => (float[3] y, float[3, 4] steps) {
    total, steps = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                        scan_output_axes = [-1], scan_output_directions = [1],
                        body = decay (float[3] a, float[3] b) => (float[3] c, float[3] d) {
        t = Tanh(a)
        c = Add(t, b)
        d = Mul(c, start)
    }>(start, columns)
    y = Tanh(total)
}"""
# The whole model is one Loop.
LOOPING = """<ir_version: 10, opset_import: ["": 21]>
looping (float[2, 8] x, int64 rounds) => (float[2, 8] y, float[n, 2, 8] steps) <bool yes = {1}> {
    y, steps = Loop<body = round (int64 at, bool go, float[2, 8] h) => (bool on, float[2, 8] next, float[2, 8] step) {
        on = Identity(go)
        product = MatMul(h, w)
        sum = Add(product, bias)
        next = Tanh(sum)
        step = Identity(sum)
    }>(rounds, yes, x)
}"""
MAPPING = """<ir_version: 10, opset_import: ["": 21]>
mapping (float[3] x) => (float[6] y) {
    both = SequenceConstruct(x, x)
    mapped = SequenceMap<body = each (float[3] a) => (float[3] b) { b = Tanh(a) }>(both)
    y = ConcatFromSequence<axis = 0>(mapped)
}"""
HUGE_INPUT = """<ir_version: 10, opset_import: ["": 21]>
huge (float[65536, 32768] x) => (float[65536, 32768] y) { y = Neg(x) }"""
HUGE_RESULT = """<ir_version: 10, opset_import: ["": 21]>
huge (float[65536, 1] x, float[32768] z) => (float y) { sums = Add(x, z) y = ReduceSum<keepdims = 0>(sums) }"""
PASSING_THROUGH = """<ir_version: 10, opset_import: ["": 21]>
through (float[3] x) => (float[3] x) {}"""


def layers(first, count):
    return [f"h{at + 1} = {'Sin' if at % 2 else 'Tanh'}(h{at})" for at in range(first, first + count)]


# ONNX Runtime 1.32.0 fuses the transpose into its product with a vector, wrongly.
LINES = "\n".join([*layers(0, 20), "t = Transpose<perm = [1, 0]>(h20)", "h21 = MatMul(t, vector)", *layers(21, 20)])
MISCOMPILED = f"""<ir_version: 8, opset_import: ["": 21]>
miscompiled (float[80, 80] h0) => (float[80] h41) {{ {LINES} }}"""


def quantized(last):
    """Dynamically quantized layers. An optimizer fuses their norms, which then round otherwise."""
    lines = [
        f"""q{at}, scale{at}, zero{at} = DynamicQuantizeLinear(h{at})
        sums{at} = MatMulInteger(q{at}, levels, zero{at})
        floats{at} = Cast<to = 1>(sums{at})
        scaled{at} = Mul(floats{at}, scale{at})
        mean{at} = ReduceMean<axes = [-1]>(scaled{at})
        centred{at} = Sub(scaled{at}, mean{at})
        squares{at} = Pow(centred{at}, two)
        variance{at} = ReduceMean<axes = [-1]>(squares{at})
        padded{at} = Add(variance{at}, eps)
        deviation{at} = Sqrt(padded{at})
        normed{at} = Div(centred{at}, deviation{at})
        weighted{at} = Mul(normed{at}, gain)
        h{at + 1} = Add(weighted{at}, bias)"""
        for at in range(3)
    ]
    text = f"""<ir_version: 8, opset_import: ["": 13]>
    quantized (float[128, 128] h0) => (float[n] y) <float two = {{2}}, float eps = {{1e-5}}> {{
        {" ".join(lines)} {last}
    }}"""
    model = model_of(text, gain=(128,), bias=(128,))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    levels = np.random.default_rng(1).integers(-60, 60, (128, 128), "int8")
    model.graph.initializer.append(onnx.numpy_helper.from_array(levels, "levels"))
    return model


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
onnx.save(model_of(PASSING_THROUGH), folder / "through.onnx")
onnx.save(model_of(BRANCHING), folder / "branching.onnx")
onnx.save(model_of(MISCOMPILED, vector=(80,)), folder / "miscompiled.onnx")
norm = dict.fromkeys(("scale", "bias", "mean"), (8,))
onnx.save(model_of(UNIMPORTABLE, w=(8, 16, 3, 3), **norm), folder / "unimportable.onnx")
onnx.save(model_of(LOOPING, w=(8, 8), bias=(8,)), folder / "looping.onnx")
onnx.save(quantized("y = Neg(h3)"), folder / "quantized.onnx")
onnx.save(quantized("t = Transpose<perm = [1, 0]>(h3) y = MatMul(t, gain)"), folder / "quantized_miscompiled.onnx")
for name, text in {
    "scanning": SCANNING,
    "mapping": MAPPING,
    "huge_input": HUGE_INPUT,
    "huge_result": HUGE_RESULT,
}.items():
    onnx.save(model_of(text), folder / f"{name}.onnx")
