"""Loads a user's ONNX model, and finds values for its inputs."""

import math
import os
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort

from fuzzer.targets.models.runtime.problems import NoGraph, Problem, check_size, explained, given_inputs
from fuzzer.targets.models.runtime.source import SOURCE

STANDARD = ("", "ai.onnx")


def users_model() -> Any:
    """Without the weights that lie in other files."""
    with explained("it is damaged, or is no ONNX model"):
        proto = onnx.load(SOURCE["path"], format="protobuf", load_external_data=False)
    if not proto.HasField("graph"):
        raise Problem("it is damaged, or is no ONNX model: it has no graph")
    if not proto.graph.output:
        raise Problem("it has no outputs, so there is nothing to check")
    return proto


def with_weights(proto: Any) -> Any:
    """The model with its functions inlined and its external weights read."""
    if proto.functions:
        with explained("its functions cannot be inlined"):
            proto = onnx.inliner.inline_local_functions(proto)
    with explained("its external weights cannot be read; they must lie beside it"):
        onnx.load_external_data_for_model(proto, os.path.dirname(SOURCE["path"]))
    return proto


def subgraphs_of(node: Any) -> list[Any]:
    return [graph for each in node.attribute for graph in ([each.g] if each.HasField("g") else each.graphs)]


def read_by(node: Any) -> list[str]:
    """The names that a node reads, with those that its subgraphs read."""
    return [*node.input, *(name for graph in subgraphs_of(node) for inner in graph.node for name in read_by(inner))]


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


def every_value(proto: Any, feeds: dict[str, np.ndarray]) -> dict[str, Any]:
    graph, count = proto.graph, len(proto.graph.output)
    declared = {value.name for value in graph.output}
    inner = [name for node in graph.node for name in node.output if name and name not in declared]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    with explained("ONNX Runtime cannot give the value of every node", NoGraph):
        session = cpu_session(proto.SerializeToString(), options_at(ort.GraphOptimizationLevel.ORT_DISABLE_ALL))
        values = dict(zip([value.name for value in graph.output], session.run(None, feeds)))
    del graph.output[count:]
    return values


def shape_for(value: Any) -> list[int]:
    """An open size is the user's, or else one for a batch, 224 for a side of an image, and 16 for a sequence."""
    if not value.type.HasField("tensor_type"):
        raise Problem(f"its input {value.name} is no tensor")
    if not value.type.tensor_type.HasField("shape"):
        raise Problem(f"its input {value.name} has no declared shape; give its values with --inputs")
    axes = value.type.tensor_type.shape.dim
    usual = [1, 3, 224, 224] if len(axes) == 4 else [1, *[16] * len(axes)]
    return [
        axis.dim_value if axis.dim_value > 0 else SOURCE["sizes"].get(axis.dim_param, default)
        for axis, default in zip(axes, usual)
    ]


def table_size(graph: Any, name: str) -> int:
    """The rows of the smallest table that this input indexes, if it is only reshaped or cast on the way."""
    rows, carrying = {weight.name: weight.dims[0] for weight in graph.initializer if weight.dims}, {name}
    sizes = []
    for node in graph.node:
        if node.op_type in ("Reshape", "Cast", "Squeeze", "Unsqueeze", "Identity") and node.input[0] in carrying:
            carrying.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in carrying and node.input[0] in rows:
            sizes.append(rows[node.input[0]])
    return min(sizes, default=2)


def made_up(graph: Any, value: Any, seed: int) -> np.ndarray:
    shape, dtype = shape_for(value), onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    generator, name = np.random.default_rng(seed), value.name.lower()
    if "mask" in name or dtype.kind == "b":
        mask = np.ones(shape, dtype)
        if shape:
            mask[..., shape[-1] - shape[-1] // 4 :] = 0  # as padding leaves it
        return mask
    if dtype.kind not in "iu":
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1], dtype=dtype), shape).copy()
    return np.asarray(
        generator.integers(256 if dtype == np.uint8 else table_size(graph, value.name), size=shape), dtype
    )


def feeds_for(graph: Any, remarks: list[str], path: str = "") -> dict[str, np.ndarray]:
    """`path` is an .npz file to read in place of that of --inputs."""
    values = inputs_of(graph)
    open_ = sorted({axis.dim_param for value in values for axis in value.type.tensor_type.shape.dim} - {""})
    if unknown := [name for name in SOURCE["sizes"] if name not in open_]:
        raise Problem(f"it has no open size {unknown[0]}; it has {', '.join(open_) or 'none with a name'}")
    feeds, made = given_inputs([value.name for value in values], path), []
    sizes = {value.name: math.prod(shape_for(value)) for value in values if value.name not in feeds}
    for name, size in sizes.items():
        check_size(f"its input {name} has", size, "tensor")
    check_size("its inputs have", sum(sizes.values()), "weights")
    for seed, value in enumerate(values):
        if value.name not in feeds:
            feeds[value.name] = made_up(graph, value, seed)
            made.append(f"{value.name} {list(feeds[value.name].shape)}")
    if made:
        hint = f", or the sizes {', '.join(open_)} with --size" if open_ else ""
        remarks.append(f"These inputs are made up: {', '.join(made)}. Give your own with --inputs{hint}.")
    declared = {value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in values}
    with explained(f"{SOURCE['inputs']} does not fit it"):
        return {name: feeds[name].astype(dtype, casting="same_kind") for name, dtype in declared.items()}
