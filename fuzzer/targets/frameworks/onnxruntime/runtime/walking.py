"""Runs a user's ONNX graph one node at a time, and follows its control flow into the subgraphs."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from fuzzer.targets.frameworks.onnxruntime.runtime.loader import STANDARD, read_by, subgraphs_of

# These only move values in and out of sequences, maps and text, so they round nothing.
MOVES_ONLY = re.compile("ToSequence|FromSequence|^Sequence|Optional|ZipMap|^Constant$")
# Takes a node and its operands by name, and gives its results.
Step = Callable[[Any, dict[str, Any]], list[Any]]


class Walk:
    """`step` runs each node that may round, and `exact_step` the others."""

    def __init__(self, step: Step, exact_step: Step) -> None:
        self.step, self.exact_step = step, exact_step

    def outputs_of(self, graph: Any, given: dict[str, Any]) -> list[Any]:
        """`given` has the graph's inputs, and for a subgraph also the values around it."""
        weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
        values = {**given, **weights, **{value.name: given[value.name] for value in graph.input if value.name in given}}
        for node in graph.node:
            values.update(zip(filter(None, node.output), self.results_of(node, values)))
        return [values[value.name] for value in graph.output]

    def results_of(self, node: Any, values: dict[str, Any]) -> list[Any]:
        if not subgraphs_of(node):
            feeds = {name: values[name] for name in node.input if name}
            is_exact = MOVES_ONLY.search(node.op_type) or any(isinstance(x, list) for x in feeds.values())
            return self.exact_step(node, feeds) if is_exact else self.step(node, feeds)
        followed = {"If": self.branched, "Loop": self.looped, "Scan": self.scanned}
        if node.domain not in STANDARD or node.op_type not in followed:
            raise NotImplementedError(f"misfuse cannot follow the rounding inside {node.op_type}")
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        results = followed[node.op_type](node, attributes, values)
        if results is None:  # its body never ran, and only ONNX Runtime knows which shapes it then gives
            return self.exact_step(node, {name: values[name] for name in read_by(node) if name in values})
        return [result for name, result in zip(node.output, results) if name]

    def called(self, body: Any, operands: list[Any], values: dict[str, Any]) -> list[Any]:
        return self.outputs_of(body, {**values, **dict(zip([value.name for value in body.input], operands))})

    def branched(self, node: Any, attributes: dict[str, Any], values: dict[str, Any]) -> list[Any] | None:
        return self.called(attributes["then_branch" if values[node.input[0]].item() else "else_branch"], [], values)

    def looped(self, node: Any, attributes: dict[str, Any], values: dict[str, Any]) -> list[Any] | None:
        """A Loop's body takes a count, a condition and the carried values, and may give more values to stack."""
        most, condition, *carried = (values[name] if name else None for name in node.input)
        condition = np.array(True) if condition is None else condition
        rounds: list[list[Any]] = []
        while condition.item() and (most is None or len(rounds) < most.item()):
            count = np.array(len(rounds), "int64")
            condition, *results = self.called(attributes["body"], [count, condition, *carried], values)
            carried = results[: len(carried)]
            rounds.append(results[len(carried) :])
        return [*carried, *map(np.stack, zip(*rounds))] if rounds else None

    def scanned(self, node: Any, attributes: dict[str, Any], values: dict[str, Any]) -> list[Any] | None:
        """A Scan's body takes the carried values and one slice of each sequence, and may give more values to stack."""
        body, count = attributes["body"], attributes["num_scan_inputs"]
        if len(node.input) != len(body.input):
            raise NotImplementedError("misfuse cannot follow the rounding inside the Scan of operator set 8")

        def layout(side: str, at: int) -> tuple[int, int]:
            """The axis that a sequence runs along, and its step, which is -1 if it runs backwards."""
            axes, directions = (attributes.get(f"scan_{side}_{what}") for what in ("axes", "directions"))
            return axes[at] if axes else 0, -1 if directions and directions[at] else 1

        carried, sequences = [values[name] for name in node.input[:-count]], []
        for at, name in enumerate(node.input[-count:]):
            axis, step = layout("input", at)
            sequences.append(np.moveaxis(values[name], axis, 0)[::step])
        rounds = []
        for slices in zip(*sequences):
            results = self.called(body, [*carried, *map(np.array, slices)], values)
            carried = results[: len(carried)]
            rounds.append(results[len(carried) :])
        stacks = []
        for at, parts in enumerate(zip(*rounds)):
            axis, step = layout("output", at)
            stacks.append(np.stack(parts[::step], axis))
        return [*carried, *stacks] if rounds else None
