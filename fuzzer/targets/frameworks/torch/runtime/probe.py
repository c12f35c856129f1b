"""Notes the patterns that Inductor matched, what its scheduler decided, and the kernels and loops that it made."""

import functools
import re
from typing import Any

from torch._inductor import pattern_matcher, scheduler
from torch._inductor.codegen import common, cpp, cpp_utils, simd
from torch._inductor.dependencies import WeakDep
from torch._inductor.virtualized import V

from fuzzer.targets.child.probe import Probe


def note_origins(probe: Probe, nodes: Any, text: str) -> None:
    """Notes the text for the lines of the program that these FX nodes come from."""
    for line in {line for node in nodes for line in re.findall(r'program>", line (\d+)', node.stack_trace or "")}:
        probe.note(text, int(line))


def kind_of(group: Any) -> str:
    """Describes a node of the scheduler by the little that its decisions depend on."""
    if group.is_template():
        return "template"
    kind = "reduction" if group.is_reduction() else "pointwise"
    if isinstance(group, cpp.OuterLoopFusedSchedulerNode):
        kind = "outer loops"
    return f"writing {kind}" if any(buffer.get_mutations() for buffer in group.get_outputs()) else kind


def watch_scheduler(probe: Probe) -> None:
    candidates: list[Any] = []  # the pair of nodes that the scheduler is asking about

    def note(group: Any, text: str) -> None:
        note_origins(probe, group.get_nodes()[0].node.origins, text)

    def asked(_self: Any, first: Any, second: Any, *_: Any, **__: Any) -> None:
        candidates[:] = first, second

    def refused(_self: Any, reason: str, *_: Any) -> None:
        if candidates:
            first, second = candidates
            note(second, f"not fused {kind_of(first)} + {kind_of(second)}: {reason}")

    def fused(self: Any, first: Any, second: Any) -> None:
        how = "vertically" if first.get_operation_names() & second.ancestors else "horizontally"
        if self.can_fuse_vertical_outer_loop(first, second):
            how = "in outer loops"
        elif not (first.is_reduction() or second.is_reduction()) and first.group != second.group:
            how += " with new ranges"
        if any(isinstance(dep, WeakDep) and dep.name in first.get_buffer_names() for dep in second.unmet_dependencies):
            how += " across a weak dependency"
        note(second, f"fused {kind_of(first)} + {kind_of(second)} {how}")

    def merged_outer_loops(self: Any, proxies: Any) -> None:
        kinds = " ".join(sorted({type(proxy.kernels[0]).__name__ for proxy in proxies}))
        context = V.local_buffer_context
        buffers = min(len(context.local_buffers), 2) if isinstance(context, cpp_utils.LocalBufferContext) else 0
        note(self, f"outer loops of depth {self.outer_loop_fusion_depth} around {kinds}, {buffers} local buffers")

    def changed_loops(self: Any, *_: Any, **keywords: Any) -> None:
        if keywords.get("recompute_sizes_body_func"):
            note(self, f"split the loop of a {kind_of(self)}")

    def reused(_self: Any, source: str, target: str) -> None:
        producer, consumer = (V.graph.scheduler.name_to_buf.get(name) for name in (source, target))
        if producer and consumer:
            group = V.graph.scheduler.get_fused_node(consumer.defining_op)
            note(consumer.defining_op, f"{kind_of(group)} reuses a {type(producer.node).__name__} in place")

    probe.spy(scheduler.Scheduler, "can_fuse", before=asked)
    probe.spy(scheduler.WhyNoFuse, "__call__", before=refused)
    probe.spy(cpp.CppScheduling, "fuse", before=fused)
    probe.spy(cpp.OuterLoopFusedSchedulerNode, "merge_outer_fusion_kernels", before=merged_outer_loops)
    probe.spy(scheduler.SchedulerNode, "recompute_size_and_body", before=changed_loops)
    probe.spy(scheduler.SchedulerNode, "apply_new_loop_order", before=lambda self, _: note(self, "reordered loops"))
    probe.spy(common.KernelArgs, "make_inplace", before=reused)


def start(probe: Probe) -> None:
    note_at = functools.partial(note_origins, probe)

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
    watch_scheduler(probe)
