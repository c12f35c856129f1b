"""Runs the user's ONNX file itself: whole in a mode, and one node at a time for the shadows.

Importing it replaces the program's `session`, and the functions of shadows.py that read a program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.onnxruntime.runtime import shadows
from fuzzer.targets.frameworks.onnxruntime.runtime.calling import observed
from fuzzer.targets.frameworks.onnxruntime.runtime.loader import (
    cpu_session,
    feeds_for,
    options_at,
    users_model,
    with_weights,
)
from fuzzer.targets.frameworks.onnxruntime.runtime.pieces import RECORDED, cut_into_pieces
from fuzzer.targets.frameworks.onnxruntime.runtime.walking import Walk
from fuzzer.targets.models.runtime.source import SOURCE

PLAN = SOURCE["plan"]
# A mode reads the whole model from its file, as it does for the user.
MODEL = users_model() if SOURCE["task"] == "mode" and not PLAN["in_pieces"] else with_weights(users_model())
FEEDS = feeds_for(MODEL.graph, [])
LATER_FEEDS = [feeds_for(MODEL.graph, [], path) for path in PLAN["later_inputs"]]
if PLAN["in_pieces"]:
    FEEDS = cut_into_pieces(MODEL, FEEDS)


def session(level: Any, disabled: Any = ()) -> Any:
    start = PROGRAM.cuda_session if PROGRAM.DEVICE == "cuda" else cpu_session
    return start(MODEL.SerializeToString() if PLAN["in_pieces"] else SOURCE["path"], options_at(level), disabled)


def mode_run() -> list[Any]:
    started: Any = PROGRAM.build()
    names = [output.name for output in started.get_outputs()]
    calls = [FEEDS, *LATER_FEEDS] if LATER_FEEDS else [FEEDS] * PLAN["calls"]
    return observed([dict(zip(names, started.run(None, feeds))) for feeds in calls])


def starting_values() -> tuple[list[Any], list[int]]:
    return [PROGRAM.to_numpy(array) for array in FEEDS.values()], []


def raise_if_refused(_arguments: list[Any]) -> None:
    """Does nothing, since the survey has shown that ONNX Runtime takes the model."""


def value_info(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return onnx.helper.make_tensor_sequence_value_info(
            name, PROGRAM.element_type(value[0].dtype) if value else 1, None
        )
    return onnx.helper.make_tensor_value_info(name, PROGRAM.element_type(value.dtype), value.shape)


def run_node(node: onnx.NodeProto, feeds: dict[str, Any], _opset: int) -> list[Any]:
    """In the model's own operator sets. A type that NumPy lacks, such as int4, can go in only as a weight."""
    helper = onnx.helper
    fed = {name: x for name, x in feeds.items() if isinstance(x, list) or x.dtype.isbuiltin == 1}
    weights = [onnx.numpy_helper.from_array(x, name) for name, x in feeds.items() if name not in fed]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "g", [value_info(*pair) for pair in fed.items()], outputs, weights)
    proto = helper.make_model(graph, opset_imports=MODEL.opset_import, ir_version=max(MODEL.ir_version, 10))
    return list(shadows.plain_session(proto.SerializeToString()).run(None, fed))


def results_with(step: Callable[..., list[np.ndarray]], arguments: list[np.ndarray]) -> list[Any]:
    """`step(node, feeds, opset)` gives what stands for a node's results."""

    def exact_step(node: onnx.NodeProto, feeds: dict[str, Any]) -> list[Any]:
        return run_node(node, feeds, 0)

    def own_step(node: onnx.NodeProto, feeds: dict[str, Any]) -> list[Any]:
        # Every mode gets the same recorded value, and quantizes it alike unless its kernel divides in another way.
        # That is an inner step of the op, and only the shadows of that kind allow for it.
        is_quantizer = "Quantize" in node.op_type and node.input[0].startswith(RECORDED)
        if is_quantizer and SOURCE.get("kind") == "noisy":
            return exact_step(node, feeds)
        return step(node, feeds, 0)

    graph, walk = MODEL.graph, Walk(own_step, exact_step)
    names = [value.name for value in graph.output]
    calls = [dict(zip(names, walk.outputs_of(graph, dict(zip(FEEDS, arguments)))))]
    calls += [dict(zip(names, walk.outputs_of(graph, feeds))) for feeds in LATER_FEEDS]
    return observed(calls if LATER_FEEDS else calls * PLAN["calls"])


PROGRAM.session = session
vars(shadows).update(raise_if_refused=raise_if_refused, run_node=run_node, results_with=results_with)
