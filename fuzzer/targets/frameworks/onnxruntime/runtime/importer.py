"""Writes an ONNX model as graph text, node for node. One plain run gives the type of every value."""

import os
import re
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
import onnxruntime as ort

from fuzzer.targets.child.provided import SOURCE, tensor_ops
from fuzzer.targets.frameworks.onnxruntime.runtime.loader import cpu_session, inputs_of, options_at, users_model
from fuzzer.targets.models.runtime.problems import Problem, explained, given_inputs

OPSET = 21  # that of native calls
STANDARD = ("", "ai.onnx")


class NoLiteral(Exception):
    pass


def with_weights(proto: Any) -> Any:
    """In the operator set of native calls, by ONNX's own converter."""
    if proto.functions:
        with explained("its functions cannot be inlined"):
            proto = onnx.inliner.inline_local_functions(proto)
    with explained("its external weights cannot be read; they must lie beside it"):
        onnx.load_external_data_for_model(proto, os.path.dirname(SOURCE["path"]))
    version = max((entry.version for entry in proto.opset_import if entry.domain in STANDARD), default=OPSET)
    if version >= OPSET:
        return proto
    with explained(f"ONNX cannot convert it from operator set {version} to {OPSET}; export it with a later one"):
        converted = onnx.version_converter.convert_version(proto, OPSET)
    converted.ir_version = max(converted.ir_version, 10)
    return converted


def shape_for(value: Any) -> list[int]:
    """An open size is the user's, or else one for a batch, 224 for a side of an image, and 16 for a sequence."""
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
    if not value.type.HasField("tensor_type"):
        raise Problem(f"its input {value.name} is no tensor")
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


def feeds_for(graph: Any, writer: Any) -> dict[str, np.ndarray]:
    values = inputs_of(graph)
    open_ = sorted({axis.dim_param for value in values for axis in value.type.tensor_type.shape.dim} - {""})
    if unknown := [name for name in SOURCE["sizes"] if name not in open_]:
        raise Problem(f"it has no open size {unknown[0]}; it has {', '.join(open_) or 'none with a name'}")
    feeds, made = given_inputs([value.name for value in values]), []
    for seed, value in enumerate(values):
        if value.name not in feeds:
            feeds[value.name] = made_up(graph, value, seed)
            made.append(f"{value.name} {list(feeds[value.name].shape)}")
    if made:
        hint = f", or the sizes {', '.join(open_)} with --size" if open_ else ""
        writer.remarks.append(f"These inputs are made up: {', '.join(made)}. Give your own with --inputs{hint}.")
    declared = {value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in values}
    with explained(f"{SOURCE['inputs']} does not fit it"):
        return {name: feeds[name].astype(dtype, casting="same_kind") for name, dtype in declared.items()}


def every_value(proto: Any, feeds: dict[str, np.ndarray]) -> dict[str, Any]:
    graph, count = proto.graph, len(proto.graph.output)
    declared = {value.name for value in graph.output}
    inner = [name for node in graph.node for name in node.output if name and name not in declared]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    with explained("ONNX Runtime cannot load it"):
        session = cpu_session(proto.SerializeToString(), options_at(ort.GraphOptimizationLevel.ORT_DISABLE_ALL))
    with explained("it raises on these inputs; give others with --inputs or --size"):
        values = dict(zip([value.name for value in graph.output], session.run(None, feeds)))
    del graph.output[count:]
    return values


def literal(value: Any) -> str:
    if isinstance(value, list) and value:
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, bytes) and re.fullmatch(rb"[\w ,.>-]{0,100}", value):
        return repr(value.decode())
    if isinstance(value, (int, float)):
        return repr(value)
    raise NoLiteral


def read_by(node: Any) -> list[str]:
    """With what its subgraphs take from outside."""
    graphs = [graph for each in node.attribute for graph in ([each.g] if each.HasField("g") else each.graphs)]
    return [*node.input, *(name for graph in graphs for inner in graph.node for name in read_by(inner))]


class Importing:
    def __init__(self, graph: Any, writer: Any, values: dict[str, Any]) -> None:
        self.writer, self.values, self.tensor_ops = writer, values, tensor_ops()
        self.weights = {weight.name: weight for weight in graph.initializer}
        self.names: dict[str, str] = {}

    def is_held(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and self.writer.holds(value.dtype.name)

    def leaf(self, kind: str, stem: str, array: Any) -> str:
        return str(self.writer.leaf(kind, stem, array.dtype.name, array)) if self.is_held(array) else ""

    def name_of(self, value: str) -> str:
        """Empty if no graph can hold it."""
        if value not in self.names and value in self.weights:
            self.names[value] = self.leaf("constant", "p", onnx.numpy_helper.to_array(self.weights[value]))
        return self.names.get(value, "")

    def add(self, node: Any) -> None:
        results = [name for name in node.output if name]
        if node.op_type == "Constant" and node.domain in STANDARD:
            self.names[results[0]] = self.leaf("constant", "c", self.values[results[0]])
            return
        try:
            self.write(node)
        except NoLiteral:
            op = f"{node.domain}.{node.op_type}".lstrip(".")
            self.writer.leave_out(op, [self.names.get(name) for name in read_by(node)])
            self.names.update((name, self.leaf("input", "r", self.values[name])) for name in results)

    def write(self, node: Any) -> None:
        results = [self.values[name] if name else None for name in node.output]
        while results[-1] is None:
            results.pop()
        if not all(map(self.is_held, results)):
            raise NoLiteral
        types = [(result.dtype.name, result.shape) for result in results if result is not None]
        names = self.writer.call(self.text(node), types, (node.name, ""), is_sequence=len(types) > 1)
        self.names.update(zip(node.output, names))

    def text(self, node: Any) -> str:
        operands = [self.name_of(name) if name else "None" for name in node.input]
        if node.domain not in STANDARD or f"onnx.{node.op_type}" not in self.tensor_ops or not all(operands):
            raise NoLiteral
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "ConstantOfShape" and "value" in attributes:
            # Graph text has no tensor as an attribute. This is the same value.
            fill = self.leaf("constant", "c", onnx.numpy_helper.to_array(attributes["value"]).reshape(()))
            return f"onnx.Expand({fill}, {operands[0]})"
        arguments = [*operands, *(f"{key}={literal(value)}" for key, value in attributes.items())]
        return f"onnx.{node.op_type}({', '.join(arguments)})"


def imported(writer: Any) -> list[str]:
    proto = with_weights(users_model())
    feeds = feeds_for(proto.graph, writer)
    arguments = {name: writer.argument(name, array.dtype.name, array) for name, array in feeds.items()}
    importing = Importing(proto.graph, writer, every_value(proto, feeds))
    importing.names.update(arguments)
    for node in proto.graph.node:
        importing.add(node)
    return list(filter(None, (importing.name_of(value.name) for value in proto.graph.output)))
