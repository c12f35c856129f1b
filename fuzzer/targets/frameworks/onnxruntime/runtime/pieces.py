"""Cuts a quantized ONNX model at its quantizers, so that each piece can be checked on the inputs that it really gets.

A rounding error in the last place can move a quantized value by a whole step, and each later quantizer spreads that
further. After a few layers, two right runs are several percent apart. Within one piece they are not.
"""

from typing import Any

import numpy as np
import onnx

from fuzzer.targets.frameworks.onnxruntime.runtime.loader import every_value, inputs_of, read_by

RECORDED = "recorded "  # starts the name of each input that stands for an inner value


def quantized_operands(node: Any) -> list[str]:
    """The operands that this node rounds to a few bits, or that an earlier node has so rounded for it."""
    if node.op_type.startswith(("QLinear", "QGemm")):
        return list(node.input)
    is_int8_inside = any(each.name == "accuracy_level" and each.i == 4 for each in node.attribute)
    if node.op_type.startswith(("QuantizeLinear", "DynamicQuantize")) or is_int8_inside:
        return list(node.input[:1])
    return []


def cuts(graph: Any) -> list[tuple[Any, str]]:
    """Each quantizer with an operand that other nodes compute from the model's inputs."""
    inputs = {value.name for value in inputs_of(graph)}
    computed: set[str] = set()
    found = []
    for node in graph.node:
        found += [(node, name) for name in quantized_operands(node) if name in computed]
        if any(name in inputs or name in computed for name in read_by(node)):
            computed.update(filter(None, node.output))
    return found


def rounded_copy(quantizer: Any) -> list[Any]:
    """Nodes that quantize the same operand and dequantize it again. An optimizer fuses those into the ops before."""
    copy, name = onnx.NodeProto(), quantizer.output[0]
    copy.CopyFrom(quantizer)
    copy.name, copy.output[0] = "", f"{name} (quantized)"
    back = onnx.helper.make_node(
        "DequantizeLinear", [copy.output[0], *copy.input[1:]], [f"{name} (dequantized)"], domain=copy.domain
    )
    back.attribute.extend(each for each in copy.attribute if each.name in ("axis", "block_size"))
    return [copy, back]


def cut_into_pieces(proto: Any, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Changes the model in place, and gives its new feeds. Each cut makes an output, and an input with its value."""
    graph, values, recorded = proto.graph, every_value(proto, feeds), {}
    outputs = [value.name for value in graph.output]
    for node, name in cuts(graph):
        end = name
        if node.op_type == "QuantizeLinear":
            graph.node.extend(rounded_copy(node))
            end = graph.node[-1].output[0]
        if end not in outputs:
            outputs.append(end)
            graph.output.append(onnx.helper.make_empty_tensor_value_info(end))
        node.input[:] = [RECORDED + name if operand == name else operand for operand in node.input]
        recorded[RECORDED + name] = values[name]
    for name, array in recorded.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, array.shape))
    # The model's own outputs go last, so that the earliest piece that is wrong is the one that is reported.
    order = {name: at for at, node in enumerate(graph.node) for name in node.output}
    order.update((f"{name} (dequantized)", at) for name, at in list(order.items()))
    graph.output.sort(key=lambda value: order.get(value.name, -1))
    return {**feeds, **recorded}
