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

MOVES = ("Cast", "CastLike", "Where", "Reshape", "Flatten", "Unsqueeze", "Squeeze", "Expand", "Transpose", "Identity")
EXACT_ON_WHOLES = ("Add", "Sub", "Mul", "Neg", *MOVES, "Concat", "Slice", "Gather", "Tile", "Trilu")
MOST_WHOLE = 256
# ONNX has no boolean attributes. It gives these a meaning for 0 and 1 alone, and ONNX Runtime does not check that.
FLAGS = """align_corners allowzero antialias ceil_mode center_point_box count_include_pad detect_negative
detect_positive exclude_outside exclusive fmod input_forget interleaved inverse is_causal keepdims largest layout
linear_before_reset new_axis noop_with_empty_axes onesided periodic reverse saturate select_last_index sorted
storage_order training_mode transA transB upper"""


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


@functools.cache
def nodes_for(count: int) -> tuple[Any, list[str], dict[str, np.ndarray]]:
    """The program's nodes, outputs and constants, for that many inputs."""
    g = Graph()
    outputs = model(g, *(f"input_{at}" for at in range(count)))
    return g.nodes, outputs, {constant.name: onnx.numpy_helper.to_array(constant) for constant in g.constants}


def results_with(step: Callable[..., list[np.ndarray]], arguments: list[np.ndarray]) -> list[Any]:
    """`step(node, feeds, opset)` gives what stands for a node's results."""

    def stepwise(*xs: np.ndarray) -> list[np.ndarray]:
        nodes, outputs, constants = nodes_for(len(xs))
        values, opset = {**constants, **{f"input_{at}": x for at, x in enumerate(xs)}}, opset_for(nodes)
        for node in nodes:
            values.update(zip(node.output, step(node, {name: values[name] for name in node.input if name}, opset)))
        return [values[name] for name in outputs]

    return [to_numpy(array) for array in call(stepwise, *arguments)]


def is_out_of_range(source: np.ndarray, dtype: np.dtype) -> bool:
    if source.dtype.kind != "f" or dtype.kind not in "iu":
        return False
    values, limits = np.trunc(source.astype(np.float64)), np.iinfo(dtype)
    return not ((values >= limits.min) & (values < limits.max + 1.0)).all()


def left_open(node: onnx.NodeProto, feeds: dict[str, np.ndarray], result: Any) -> str:
    """Why the standard gives this node no one result, or none that NumPy can hold."""
    numbers = {attribute.name: attribute.i for attribute in node.attribute}
    if flags := [name for name in FLAGS.split() if numbers.get(name, 0) not in (0, 1)]:
        return f"{flags[0]} must be 0 or 1"
    if any(numbers.get(name) not in (None, 0, element_type(result.dtype)) for name in ("to", "output_dtype")):
        return "a value has a type that graphs lack, and comes back as its bits"
    # A small draw often comes out the same twice.
    is_training = node.op_type == "Dropout" and any(feeds[name].any() for name in node.input[2:] if name)
    return (
        "it draws random numbers"
        if is_training or node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        else ""
    )


def plain_run(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    remarks: dict[str, Any] = {"undefined": "", "unchecked": "", "meets_nonfinite": False}

    def watch(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
        operands, results = list(feeds.values()), run_node(node, feeds, opset)
        if not all(np.isfinite(array).all() for array in (*operands, *results) if array.dtype.kind == "f"):
            remarks["meets_nonfinite"] = True
        if node.op_type in ("Cast", "CastLike") and is_out_of_range(operands[0], results[0].dtype):
            remarks["undefined"] = "a cast from float that is out of range"
        if reason := left_open(node, feeds, results[0]):
            remarks["undefined"] = remarks["unchecked"] = reason
        return results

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


def is_whole(array: np.ndarray) -> bool:
    """Whether it is no float, or holds only whole numbers that every float type has."""
    parts = (array.ravel()[:8], array) if array.dtype.kind == "f" else ()
    return all((part == np.rint(part).clip(-MOST_WHOLE, MOST_WHOLE)).all() for part in parts)


def noisy_run(arguments: list[Any], seed: int) -> list[Any]:
    """Whole numbers are added and multiplied exactly, and a mask such as `(1 - m) * -1e38` counts on that.

    So they get their noise only where some other op reads them.
    """
    generator, inputs = np.random.default_rng(seed), [to_tensor(*argument) for argument in arguments]
    exact = {f"input_{at}" for at, x in enumerate(inputs) if is_whole(x)}

    def shaken(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
        is_exact = node.op_type in EXACT_ON_WHOLES and all(map(is_whole, feeds.values()))
        if not is_exact:
            feeds = {name: moved(generator, x) if name in exact else x for name, x in feeds.items()}
        results, most = run_node(node, feeds, opset), max((x.size for x in feeds.values()), default=1)
        if is_exact and all(map(is_whole, results)):
            exact.update(node.output)
            return results
        return [moved(generator, result, most / max(result.size, 1)) for result in results]

    return results_with(shaken, [x if is_whole(x) else moved(generator, x) for x in inputs])


def shadow_runs(arguments: list[Any], seeds: range, _sources: list[int], _numbers: list[int]) -> list[Any]:
    runs = []
    for seed in seeds:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            runs.append(noisy_run(arguments, seed))
    return runs
