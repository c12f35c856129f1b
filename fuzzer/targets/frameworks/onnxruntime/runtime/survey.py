"""Finds out whether a user's ONNX model is within the limits, and whether it runs."""

import math
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from fuzzer.targets.frameworks.onnxruntime.runtime.loader import (
    cpu_session,
    feeds_for,
    options_at,
    users_model,
    with_weights,
)
from fuzzer.targets.frameworks.onnxruntime.runtime.pieces import cuts
from fuzzer.targets.models.runtime.problems import check_size, explained


def surveyed(remarks: list[str]) -> dict[str, Any]:
    """Refuses a model that does not run. A session is called twice, since it plans its memory after the first call."""
    proto = users_model()
    feeds = feeds_for(proto.graph, remarks)
    check_sizes(proto, feeds)
    # Given the bytes and no path, ONNX Runtime reads no other file, so a model that names one elsewhere is refused.
    whole = with_weights(users_model())
    with explained("ONNX Runtime cannot load it"):
        session = cpu_session(whole.SerializeToString(), options_at(ort.GraphOptimizationLevel.ORT_DISABLE_ALL))
    with explained("it raises on these inputs; give others with --inputs or --size"):
        session.run(None, feeds)
    return {"forward": {"calls": 2}, "pieces": {"calls": 1, "in_pieces": True} if cuts(whole.graph) else None}


def check_sizes(proto: Any, feeds: dict[str, np.ndarray]) -> None:
    """Refuses a model that is too large before it takes the memory, as far as ONNX can infer its shapes."""
    for value in proto.graph.input:
        if value.name in feeds:
            shape = feeds[value.name].shape
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    sizes = {weight.name: math.prod(weight.dims) for weight in proto.graph.initializer}
    check_size("its weights have", sum(sizes.values()), "weights")
    del proto.graph.value_info[:]
    with explained("it is no valid ONNX model"):
        graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    for value in (*graph.value_info, *graph.output):
        sizes[value.name] = math.prod(max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim)
    for name, size in sizes.items():
        check_size(f"its tensor {name} has", size, "tensor")
    check_size("its tensors have", sum(sizes.values()), "all")
