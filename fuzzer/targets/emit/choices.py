"""Writes `a if k else b` so that only the side which is taken runs, and a compiler traces nothing of the other."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.native import CHOICE
from fuzzer.targets.emit.structure import Function, Statement, Step


def with_lazy_choice(steps: Sequence[Step], choice: Node, graph: Graph) -> list[Step]:
    """The last step is the choice's. A side moves into it if it is made just before, and nothing else reads it."""
    *before, last = steps
    assert isinstance(last, Statement)
    reads = [*graph.outputs, *(name for node in graph.ops for name in node.reads)]
    sides = {name: name for name in choice.reads[::2] if reads.count(name) == 1}
    for at, step in reversed(list(enumerate(before))):
        if isinstance(step, Statement) and step.targets in sides:
            sides[step.targets] = f"({step.value})"
            del before[at]
        elif not isinstance(step, Function):  # the definition of a body runs nothing, so a side may pass it
            break
    return [*before, replace(last, value=CHOICE.format(*(sides.get(name, name) for name in choice.reads)))]
