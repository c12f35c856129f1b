"""Runs a program again one node at a time, with or without noise, to learn how far rounding can move each result."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from fuzzer.targets.child.provided import call, model, to_numpy, to_tensor
from fuzzer.targets.frameworks.onnxruntime.runtime.helpers import Graph, element_type, opset_for


@functools.cache
def plain_session(proto: bytes) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(proto, options, ["CPUExecutionProvider"])


def run_node(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
    helper = onnx.helper
    inputs = [helper.make_tensor_value_info(name, element_type(x.dtype), x.shape) for name, x in feeds.items()]
    graph = helper.make_graph([node], "g", inputs, map(helper.make_empty_tensor_value_info, node.output))
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return list(plain_session(proto.SerializeToString()).run(None, feeds))


def results_with(after: Callable[..., np.ndarray], arguments: list[np.ndarray]) -> list[Any]:
    """`after(node, operands, result)` gives what stands for each result."""

    def stepwise(*xs: np.ndarray) -> list[np.ndarray]:
        g, values = Graph(), {f"input_{at}": x for at, x in enumerate(xs)}
        outputs = model(g, *values)
        values.update((constant.name, onnx.numpy_helper.to_array(constant)) for constant in g.constants)
        for node in g.nodes:
            feeds = {name: values[name] for name in node.input if name}
            for name, result in zip(node.output, run_node(node, feeds, opset_for(g.nodes))):
                values[name] = after(node, list(feeds.values()), result)
        return [values[name] for name in outputs]

    return [to_numpy(array) for array in call(stepwise, *arguments)]


def is_out_of_range(source: np.ndarray, dtype: np.dtype) -> bool:
    if source.dtype.kind != "f" or dtype.kind not in "iu":
        return False
    values, limits = np.trunc(source.astype(np.float64)), np.iinfo(dtype)
    return not ((values >= limits.min) & (values < limits.max + 1.0)).all()


def plain_run(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    remarks: dict[str, Any] = {"undefined": "", "meets_nonfinite": False}

    def watch(node: onnx.NodeProto, operands: list[np.ndarray], result: np.ndarray) -> np.ndarray:
        if not all(np.isfinite(array).all() for array in (*operands, result) if array.dtype.kind == "f"):
            remarks["meets_nonfinite"] = True
        if node.op_type in ("Cast", "CastLike") and is_out_of_range(operands[0], result.dtype):
            remarks["undefined"] = "a cast from float that is out of range"
        return result

    first, second = (results_with(watch, [to_tensor(*argument) for argument in arguments]) for _ in range(2))
    if [array.tobytes() for _, array in first] != [array.tobytes() for _, array in second]:
        remarks["undefined"] = "it draws random numbers"
    return first, remarks


def moved(generator: np.random.Generator, array: np.ndarray, terms: float = 1) -> np.ndarray:
    """By up to 4 eps, or what adding that many terms one by one leaves. Half types add in float32."""
    if array.dtype.kind != "f":
        return array
    size = 1 if array.dtype == np.float16 else max(4, math.sqrt(terms) / 2)
    noise = size * float(np.finfo(array.dtype).eps) * generator.uniform(-1, 1, array.shape)
    return np.asarray(array.astype(np.float64) * (1 + noise), array.dtype)


def noisy_run(arguments: list[Any], seed: int) -> list[Any]:
    generator = np.random.default_rng(seed)

    def shake(_node: onnx.NodeProto, operands: list[np.ndarray], result: np.ndarray) -> np.ndarray:
        return moved(generator, result, max((operand.size for operand in operands), default=1) / max(result.size, 1))

    return results_with(shake, [moved(generator, to_tensor(*argument)) for argument in arguments])


def shadow_runs(arguments: list[Any], seeds: range, _has_gradients: bool, _numbers: list[int]) -> list[Any]:
    runs = []
    for seed in seeds:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            runs.append(noisy_run(arguments, seed))
    return runs
