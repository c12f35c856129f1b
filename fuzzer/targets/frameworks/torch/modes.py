"""PyTorch's modes, and the switches that blame tries in each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Mode, Switch
from fuzzer.targets.frameworks.switches import with_switches

# Every value is stored as soon as it is made, and no two loops are merged.
_NO_FUSION = {"max_fusion_size": 1, "realize_opcount_threshold": 0, "epilogue_fusion": False}
# By the id of each switch: its label, and the options that turn it off.
_OPTIONS_OFF: dict[str, tuple[str, dict[str, Any]]] = {
    **{
        name: (name, {name: False})
        for name in (
            "joint_graph_constant_folding",
            "pattern_matcher",
            "constant_and_index_propagation",
            "layout_optimization",
        )
    },
    "buffer_reuse": (
        "buffer reuse (inplace_buffers, allow_buffer_reuse)",
        {"inplace_buffers": False, "allow_buffer_reuse": False},
    ),
    "fusion": ("fusion (max_fusion_size, realize_opcount_threshold)", _NO_FUSION),
    "vectorization": ("vectorization (cpp.simdlen)", {"cpp.simdlen": 1}),
}
_BISECTOR_SUBSYSTEMS = (
    ("inductor", "pre_grad_passes"),
    ("inductor", "joint_graph_passes"),
    ("inductor", "post_grad_passes"),
    ("inductor", "lowerings"),
    ("aot_eager_decomp_partition", "decomposition"),
)
_OF_OPS = ("decomposition", "lowering")
# By the id of a switch, the parts behind it.
_PART_KINDS = {
    "inductor.pattern_matcher": ("pattern",),
    **{f"bisector.{stage}_passes": ("pattern", "decomposition") for stage in ("pre_grad", "joint_graph", "post_grad")},
    "inductor.constant_and_index_propagation": _OF_OPS,
    "inductor.vectorization": ("lowering",),
    "bisector.lowerings": _OF_OPS,
    "bisector.decomposition": ("decomposition",),
}
THREADS = 4
Form = Callable[[dict[str, Any]], str]
_LISTING = runtime_file(__package__, "listing").then("return generated_code(compiled, *arguments)")
_PROBE = runtime_file(__package__, "probe").text
WARMUP = runtime_file(__package__, "warmup").text
_SHORT_CUTS = "".join(runtime_file(__package__, name).text for name in ("joint_compile", "cheap_cpp", "less_python"))


def compiled(arguments: str, before: str = "", around: str = "{}") -> str:
    # Without the reset Dynamo reaches its recompile limit, and without fullgraph a break: either would run eagerly.
    function = around.format(f"torch.compile(model, fullgraph=True, {arguments})")
    return f"{before}torch.compiler.reset()\nreturn {function}"


def inductor(
    name: str, about: str, options: dict[str, Any], before: str = "", *, form: Form | None = None, **fields: Any
) -> Mode:
    """`form` gives the build from Inductor's options, where that is more than a plain torch.compile."""

    def build(more: dict[str, Any]) -> str:
        chosen = {**options, **more}
        if form:
            return form(chosen)
        return compiled(f"dynamic={fields.get('dynamic', False)}" + (f", options={chosen}" if chosen else ""), before)

    mode = Mode(
        name,
        about,
        build({}),
        warmup=WARMUP,
        probe=_PROBE,
        short_cuts=_SHORT_CUTS,
        defers=True,
        adapt=_allowing_breaks,
        with_options=build,
        listing=_LISTING,
        parts=runtime_file(__package__, "parts").text,
        needs_compiler=True,
        first_block_seconds=30 if fields.get("dynamic") else 15,
        timeout=180,
        needs_own_process=bool(before),
    )
    mode = replace(mode, **fields)
    options_off = (
        Switch(f"inductor.{id_}", f"Inductor's {label}", replace(mode, build=build(off), devices=_devices_of(off)))
        for id_, (label, off) in _OPTIONS_OFF.items()
    )
    switches = [*options_off, *(_without_subsystem(mode, *part) for part in _BISECTOR_SUBSYSTEMS)]
    return with_switches(mode, [replace(one, part_kinds=_PART_KINDS.get(one.id, ())) for one in switches])


def _devices_of(options: dict[str, Any]) -> tuple[str, ...]:
    return ("cpu",) if any(name.startswith("cpp.") for name in options) else ("cpu", "cuda")


def _without_subsystem(mode: Mode, backend: str, subsystem: str) -> Switch:
    disable = runtime_file(__package__, "bisector").then(f"disable_subsystem({backend!r}, {subsystem!r})")
    without = replace(mode, build=f"{disable}\n{mode.build}", needs_own_process=True)
    return Switch(f"bisector.{subsystem}", f"CompilerBisector's {subsystem}", without)


