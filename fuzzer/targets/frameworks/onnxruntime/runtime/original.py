"""Runs the user's ONNX file itself: whole in a mode, and one node at a time for the shadows.

Importing it replaces the program's `session`, and the functions of shadows.py that read a program.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.onnxruntime.runtime import shadows
from fuzzer.targets.frameworks.onnxruntime.runtime.calling import observed
from fuzzer.targets.frameworks.onnxruntime.runtime.loader import (
    STANDARD,
    cpu_session,
    feeds_for,
    options_at,
    subgraphs_of,
    users_model,
    with_weights,
)
from fuzzer.targets.models.runtime.source import SOURCE

FEEDS = feeds_for(users_model().graph, [])
# These only move values in and out of sequences, maps and text, so they round nothing.
MOVES_ONLY = re.compile("ToSequence|FromSequence|^Sequence|Optional|ZipMap|^Constant$")


def session(level: Any, disabled: Any = ()) -> Any:
    start = PROGRAM.cuda_session if PROGRAM.DEVICE == "cuda" else cpu_session
    return start(SOURCE["path"], options_at(level), disabled)


def mode_run() -> list[Any]:
    started: Any = PROGRAM.build()
    names = [output.name for output in started.get_outputs()]
    return observed([dict(zip(names, started.run(None, FEEDS))) for _ in range(SOURCE["plan"]["calls"])])


def starting_values() -> tuple[list[Any], list[int]]:
    return [PROGRAM.to_numpy(array) for array in FEEDS.values()], []


def raise_if_refused(_arguments: list[Any]) -> None:
    """Does nothing, since the survey has shown that ONNX Runtime takes the model."""


@functools.cache
def whole_model() -> Any:
    return with_weights(users_model())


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
    proto = helper.make_model(graph, opset_imports=whole_model().opset_import, ir_version=10)
    return list(shadows.plain_session(proto.SerializeToString()).run(None, fed))


def results_with(step: Callable[..., list[np.ndarray]], arguments: list[np.ndarray]) -> list[Any]:
    """`step(node, feeds, opset)` gives what stands for a node's results."""
    graph = whole_model().graph
    outputs = dict(zip([value.name for value in graph.output], walked(step, graph, dict(zip(FEEDS, arguments)))))
    return observed([outputs] * SOURCE["plan"]["calls"])


def walked(step: Callable[..., list[np.ndarray]], graph: Any, given: dict[str, Any]) -> list[Any]:
    """The outputs of a graph or a subgraph."""
    values = {**{weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}, **given}
    for node in graph.node:
        values.update(zip(filter(None, node.output), results_of(step, node, values)))
    return [values[value.name] for value in graph.output]


def results_of(step: Callable[..., list[np.ndarray]], node: Any, values: dict[str, Any]) -> list[Any]:
    attributes = {each.name: each for each in node.attribute}
    if node.domain in STANDARD and node.op_type == "If":
        return walked(step, attributes["then_branch" if values[node.input[0]].item() else "else_branch"].g, values)
    if node.domain in STANDARD and node.op_type == "Loop":
        return looped(step, node, attributes["body"].g, values)
    if subgraphs_of(node):
        raise NotImplementedError(f"misfuse cannot follow the rounding inside {node.op_type}")
    feeds = {name: values[name] for name in node.input if name}
    if MOVES_ONLY.search(node.op_type) or any(isinstance(x, list) for x in feeds.values()):
        return run_node(node, feeds, 0)
    return step(node, feeds, 0)


def looped(step: Callable[..., list[np.ndarray]], node: Any, body: Any, values: dict[str, Any]) -> list[Any]:
    """ONNX's Loop: its body takes a count, a condition and the carried values, and may give more values to stack."""
    most, condition, *carried = (values[name] if name else None for name in node.input)
    condition = np.array(True) if condition is None else condition
    rounds: list[list[Any]] = []
    while condition.item() and (most is None or len(rounds) < most.item()):
        given = zip([value.name for value in body.input], [np.array(len(rounds), "int64"), condition, *carried])
        condition, *results = walked(step, body, {**values, **dict(given)})
        carried = results[: len(carried)]
        rounds.append(results[len(carried) :])
    if not rounds and len(node.output) > len(carried):
        raise NotImplementedError("misfuse cannot tell the shapes that a Loop of no rounds gives")
    return [*carried, *map(np.stack, zip(*rounds))]


PROGRAM.session = session
vars(shadows).update(raise_if_refused=raise_if_refused, run_node=run_node, results_with=results_with)
