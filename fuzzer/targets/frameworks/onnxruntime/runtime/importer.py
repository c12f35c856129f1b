"""Writes an ONNX model as graph text, node for node. One plain run gives the type of every value."""

import re
from typing import Any

import numpy as np
import onnx
import onnx.version_converter

from fuzzer.targets.frameworks.onnxruntime.runtime.loader import (
    STANDARD,
    every_value,
    feeds_for,
    read_by,
    users_model,
    with_weights,
)
from fuzzer.targets.frameworks.onnxruntime.runtime.names import tensor_ops
from fuzzer.targets.models.runtime.problems import NoGraph, explained

OPSET = 21  # that of native calls


class NoLiteral(Exception):
    pass


def in_native_opset(proto: Any) -> Any:
    """Converts an older model with ONNX's own converter. Native calls take a newer operator set where they need it."""
    version = max((entry.version for entry in proto.opset_import if entry.domain in STANDARD), default=OPSET)
    if version >= OPSET:
        return proto
    with explained(f"ONNX cannot convert it from operator set {version} to {OPSET}", NoGraph):
        converted = onnx.version_converter.convert_version(proto, OPSET)
    converted.ir_version = max(converted.ir_version, 10)
    return converted


def literal(value: Any) -> str:
    if isinstance(value, list) and value:
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, bytes) and re.fullmatch(rb"[\w ,.>-]{0,100}", value):
        return repr(value.decode())
    if isinstance(value, (int, float)):
        return repr(value)
    raise NoLiteral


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
    proto = in_native_opset(with_weights(users_model()))
    feeds = feeds_for(proto.graph, [])
    arguments = {name: writer.argument(name, array.dtype.name, array) for name, array in feeds.items()}
    importing = Importing(proto.graph, writer, every_value(proto, feeds))
    importing.names.update(arguments)
    for node in proto.graph.node:
        importing.add(node)
    return list(filter(None, (importing.name_of(value.name) for value in proto.graph.output)))
