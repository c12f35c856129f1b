"""PyTorch's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.calls import may_compile_twice, run_by_caller
from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.graph.regions import final_gradients
from fuzzer.targets.emit.source import runtime_file, runtime_module
from fuzzer.targets.frameworks.instruments import listing_in, probe_in
from fuzzer.targets.frameworks.torch.autograd import changes_autograd
from fuzzer.targets.frameworks.torch.backends import EXPORTED, TRACED, has_break, torch_compile
from fuzzer.targets.mode import (
    UNCOMPILED,
    Code,
    Compilation,
    Contract,
    Execution,
    Instruments,
    Mode,
    Needs,
    Options,
    Scheduling,
    Screening,
    Switch,
)

# The scheduler merges no two loops, and puts no epilogue into a template.
_NO_LOOP_FUSION = {"max_fusion_size": 1, "epilogue_fusion": False}
# A value that reads several buffers is also stored at once. No option does that for a value that reads only one.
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
    "fusion": ("loop fusion (max_fusion_size)", _NO_LOOP_FUSION),
    "vectorization": ("vectorization (cpp.simdlen)", {"cpp.simdlen": 1}),
}
_GRAPH_PASSES = ("pre_grad_passes", "joint_graph_passes", "post_grad_passes")
_OF_GRAPHS = ("pattern", "pass", "decomposition")
_OF_OPS = ("decomposition", "lowering")
# By the id of a switch, the parts behind it.
_PART_KINDS = {
    "inductor.joint_graph_constant_folding": ("pattern", "pass"),
    "inductor.pattern_matcher": ("pattern", "pass"),
    **{f"bisector.{stage}_passes": _OF_GRAPHS for stage in ("pre_grad", "joint_graph", "post_grad")},
    "inductor.constant_and_index_propagation": _OF_OPS,
    "inductor.vectorization": ("lowering",),
    "bisector.lowerings": _OF_OPS,
    "bisector.decomposition": ("decomposition",),
}
# Programs of several kernels are costly, so they go to the modes that merge loops.
_MORE_FUSION = {"fusion": 45}
_WITHOUT_LOOPS = {"fusion": 1, "large-fusion": 0, "twins": 0}  # twins need the caches of a whole compile
THREADS = 4
WARMUP = runtime_module(__package__, "warmup")
# These short cuts suit a mode whose kernels cannot wait to be compiled together.
CHEAPER_COMPILES = "\n".join(runtime_module(__package__, name) for name in ("cheap_cpp", "less_python"))
_SHORT_CUTS = "\n".join(
    [
        f"joint_compile = {runtime_module(__package__, 'joint_compile')}",
        f"before_run = {runtime_module(__package__, 'taking_turns')}.before_run",
        "Deferred, catch_up = joint_compile.Deferred, joint_compile.catch_up",
        CHEAPER_COMPILES,
    ]
)
_STAGES = (("Dynamo", "eager"), ("AOTAutograd", "aot_eager"), ("Inductor", ""))
_INDUCTOR = Mode(
    "",
    "",
    torch_compile(),
    listing=listing_in(__package__),
    variant_of="inductor",
    needs=Needs(cpp_compiler=True),
    execution=Execution(WARMUP, timeout=180),
    screening=Screening(_SHORT_CUTS, defers=True),
    instruments=Instruments(probe_in(__package__), runtime_module(__package__, "parts"), _STAGES),
)


def inductor(name: str, about: str, options: Options, scheduling: Scheduling, setup: str = "", **fields: Any) -> Mode:
    """Gives a mode of Inductor with its switches. `fields` replace those of a plain torch.compile."""
    mode = replace(_INDUCTOR, name=name, about=about, scheduling=scheduling, **fields)
    mode = mode.with_options(options).with_setup(setup)
    switches = [
        *_without_caches(mode),
        *(_without_options(mode, id_, label, off) for id_, (label, off) in _OPTIONS_OFF.items()),
        *(_without_subsystem(mode, "inductor", passes) for passes in _GRAPH_PASSES),
        _without_inlining(mode),
        _without_subsystem(mode, "inductor", "lowerings"),
        _without_subsystem(mode, "aot_eager_decomp_partition", "decomposition"),
    ]
    return mode.with_switches(replace(one, part_kinds=_PART_KINDS.get(one.id, ())) for one in switches)


def in_inductor(*files: str) -> list[str]:
    return [f"torch/_inductor/{file}" for file in files]


def scheduled(weight: float, first_job_seconds: float = 15, **fields: Any) -> Scheduling:
    """Inductor's first job takes longer than other modes'."""
    return Scheduling(weight, first_job_seconds=first_job_seconds, **fields)


def _without_caches(mode: Mode) -> list[Switch]:
    """These come first, since CompilerBisector turns both caches off too. AOTAutograd's cache needs Inductor's."""
    setup = "from torch._functorch import config\nconfig.enable_autograd_cache = False"
    switches = [
        Switch("caches.autograd", "AOTAutograd's cache (enable_autograd_cache)", mode.with_setup(setup)),
        Switch("caches.fx_graph", "Inductor's cache (fx_graph_cache)", mode.with_options({"fx_graph_cache": False})),
    ]
    return [replace(switch, matters_for=may_compile_twice) for switch in switches]


def _without_options(mode: Mode, id_: str, label: str, off: Options) -> Switch:
    devices = ("cpu",) if any(name.startswith("cpp.") for name in off) else ("cpu", "cuda")
    return Switch(f"inductor.{id_}", f"Inductor's {label}", replace(mode.with_options(off), devices=devices))


def _without_inlining(mode: Mode) -> Switch:
    """Gives every op a loop of its own. That also hides many faults of the graph passes, so it is tried after them."""
    unfused = mode.with_options(_NO_FUSION).with_setup(runtime_module(__package__, "no_inlining"))
    return Switch("inductor.inlining", "Inductor's fusion of ops into the loops that read them", unfused)


def _without_subsystem(mode: Mode, backend: str, subsystem: str) -> Switch:
    disable = f"{runtime_module(__package__, 'bisector')}.disable_subsystem({backend!r}, {subsystem!r})"
    return Switch(f"bisector.{subsystem}", f"CompilerBisector's {subsystem}", mode.with_setup(disable))


def _cuda_graphs() -> Mode:
    mode = inductor(
        "cuda_graphs",
        "Inductor with CUDA graphs",
        {"triton.cudagraphs": True},
        scheduled(1),
        build=torch_compile(wrapper="copying_outputs"),
        devices=("cuda",),
        contract=Contract(refuses=_writes_to_an_input, refusals="Inductor made no CUDA graph"),
    )
    return mode.with_switches([Switch("cuda_graphs", "CUDA graphs", replace(mode, build=_INDUCTOR.build))])


def _writes_to_an_input(graph: Graph) -> str | None:
    if run_by_caller(graph.nodes):
        return "a CUDA graph reuses the memory of its outputs, so the caller gets only copies of them"
    is_written = Memory(graph.nodes).written.intersection(node.name for node in graph.inputs)
    return "Inductor makes no CUDA graph of a function that writes to an input" if is_written else None


def _screen(name: str, about: str, build: Compilation, *, is_for_native_calls: bool = False) -> Mode:
    """A screen has Inductor's short cuts too, so that the two share a warm runner."""
    return Mode(
        name,
        f"{about}; a screen for inductor",
        build,
        needs=_INDUCTOR.needs,
        execution=Execution(WARMUP),
        scheduling=Scheduling(3, is_extra=True, is_for_native_calls=is_for_native_calls, family_weights=_WITHOUT_LOOPS),
        screening=replace(_INDUCTOR.screening, screens_for="inductor"),
        instruments=Instruments(parts=_INDUCTOR.instruments.parts),
    )


