"""What ONNX Runtime's programs call."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from fuzzer.targets.child.provided import DEVICE, model
from fuzzer.targets.frameworks.onnxruntime.runtime.cuda_session import cuda_session


def to_tensor(dtype: str, array: np.ndarray) -> Any:
    return np.array(array, dtype)


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    return tensor.dtype.name, tensor


def element_type(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *inputs: str, results: int = 1, **attributes: Any) -> Any:
        names = [f"{op}_{len(self.nodes)}_{at}" for at in range(results)]
        self.nodes.append(onnx.helper.make_node(op, inputs, names, **attributes))
        return names if results > 1 else names[0]

    def constant(self, values: Any, dtype: str = "int64") -> str:
        array = values if isinstance(values, np.ndarray) else np.array(values, dtype)
        self.constants.append(onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def opset_for(nodes: list[onnx.NodeProto]) -> int:
    """21, unless an op or one of its attributes is newer than that."""

    def is_in(version: int, node: onnx.NodeProto) -> bool:
        if not onnx.defs.has(node.op_type, version):
            return False
        return all(each.name in onnx.defs.get_schema(node.op_type, version).attributes for each in node.attribute)

    versions = range(21, onnx.defs.onnx_opset_version() + 1)
    return next((version for version in versions if all(is_in(version, node) for node in nodes)), 21)


def model_proto(feeds: dict[str, np.ndarray]) -> onnx.ModelProto:
    g, helper = Graph(), onnx.helper
    inputs = [helper.make_tensor_value_info(name, element_type(x.dtype), x.shape) for name, x in feeds.items()]
    results = model(g, *feeds)
    made = {name for node in g.nodes for name in node.output}
    results = [name if name in made and results.count(name) == 1 else g("Identity", name) for name in results]
    graph = helper.make_graph(g.nodes, "g", inputs, map(helper.make_empty_tensor_value_info, results), g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_for(g.nodes))], ir_version=10)


def session(level: Any, disabled: Any = ()) -> Callable[..., Any]:
    sessions = {}

    def start(feeds: dict[str, np.ndarray]) -> Any:
        proto = model_proto(feeds)
        options = ort.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
        if DEVICE == "cuda":
            return cuda_session(proto.SerializeToString(), options, disabled)
        providers = ["CPUExecutionProvider"]
        return ort.InferenceSession(proto.SerializeToString(), options, providers, disabled_optimizers=disabled)

    def compiled(*arguments: np.ndarray) -> Any:
        feeds, shapes = {f"input_{at}": x for at, x in enumerate(arguments)}, tuple(x.shape for x in arguments)
        if shapes not in sessions:
            sessions[shapes] = start(feeds)
        return sessions[shapes].run(None, feeds)

    return compiled
