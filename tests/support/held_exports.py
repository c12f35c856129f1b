"""Writes exports of the model in held_models.py into a folder, as an exporter would. It runs beside ONNX Runtime."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

EXPORT = """<ir_version: 8, opset_import: ["": 13]>
export (float[batch, 8] x) => (float[batch, 8] y)
<float eps = {1e-5}, float two = {2}, float scale = {2}, float root = {1.4142135}, float one = {1}> {
    ["/0/norm/a"] mean = ReduceMean<axes = [-1]>(x)
    ["/0/norm/b"] centred = Sub(x, mean)
    ["/0/norm/c"] squares = Mul(centred, centred)
    ["/0/norm/d"] variance = ReduceMean<axes = [-1]>(squares)
    ["/0/norm/e"] padded = Add(variance, eps)
    ["/0/norm/f"] deviation = Sqrt(padded)
    ["/0/norm/g"] normed = Div(centred, deviation)
    ["/0/fc/a"] product = MatMul(normed, w)
    ["/0/a"] h = Mul(product, scale)
    ["/0/act/a"] scaled = Div(h, root)
    ["/0/act/b"] odd = Erf(scaled)
    ["/0/act/c"] share = Add(odd, one)
    ["/0/act/d"] twice = Mul(h, share)
    ["/0/act/e"] gelu = Div(twice, two)
    ["/0/b"] sum = Add(x, gelu)
    ["/1/a"] y = Tanh(sum)
}"""
CHANGES = {
    "sound": {},
    "other_eps": {"{1e-5}": "{1e-3}"},
    "other_scale": {"scale = {2}": "scale = {2.01}"},
    "fixed_batch": {"float one": "int64[2] shape = {4, 8}, float one", "Add(x, gelu)": "Add(x, fixed)"},
    "two_inputs": {"8] x)": "8] x, float[1] more)"},
    "two_outputs": {"8] y)": "8] y, float[batch, 8] h)"},
    "other_shape": {"(float[batch, 8] x)": "(float[2, 8] x)"},
}
CHANGES["fixed_batch"]['["/0/b"]'] = 'fixed = Reshape(gelu, shape) ["/0/b"]'

for name, changes in CHANGES.items():
    text = EXPORT
    for old, new in changes.items():
        text = text.replace(old, new)
    export = onnx.parser.parse_model(text)
    weight = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    export.graph.initializer.append(onnx.numpy_helper.from_array(weight.T, "w"))
    onnx.save(export, Path(sys.argv[1]) / f"{name}.onnx")

POOLING = """<ir_version: 8, opset_import: ["": 13]>
export (int64[batch, length] ids, int64[batch, length] mask) => (float[batch] y)
<float[5] table = {0.5, 1, 2, 4, 8}, int64[1] axes = {1}, float four = {4}> {
    embedded = Gather(table, ids)
    shares = Cast<to = 1>(mask)
    kept = Mul(embedded, shares)
    y = ReduceMean<axes = [1], keepdims = 0>(kept)
}"""
POOLINGS = {
    "pooling": POOLING,
    "pooling_without_mask": POOLING.replace(", int64[batch, length] mask", "").replace(
        "Cast<to = 1>(mask)", "Div(four, four)"
    ),
    "pooling_of_fixed_length": POOLING.replace("ReduceMean<axes = [1], keepdims = 0>(kept)", "Div(sum, four)").replace(
        "y =", "sum = ReduceSum<keepdims = 0>(kept, axes) y ="
    ),
}
for name, text in POOLINGS.items():
    onnx.save(onnx.parser.parse_model(text), Path(sys.argv[1]) / f"{name}.onnx")
