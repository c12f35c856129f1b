"""Runs a program again one node at a time, with or without noise, to learn how far rounding can move each result."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.onnxruntime.runtime.undefined import is_random, left_open
from fuzzer.targets.native.runtime.arrays import (
    Arrays,
    is_out_of_range,
    needs_exact_exponent,
    note_nonfinite,
    raise_if_refused,
)
from fuzzer.targets.native.runtime.noise import Noise, disturbances, have_equal_bits, runs_that_end

COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf")
EXACT_OPS = """Abs Concat Expand Flatten Gather Identity Max Min Neg ReduceMax ReduceMin Relu Reshape Shape Slice Split
Squeeze Tile Transpose Trilu Unsqueeze Where"""
OP_KINDS = {
    **dict.fromkeys((*EXACT_OPS.split(), *COMPARISONS), "exact"),
    **dict.fromkeys(("Add", "Sub", "Mul", "Cast", "CastLike"), "adds"),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Attention"), "softmax"),
}
# Each of these adds 1 or a half to a number that may nearly cancel it. Below zero its error is that of a number near 1,
# times the operand where the op multiplies by that.
ABSOLUTE_BELOW_ZERO = (
    "Sigmoid",
    "Elu",
    "Selu",
    "Celu",
    "Softplus",
    "Gelu",
    "Mish",
    "Swish",
    "HardSigmoid",
    "HardSwish",
)
WEIGHTED_SUMS = ("Conv", "MatMul", "Gemm")
SATURATES = "fused 8-bit kernels may saturate on this CPU, which has no VNNI; quantize with reduce_range=True"


# On a GPU, each session holds device memory of its own, so few are kept.
@functools.lru_cache(64 if PROGRAM.DEVICE == "cuda" else None)
def plain_session(proto: bytes) -> Any:
    """Runs one node where the baseline runs it, since a GPU's kernels round otherwise than the CPU's."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    providers = PROGRAM.cuda_providers() if PROGRAM.DEVICE == "cuda" else []
    return ort.InferenceSession(proto, options, [*providers, "CPUExecutionProvider"])