def _cuda_graphs() -> Mode:
    mode = inductor(
        "cuda_graphs",
        "Inductor with CUDA graphs",
        {"triton.cudagraphs": True},
        form=lambda options: compiled(f"dynamic=False, options={options}", around="copying_outputs({})"),
        devices=("cuda",),
        refuses=_writes_to_an_input,
    )
    return with_switches(mode, [Switch("cuda_graphs", "CUDA graphs", replace(mode, build=compiled("dynamic=False")))])


def _writes_to_an_input(graph: Graph) -> str | None:
    is_written = Memory(graph.nodes).written.intersection(node.name for node in graph.inputs)
    return "Inductor makes no CUDA graph of a function that writes to an input" if is_written else None


def _screen(name: str, about: str, build: str, **fields: Any) -> Mode:
    """It has Inductor's short cuts too, so that the two share a warm runner."""
    shared = {"warmup": WARMUP, "short_cuts": _SHORT_CUTS, "defers": True, "needs_compiler": True, **fields}
    return Mode(name, f"{about}; a screen for inductor", build, screens_for="inductor", is_extra=True, **shared)


def _allowing_breaks(graph: Graph, build: str) -> str:
    return build.replace("fullgraph=True", "fullgraph=False") if _has_break(graph) else build


def _has_break(graph: Graph) -> bool:
    return any(node.op == "graph_break" for node in graph.ops)


def not_exportable(graph: Graph) -> str | None:
    if graph.gradients:
        return "a decomposed program is for inference"
    if _has_break(graph) or any(node.type.is_python for node in graph.inputs):
        return "a program is one graph, whose Python numbers are constants"
    is_aliased = any(node.op == "argument" for node in graph.ops) and any(node.is_write for node in graph.ops)
    return "export takes its arguments to share no memory" if is_aliased else None


def _not_traceable(graph: Graph) -> str | None:
    if not graph.is_portable:
        return "a trace fixes whatever Python decided, and a native call may decide anything there"
    written = Memory(graph.nodes).written
    is_changed = any(node.op == "constant" and node.name in written for node in graph.nodes)
    return "a trace keeps one copy of each constant, so none may be written" if is_changed else None


MODES = (
    Mode("eager", "op by op", "return model"),
    Mode(
        "aot_eager",
        "traced by Dynamo and functionalized, without code generation",
        compiled('dynamic=False, backend="aot_eager"'),
        warmup="import torch._dynamo, torch._functorch.aot_autograd",
        adapt=_allowing_breaks,
        pack=8,
        weight=0.25,
    ),
    inductor("inductor", "torch.compile's default", {}, weight=4),
    inductor("inductor_dynamic", "Inductor with symbolic sizes", {}, dynamic=True, weight=1.5),
    inductor("inductor_unfused", "Inductor with fusion off", {**_NO_FUSION, "pattern_matcher": False}, weight=0.4),
    # Loop tails and masks follow the vector width, so some bugs of one width never show at the other.
    inductor(
        "inductor_avx2",
        "Inductor with 256-bit vectors, as on a CPU without AVX-512",
        {"cpp.simdlen": 256},
        weight=2,
        devices=("cpu",),
        cpu_feature="avx512f",
    ),
    # Graphs are small, so loops are split among threads from a smaller size than by default.
    inductor(
        "inductor_threads",
        f"Inductor on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        f"torch.set_num_threads({THREADS})\n",
        weight=0.4,
        threads=THREADS,
        devices=("cpu",),
    ),
    inductor(
        "deterministic",
        f"Inductor with deterministic algorithms, on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        f"torch.set_num_threads({THREADS})\ntorch.use_deterministic_algorithms(True)\n",
        weight=0.25,
        threads=THREADS,
        deterministic="does not have a deterministic implementation",
    ),
    inductor(
        "max_autotune",
        "Inductor, choosing among its own and library kernels",
        {"max_autotune": True},
        first_block_seconds=30,
        weight=0.25,
    ),
    _cuda_graphs(),
    Mode(
        "export",
        "torch.export, decomposed to the core operator set",
        "return recorded_per_shape(export_model)",
        warmup="import torch._dynamo, torch._export, torch.export._trace",
        refuses=not_exportable,
        pack=8,
        weight=0.5,
    ),
    Mode(
        "torchscript",
        "torch.jit.trace, run until it is optimized",
        "return recorded_per_shape(trace_model)",
        removed="module 'torch.jit' has no attribute 'trace'",
        refuses=_not_traceable,
        pack=1,
        weight=0.5,
    ),
    _screen(
        "inductor_passes",
        "Inductor's graph passes without code generation",
        runtime_file(__package__, "passes_only").then(compiled("dynamic=False, backend=passes_only")),
        adapt=_allowing_breaks,
        weight=3,
    ),
    _screen(
        "decomposed",
        "Inductor's decompositions, run eagerly",
        runtime_file(__package__, "decomposed").then("return decomposing(model)"),
        is_for_native_calls=True,
        weight=3,
    ),
)
