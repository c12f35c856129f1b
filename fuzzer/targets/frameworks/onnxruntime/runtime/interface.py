"""Says what a user's ONNX model takes and gives, and what its nodes compute, for `models/interface.py`."""

import ast
import contextlib
import re
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.onnxruntime.runtime.loader import (
    cpu_session,
    every_value,
    feeds_for,
    inputs_of,
    options_at,
    read_by,
    users_model,
    with_weights,
)
from fuzzer.targets.models.runtime.sketches import digest_of_values, sketch
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.varying import Search


def declared_shape(value: Any) -> list[int | str]:
    return [axis.dim_value if axis.dim_value > 0 else axis.dim_param for axis in value.type.tensor_type.shape.dim]


def described() -> tuple[dict[str, Any], list[Any]]:
    graph = with_weights(users_model()).graph
    inputs = inputs_of(graph)
    # An exporter folds a batch norm into a convolution's weights, and keeps their names.
    folded = {name for node in graph.node if node.op_type.startswith("Conv") for name in node.input}
    weights = [one for one in graph.initializer if one.data_type == onnx.TensorProto.FLOAT and one.name not in folded]
    answer = {
        "inputs": [value.name for value in inputs],
        "outputs": [value.name for value in graph.output],
        "shapes": {value.name: declared_shape(value) for value in inputs if value.type.tensor_type.HasField("shape")},
        "options": {},
        "state": {},
        "weights": {one.name: digest_of_values(onnx.numpy_helper.to_array(one)) for one in weights},
        "is_stateless": True,
    }
    if not SOURCE["is_reference"]:
        return answer, []
    return answer, [[PROGRAM.to_numpy(array) for array in feeds_for(graph, []).values()]]


def later_calls() -> tuple[dict[str, Any], list[Any]]:
    proto = with_weights(users_model())
    session = cpu_session(proto.SerializeToString(), options_at(ort.GraphOptimizationLevel.ORT_DISABLE_ALL))
    search = Search(lambda inputs: session.run(None, inputs), checks_indices=True)
    answer, calls = search.later_calls(feeds_for(proto.graph, []))
    return answer, [[PROGRAM.to_numpy(array) for array in inputs.values()] for inputs in calls]


def module_of(node: Any) -> str:
    """The name of the PyTorch module that a node was exported from. It is empty if the node does not say."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            with contextlib.suppress(ValueError, SyntaxError, IndexError, TypeError):
                return str(ast.literal_eval(entry.value)[-2])
    # The older exporter names a node like /layers/layers.0/act_1/Relu, where _1 marks the module's second call.
    parts = [re.sub(r"_\d+$", "", part) for part in node.name.split("/")[1:-1]]
    kept = [part for part, after in zip(parts, [*parts[1:], ""]) if not after.startswith(f"{part}.")]
    return ".".join(kept)


def layers() -> tuple[dict[str, Any], list[Any]]:
    proto = with_weights(users_model())
    graph = proto.graph
    feeds = feeds_for(graph, [])
    readers: dict[str, list[Any]] = {value.name: [None] for value in graph.output}
    for node in graph.node:
        for name in read_by(node):
            readers.setdefault(name, []).append(module_of(node))
    # A layer's result is among the weights if the exporter has folded that layer into a constant.
    arrays = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
    arrays.update({**feeds, **every_value(proto, feeds)})
    floats = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"}
    return {"values": [{**sketch(x), "readers": readers.get(name, [])} for name, x in floats.items()]}, []