def _passes_only(_options: Options, graph: Graph) -> Code:
    function, statements = torch_compile(backend="passes_only").code(graph)
    return Code(function, runtime_file(__package__, "passes_only").then(statements))


def not_exportable(graph: Graph) -> str | None:
    if graph.gradients:
        return "a decomposed program is for inference"
    if has_break(graph) or any(node.type.is_python for node in graph.inputs):
        return "a program is one graph, whose Python numbers are constants"
    if run_by_caller(graph.nodes):
        return "an exported program is functional, so its outputs need not share memory as eager's do"
    is_aliased = any(node.op == "argument" for node in graph.ops) and any(node.is_write for node in graph.ops)
    return "export takes its arguments to share no memory" if is_aliased else None


def _not_traceable(graph: Graph) -> str | None:
    if not graph.is_portable:
        return "a trace fixes whatever Python decided, and a native call may decide anything there"
    # A gradient that the graph goes on to use is taken with torch.func.vjp.
    if any(node.is_transform for node in graph.ops) or final_gradients(graph) != graph.gradients:
        return "a trace records neither control flow nor the transforms of torch.func"
    if changes_autograd(graph):
        return "a trace records no hook, no backward in Python, and no change of grad mode or of autocast"
    written = Memory(graph.nodes).written
    is_changed = any(node.op == "constant" and node.name in written for node in graph.nodes)
    return "a trace keeps one copy of each constant, so none may be written" if is_changed else None


def _dynamo() -> Mode:
    mode = Mode(
        "dynamo",
        "Dynamo alone, with the eager back end",
        torch_compile(dynamic=None, backend='"eager"'),
        devices=("cpu",),
        execution=Execution('import torch\ntorch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))'),
        scheduling=Scheduling(2, pack=1, first_job_seconds=8, is_extra=True, is_for_objects=True),
        screening=Screening(runtime_module(__package__, "less_python")),
        contract=Contract(refusals="Dynamo compiled no part of this function"),
        instruments=Instruments(stages=_STAGES[:1]),
    ).existing_for("torch/_dynamo/side_effects.py")
    static = mode.with_setup("import torch._dynamo\ntorch._dynamo.config.automatic_dynamic_shapes = False")
    label = "Dynamo's symbolic sizes and numbers (automatic_dynamic_shapes)"
    return mode.with_switches([Switch("dynamo.automatic_dynamic", label, static, matters_for=_has_further_calls)])


