"""Exports each of the five architectures to ONNX: once as it is, and once with one layer's result 5% too large.

Usage: PYTHON benchmarks/models/write_exports.py FOLDER
"""

import json
import sys
from pathlib import Path

import architectures
import torch

PLANTED_IN = {
    "bert": "encoder.layer.0.intermediate.dense",
    "llama": "layers.0.self_attn.v_proj",
    "resnet": "encoder.stages.0.layers.0.layer.1.activation",
    "convnext": "encoder.stages.1.downsampling_layer.1",
    "swin": "encoder.layers.0.blocks.1.layernorm_after",
}


def export(name, path, planted_in=None):
    torch.manual_seed(0)  # as misfuse does before it calls the function
    model, inputs = getattr(architectures, name)()
    if planted_in:
        model.get_submodule(planted_in).register_forward_hook(lambda _module, _inputs, result: result * 1.05)
    # The exporter that is built on torch.export raises on Swin in PyTorch 2.13.0, so the older one takes that.
    torch.onnx.export(model, (), path, kwargs=inputs, dynamo=name != "swin", verbose=False)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, layer in PLANTED_IN.items():
        export(name, folder / f"{name}.onnx")
        export(name, folder / f"{name}_planted.onnx", layer)
    (folder / "planted.json").write_text(json.dumps(PLANTED_IN))
