"""Notes the kinds of node that ONNX Runtime's optimizers added or removed."""

import os
from typing import Any

import onnx
import onnxruntime as ort

from fuzzer.targets.child.probe import Probe

path = os.path.join(os.environ["MISFUSE_SCRATCH"], "probed.onnx")


def kind_of(node: onnx.NodeProto) -> str:
    activations = [attribute.s.decode() for attribute in node.attribute if attribute.name == "activation"]
    return " ".join([node.op_type, *activations])


def start(probe: Probe) -> None:
    written: set[str] = set()

    def starting(session: Any, model: bytes, options: Any, *_: Any, **__: Any) -> None:
        options.optimized_model_filepath = path
        written.update(map(kind_of, onnx.load_from_string(model).graph.node))

    def started(*_: Any, **__: Any) -> None:
        optimized = set(map(kind_of, onnx.load(path).graph.node))
        os.unlink(path)  # if the next session overwrote it, ext4 would flush it to the disk
        for kind in written ^ optimized:
            probe.note(f"fused {kind}" if kind in optimized else f"removed {kind}")

    probe.spy(ort.InferenceSession, "__init__", starting, started)