def run_node(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
    helper = onnx.helper
    inputs = [helper.make_tensor_value_info(name, PROGRAM.element_type(x.dtype), x.shape) for name, x in feeds.items()]
    graph = helper.make_graph([node], "g", inputs, map(helper.make_empty_tensor_value_info, node.output))
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return list(plain_session(proto.SerializeToString()).run(None, feeds))


@functools.lru_cache(1)
def nodes_for(model: Callable[..., list[str]], count: int) -> tuple[Any, list[str], dict[str, np.ndarray]]:
    """Gives a program's nodes, outputs and constants, for that many inputs."""
    plain_session.cache_clear()  # those sessions were for the program before
    g = PROGRAM.Graph()
    outputs = model(g, *(f"input_{at}" for at in range(count)))
    return g.nodes, outputs, {constant.name: onnx.numpy_helper.to_array(constant) for constant in g.constants}


def results_with(step: Callable[..., list[np.ndarray]], arguments: list[np.ndarray]) -> list[Any]:
    """`step(node, feeds, opset)` gives what stands for a node's results."""

    def stepwise(*xs: np.ndarray) -> list[np.ndarray]:
        nodes, outputs, constants = nodes_for(PROGRAM.model, len(xs))
        values, opset = {**constants, **{f"input_{at}": x for at, x in enumerate(xs)}}, PROGRAM.opset_for(nodes)
        for node in nodes:
            values.update(zip(node.output, step(node, {name: values[name] for name in node.input if name}, opset)))
        return [values[name] for name in outputs]

    return [PROGRAM.to_numpy(array) for array in PROGRAM.call(stepwise, *arguments)]


@functools.cache
def cpu_saturates() -> bool:
    """Without VNNI, x86 adds each pair of uint8 by int8 products in 16 bits. ONNX Runtime documents that."""
    feeds = {"a": np.full((4, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)}
    [sums] = run_node(onnx.helper.make_node("MatMulInteger", ["a", "b"], ["y"]), feeds, 21)
    return bool((sums != 64 * 255 * 127).any())


def may_saturate(activations: np.ndarray, weights: np.ndarray) -> bool:
    """Whether two products of these quantized operands can pass 16 bits. Signed activations are shifted to uint8."""
    if weights.dtype != np.int8 or activations.dtype.itemsize != 1 or not (activations.size and weights.size):
        return False
    largest = int(activations.max()) + (128 if activations.dtype == np.int8 else 0)
    return 2 * largest * int(np.abs(weights.astype(int)).max()) >= 2**15 and cpu_saturates()


def fresh_arrays(arguments: list[Any]) -> list[np.ndarray]:
    return [PROGRAM.to_tensor(*argument) for argument in arguments]


def plain_run(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Gives the results of one call, and the fields of its `PlainRun`. Raises Refused if the framework refuses it."""
    remarks: dict[str, Any] = {}
    quantized = {}  # for each result of DequantizeLinear, the integers that it was made from

    def watch(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
        operands, results = list(feeds.values()), run_node(node, feeds, opset)
        note_nonfinite([*operands, *results], remarks)
        if node.op_type in ("Cast", "CastLike") and is_out_of_range(operands[0], results[0].dtype):
            remarks["undefined"] = "a cast from float that is out of range"
        if is_random(node, feeds):
            remarks["undefined"] = "it draws random numbers"
        if reason := left_open(node, results[0]):
            remarks["invalid"] = reason
        if node.op_type == "DequantizeLinear":
            quantized[node.output[0]] = operands[0]
        factors = [quantized[name] for name in node.input[:2] if name in quantized]
        if node.op_type in WEIGHTED_SUMS and len(factors) == 2 and may_saturate(*factors):
            remarks["doubt"] = SATURATES
        return results

    try:
        first, second = (results_with(watch, fresh_arrays(arguments)) for _ in range(2))
    except Exception:
        raise_if_refused(arguments)
        raise
    if not have_equal_bits(first, second):
        remarks["undefined"] = "it draws random numbers"
    return first, remarks


def with_inner_error(noise: Any, node: onnx.NodeProto, operand: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Adds the rounding errors of an op's inner steps, where those do not shrink with its result."""
    eps = 2 * min(Arrays().eps(result), float(np.finfo(np.float32).eps))
    if node.op_type == "LogSoftmax":  # it takes the logarithm of a sum that is at least 1
        return np.asarray(noise.shifted(result, eps))
    if node.op_type in ABSOLUTE_BELOW_ZERO:
        scale = np.abs(operand) if node.op_type in ("Gelu", "Mish", "Swish", "HardSwish") else 1
        return np.asarray(noise.shifted(result, np.where((operand < 0) & np.isfinite(operand), eps * scale, 0)))
    return result


def within_a_step(noise: Any, node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
    """Runs QuantizeLinear so that each result may be one step higher or lower.

    A fused kernel works in integers, and rounds its bias, its scale or a table before it rounds the result. That moves
    the operand by less than a step, and so the result by at most one.
    """
    operand, scale = (feeds[name] for name in node.input[:2])
    moved = noise.shifted(operand, np.abs(scale).min(initial=np.inf))
    return run_node(node, {**feeds, node.input[0]: moved}, opset)


def disturbed_run(arguments: list[Any], disturbance: Any, has_inner_errors: bool) -> list[Any]:
    is_noisy = isinstance(disturbance, Noise)
    noisy: set[str] = set()  # the values that got their noise when they were made
    dequantized: set[str] = set()  # those that are computed from a result of DequantizeLinear

    def step(node: onnx.NodeProto, feeds: dict[str, np.ndarray], opset: int) -> list[np.ndarray]:
        kind = OP_KINDS.get(node.op_type, "rounds")
        if node.op_type == "DequantizeLinear" or dequantized.intersection(node.input):
            dequantized.update(node.output)
        if node.op_type == "QuantizeLinear" and node.input[0] in dequantized and is_noisy:
            return within_a_step(disturbance, node, feeds, opset)
        if node.op_type in COMPARISONS or not disturbance.applies(kind, feeds.values()):
            return run_node(node, feeds, opset)
        given = {name: x if name in noisy else disturbance.operand(x, kind) for name, x in feeds.items()}
        if node.op_type == "Pow" and needs_exact_exponent(feeds[node.input[0]], feeds[node.input[1]]):
            given[node.input[1]] = feeds[node.input[1]]
        try:
            results = run_node(node, given, opset)
        except Exception:  # the noise has broken a precondition, such as that a scale of Resize is 1
            results = run_node(node, feeds, opset)
        if not is_noisy or (kind == "adds" and all(map(disturbance.is_whole, results))):
            return results
        if has_inner_errors and feeds and Arrays().eps(results[0]):
            results[0] = with_inner_error(disturbance, node, feeds[node.input[0]], results[0])
        if disturbance.moves_results and not (kind == "adds" and disturbance.is_masked(results[0]).any()):
            noisy.update(node.output)
        most = max((x.size for x in feeds.values()), default=1)
        return [disturbance.result(result, kind, most / max(result.size, 1)) for result in results]

    with np.errstate(all="ignore"):
        return results_with(step, fresh_arrays(arguments))


def shadow_runs(
    arguments: list[Any], seeds: range, _sources: list[int], _numbers: list[int], kind: str = "noisy"
) -> list[Any]:
    """There is no wide run, since ONNX Runtime lacks many ops in float64."""
    if kind == "wide":
        return []
    attempts = [disturbances(Arrays(), kind, seed) for seed in seeds]
    return runs_that_end(lambda disturbance: disturbed_run(arguments, disturbance, kind == "decomposed"), attempts)