def _has_further_calls(graph: Graph) -> bool:
    return len(graph.calls) > 1


DYNAMO = _dynamo()
_THREADED = replace(_INDUCTOR.execution, threads=THREADS)
MODES = (
    Mode("eager", "op by op", UNCOMPILED),
    Mode(
        "aot_eager",
        "traced by Dynamo and functionalized, without code generation",
        torch_compile(backend='"aot_eager"'),
        execution=Execution("import torch._dynamo, torch._functorch.aot_autograd"),
        scheduling=Scheduling(
            0.5, pack=8, family_weights={**_WITHOUT_LOOPS, "autograd": 50, "custom-ops": 10, "views": 60, "objects": 12}
        ),
        instruments=Instruments(parts=_INDUCTOR.instruments.parts, stages=_STAGES[:2]),
    ).existing_for("torch/_functorch/_aot_autograd/runtime_wrappers.py"),
    Mode(
        "aot_default_partition",
        "aot_eager with the partitioner that a custom back end gets by default",
        torch_compile(backend='"aot_eager_default_partitioner"'),
        variant_of="aot_eager",
        execution=Execution("import torch._dynamo, torch._functorch.aot_autograd"),
        scheduling=Scheduling(
            0.25, pack=4, is_extra=True, native_factor=0.5, family_weights={**_WITHOUT_LOOPS, "autograd": 300}
        ),
        instruments=Instruments(stages=_STAGES[:2]),
    ).existing_for("torch/_functorch/partitioners.py"),
    inductor(
        "inductor", "torch.compile's default", {}, scheduled(4, family_weights={**_MORE_FUSION, "objects": 0.5})
    ).existing_for(*in_inductor("lowering.py", "scheduler.py", "codegen/cpp.py"), "torch/_functorch/partitioners.py"),
    inductor(
        "inductor_dynamic",
        "Inductor with symbolic sizes",
        {},
        scheduled(1.5, first_job_seconds=30),
        build=torch_compile(dynamic=True),
        contract=Contract(is_dynamic=True),
    ).existing_for(*in_inductor("sizevars.py")),
    inductor(
        "inductor_unfused",
        "Inductor with fusion off",
        {**_NO_FUSION, "pattern_matcher": False},
        scheduled(0.4, family_weights=_WITHOUT_LOOPS),
    ),
    # Loop tails and masks follow the vector width, so some bugs of one width never show at the other.
    inductor(
        "inductor_avx2",
        "Inductor with 256-bit vectors, as on a CPU without AVX-512",
        {"cpp.simdlen": 256},
        scheduled(2, family_weights=_MORE_FUSION),
        devices=("cpu",),
        needs=Needs(cpp_compiler=True, cpu_feature="avx512f"),
    ),
    # Graphs are small, so loops are split among threads from a smaller size than by default.
    inductor(
        "inductor_threads",
        f"Inductor on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        scheduled(0.4, family_weights=_MORE_FUSION),
        f"torch.set_num_threads({THREADS})",
        execution=_THREADED,
        devices=("cpu",),
    ),
    inductor(
        "deterministic",
        f"Inductor with deterministic algorithms, on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        scheduled(0.25),
        f"torch.set_num_threads({THREADS})\ntorch.use_deterministic_algorithms(True)",
        execution=_THREADED,
        contract=Contract(is_deterministic=True, refusals="does not have a deterministic implementation"),
    ),
    inductor(
        "max_autotune",
        "Inductor, choosing among its own and library kernels",
        {"max_autotune": True},
        scheduled(0.25, first_job_seconds=30, family_weights={"inference": 60}, native_factor=0.5),
    ).existing_for(*in_inductor("select_algorithm.py", "codegen/cpp_bmm_template.py")),
    _cuda_graphs(),
    Mode(
        "export",
        "torch.export, decomposed to the core operator set",
        EXPORTED,
        execution=Execution("import torch._dynamo, torch._export, torch.export._trace"),
        contract=Contract(refuses=not_exportable),
        scheduling=Scheduling(0.5, pack=8, family_weights=_WITHOUT_LOOPS),
    ),
    Mode(
        "torchscript",
        "torch.jit.trace, run until it is optimized",
        TRACED,
        contract=Contract(refuses=_not_traceable, removed="module 'torch.jit' has no attribute 'trace'"),
        scheduling=Scheduling(0.5, pack=1),
    ),
    _screen(
        "inductor_passes", "Inductor's graph passes without code generation", Compilation(_passes_only)
    ).existing_for(*in_inductor("fx_passes/joint_graph.py", "fx_passes/post_grad.py", "fx_passes/reinplace.py")),
    _screen(
        "decomposed",
        "Inductor's decompositions, run eagerly",
        Compilation(Code("model", runtime_file(__package__, "decomposed").text.strip()), wrapper="decomposing"),
        is_for_native_calls=True,
    ).existing_for(*in_inductor("decomposition.py"), "torch/_decomp/decompositions.py"),
)
