"""Loads a user's ONNX model, and runs it as it stands."""

from typing import Any

import onnx
import onnxruntime as ort

from fuzzer.targets.child.provided import SOURCE
from fuzzer.targets.models.runtime.problems import Problem, explained


def users_model() -> Any:
    """Without the weights that lie in other files."""
    with explained("it is damaged, or is no ONNX model"):
        proto = onnx.load(SOURCE["path"], format="protobuf", load_external_data=False)
    if not proto.graph.node:
        raise Problem("it is damaged, or is no ONNX model: it has no nodes")
    return proto


def inputs_of(graph: Any) -> list[Any]:
    """Old models list their weights among their inputs too."""
    weights = {weight.name for weight in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def options_at(level: Any) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    return options


def cpu_session(proto_or_path: Any, options: Any, disabled: Any = ()) -> Any:
    return ort.InferenceSession(proto_or_path, options, ["CPUExecutionProvider"], disabled_optimizers=disabled)
