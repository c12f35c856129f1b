"""Notes the nodes that Grappler made or changed."""

import re
from collections.abc import Callable
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from fuzzer.targets.child.probe import Probe

# A node that Grappler makes is named after its stage, and after the node that it replaces.
NAME = re.compile(r"(\w+/(?:[A-Za-z]+_(?=[A-Za-z]))?)?([A-Za-z0-9]*(?:_\d+)?)")


def start(probe: Probe) -> Callable[[], None]:
    written: dict[str, tuple[str, int]] = {}

    def made(graph: Any, op: Any, *_: Any, **__: Any) -> None:
        context.enable_run_metadata()  # only now, since it fixes the number of threads
        if op.name not in written:
            written[op.name] = (op.type, probe.current_line())

    def done() -> None:
        if not written:
            return
        optimized = context.export_run_metadata().function_graphs
        context.disable_run_metadata()
        for node in (node for graph in optimized for node in graph.post_optimization_graph.node):
            stage, name = NAME.findall(node.name)[0]
            before, line = written.get(node.name) or written.get(name) or (node.op, 0)
            if (before != node.op or node.name not in written) and node.op not in ("_Arg", "_Retval"):
                fused = b"+".join(node.attr["fused_ops"].list.s).decode()
                probe.note(f"rewrite {'' if node.name in written else stage}{before}>{node.op} {fused}", line)

    probe.spy(ops.Graph, "_create_op_helper", after=made)
    return done
