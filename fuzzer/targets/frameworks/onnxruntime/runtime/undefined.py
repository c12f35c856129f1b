"""Tells from one ONNX node and its operands whether the standard leaves the result open."""

from typing import Any

import numpy as np
import onnx

from fuzzer.targets.child.current import PROGRAM

# ONNX has no boolean attributes. It gives these a meaning for 0 and 1 alone, and ONNX Runtime does not check that.
FLAGS = """align_corners allowzero antialias ceil_mode center_point_box count_include_pad detect_negative
detect_positive exclude_outside exclusive fmod input_forget interleaved inverse is_causal keepdims largest layout
linear_before_reset new_axis noop_with_empty_axes onesided periodic reverse saturate select_last_index sorted
storage_order training_mode transA transB upper"""


def left_open(node: onnx.NodeProto, result: Any) -> str:
    """Why the standard gives this node no one result, or none that NumPy can hold."""
    numbers = {attribute.name: attribute.i for attribute in node.attribute}
    if flags := [name for name in FLAGS.split() if numbers.get(name, 0) not in (0, 1)]:
        return f"{flags[0]} must be 0 or 1"
    if any(numbers.get(name) not in (None, 0, PROGRAM.element_type(result.dtype)) for name in ("to", "output_dtype")):
        return "a value has a type that graphs lack, and comes back as its bits"
    return ""


def is_random(node: onnx.NodeProto, feeds: dict[str, np.ndarray]) -> bool:
    """Whether the node draws random numbers. Two runs cannot always tell, since a small draw often repeats."""
    is_training = node.op_type == "Dropout" and any(feeds[name].any() for name in node.input[2:] if name)
    return is_training or node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
