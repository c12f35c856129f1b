"""Notes the patterns that Inductor matched, and the kernels and loops that it made."""

import re
from typing import Any

from torch._inductor import pattern_matcher, scheduler
from torch._inductor.codegen import cpp, simd

from fuzzer.targets.child.probe import Probe


def start(probe: Probe) -> None:
    def note_at(nodes: Any, text: str) -> None:
        for line in {line for node in nodes for line in re.findall(r'program>", line (\d+)', node.stack_trace or "")}:
            probe.note(text, int(line))

    def matched(entry: Any, match: Any, *_: Any) -> None:
        name = getattr(entry, "pattern_name", None) or getattr(getattr(entry, "handler", None), "__name__", "")
        note_at(match.nodes, f"pattern {name} {match.output_node().target}")

    def scheduled(self: Any) -> None:
        for buffer in (node.node for group in self.nodes for node in group.get_nodes()):
            kind = getattr(buffer, "python_kernel_name", None) or type(buffer).__name__
            note_at(buffer.origins, f"kernel {kind} in place" if buffer.get_mutation_names() else f"kernel {kind}")

    def generated(self: Any, nodes: Any) -> None:
        kinds = " ".join(sorted({type(kernel).__name__ for kernel in self.kernels}))
        for buffer in (node.node for node in nodes):
            note_at(buffer.origins, f"loop {kinds} {buffer.get_reduction_type()} {buffer.get_dtype()}")

    def generated_triton(self: Any, schedule: Any, kernel: Any) -> None:
        kind = f"Triton{len(kernel.range_trees)}d{' persistent' if kernel.persistent_reduction else ''}"
        for buffer in (node.node for node in schedule if hasattr(node, "node")):
            note_at(buffer.origins, f"loop {kind} {buffer.get_reduction_type()} {buffer.get_dtype()}")

    for entry in pattern_matcher.PatternEntry.__subclasses__():
        probe.spy(entry, "apply", before=matched)
    probe.spy(scheduler.Scheduler, "codegen", before=scheduled)
    probe.spy(cpp.CppKernelProxy, "codegen_nodes", after=generated)
    probe.spy(simd.SIMDScheduling, "codegen_node_schedule_with_kernel", after=generated_triton)
