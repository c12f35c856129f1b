"""PyTorch's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.targets.framework import Mode
from fuzzer.targets.frameworks.torch.packs import SHORT_CUTS

# Inductor probes the CPU in subprocesses, and sets up much else on its first compile. Doing both in the fork server
# saves every fresh runner several seconds. A GPU rules the compile out, since it would start CUDA before the fork.
# The probes are kept for later campaigns; kernels go to the runner's scratch folder, which is emptied as it grows.
_WARMUP = """
import os
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ["MISFUSE_CACHE"], "inductor-probes")
import torch, torch._inductor.compile_fx, torch._inductor.cpu_vec_isa
torch._inductor.cpu_vec_isa.pick_vec_isa()
if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
    torch.compile(lambda x: x + 1)(torch.ones(32))
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["MISFUSE_SCRATCH"]
"""
# Every value is stored as soon as it is made, and no two loops are merged.
_NO_FUSION = {"max_fusion_size": 1, "realize_opcount_threshold": 0, "epilogue_fusion": False}
_OPTIONS_OFF: dict[str, dict[str, Any]] = {
    "joint_graph_constant_folding": {"joint_graph_constant_folding": False},
    "pattern_matcher": {"pattern_matcher": False},
    "constant_and_index_propagation": {"constant_and_index_propagation": False},
    "layout_optimization": {"layout_optimization": False},
    "buffer reuse (inplace_buffers, allow_buffer_reuse)": {"inplace_buffers": False, "allow_buffer_reuse": False},
    "fusion (max_fusion_size, realize_opcount_threshold)": _NO_FUSION,
    "vectorization (cpp.simdlen)": {"cpp.simdlen": 1},
}
_BISECTOR_SUBSYSTEMS = (
    ("inductor", "pre_grad_passes"),
    ("inductor", "joint_graph_passes"),
    ("inductor", "post_grad_passes"),
    ("inductor", "lowerings"),
    ("aot_eager_decomp_partition", "decomposition"),
)
_BISECTOR = """import os
from torch._inductor import compiler_bisector
os.environ.update(TORCH_BISECT_BACKEND="{}", TORCH_BISECT_SUBSYSTEM="{}", TORCH_BISECT_MAX="-1")
compiler_bisector.get_env_val.cache_clear()
compiler_bisector.CompilerBisector.bisection_enabled = True
"""
THREADS = 4
# Both record the function by running it, so they are given copies, and record it again for other shapes.
_RECORDED = """programs = {{}}

def compiled(*xs):
    shapes = tuple(x.shape for x in xs)
    if shapes not in programs:
        copies = tuple(x.detach().clone().requires_grad_(x.requires_grad) for x in xs)
        programs[shapes] = {}
    return programs[shapes](*xs)

return compiled"""
_EXPORT = """class Model(torch.nn.Module):
    def forward(self, *xs):
        return model(*xs)

""" + _RECORDED.format("torch.export.export(Model(), copies).run_decompositions().module()")
_TORCHSCRIPT = _RECORDED.format("torch.jit.trace(lambda *xs: tuple(model(*xs)), copies, check_trace=False)")
_LISTING = """from torch._inductor.utils import run_and_get_code
modules = run_and_get_code(compiled, *arguments)[1]
# Before the first kernel there are only imports, and after the runner a benchmark.
return "\\n".join(code.split("\\n\\n\\n", 1)[-1].partition("\\nrunner = ")[0] for code in modules)"""
_PROBE = """import re
from torch._inductor import pattern_matcher, scheduler
from torch._inductor.codegen import cpp

def note_at(nodes, text):
    for line in {line for node in nodes for line in re.findall(r'program>", line (\\d+)', node.stack_trace or "")}:
        note(text, int(line))

def matched(entry, match, *_):
    name = getattr(entry, "pattern_name", None) or getattr(getattr(entry, "handler", None), "__name__", "")
    note_at(match.nodes, "pattern %s %s" % (name, match.output_node().target))

def scheduled(self):
    for node in (one for group in self.nodes for one in group.get_nodes()):
        kind = getattr(node.node, "python_kernel_name", None) or type(node.node).__name__
        note_at(node.node.origins, "kernel %s%s" % (kind, " in place" * bool(node.node.get_mutation_names())))

def generated(self, nodes):
    kinds = " ".join(sorted({type(kernel).__name__ for kernel in self.kernels}))
    for buffer in (node.node for node in nodes):
        note_at(buffer.origins, "loop %s %s %s" % (kinds, buffer.get_reduction_type(), buffer.get_dtype()))

for entry in pattern_matcher.PatternEntry.__subclasses__():
    spy(entry, "apply", before=matched)
spy(scheduler.Scheduler, "codegen", before=scheduled)
spy(cpp.CppKernelProxy, "codegen_nodes", after=generated)
"""


def _compiled(arguments: str, before: str = "") -> str:
    # Without the reset Dynamo reaches its recompile limit, and without fullgraph a break: either would run eagerly.
    return f"{before}torch.compiler.reset()\nreturn torch.compile(model, fullgraph=True, {arguments})"


def _inductor(name: str, about: str, options: dict[str, Any], before: str = "", **fields: Any) -> Mode:
    def build(more: dict[str, Any]) -> str:
        chosen = {**options, **more}
        return _compiled(f"dynamic={fields.get('dynamic', False)}" + (f", options={chosen}" if chosen else ""), before)

    mode = Mode(
        name,
        about,
        build({}),
        warmup=_WARMUP + SHORT_CUTS,
        probe=_PROBE,
        with_options=build,
        listing=_LISTING,
        needs_compiler=True,
        timeout=180,
        needs_own_process=bool(before),
        **fields,
    )
    switches = [replace(mode, name=f"Inductor's {what}", build=build(off)) for what, off in _OPTIONS_OFF.items()]
    switches += [
        replace(
            mode,
            name=f"CompilerBisector's {part[1]}",
            build=_BISECTOR.format(*part) + mode.build,
            needs_own_process=True,
        )
        for part in _BISECTOR_SUBSYSTEMS
    ]
    return replace(mode, switches=tuple(one for one in switches if one.build != mode.build))


def _with_copied_outputs(build: str) -> str:
    """A CUDA graph is documented to write each call's outputs over the last one's."""
    return build.replace("return ", "replayed = ") + "\nreturn lambda *xs: [y.clone() for y in replayed(*xs)]"


def _not_exportable(graph: Graph) -> str | None:
    if graph.gradients:
        return "a decomposed program is for inference"
    is_aliased = any(node.op == "argument" for node in graph.ops) and any(node.is_write for node in graph.ops)
    return "export takes its arguments to share no memory" if is_aliased else None


def _not_traceable(graph: Graph) -> str | None:
    written = Memory(graph.nodes).written
    is_changed = any(node.op == "constant" and node.name in written for node in graph.nodes)
    return "a trace keeps one copy of each constant, so none may be written" if is_changed else None


_CUDA_GRAPHS = _inductor("cuda_graphs", "Inductor with CUDA graphs", {"triton.cudagraphs": True}, devices=("cuda",))
_CUDA_GRAPH_SWITCHES = (replace(_CUDA_GRAPHS, name="CUDA graphs", build=_compiled("dynamic=False"), switches=()),)

MODES = (
    Mode("eager", "op by op", "return model"),
    Mode(
        "aot_eager",
        "traced by Dynamo and functionalized, without code generation",
        _compiled('dynamic=False, backend="aot_eager"'),
        warmup="import torch._dynamo, torch._functorch.aot_autograd",
        pack=8,
        weight=0.5,
    ),
    _inductor("inductor", "torch.compile's default", {}, weight=4),
    _inductor("inductor_dynamic", "Inductor with symbolic sizes", {}, dynamic=True, weight=2),
    _inductor("inductor_unfused", "Inductor with fusion off", {**_NO_FUSION, "pattern_matcher": False}, weight=0.75),
    # Loop tails and masks follow the vector width, so some bugs of one width never show at the other.
    _inductor(
        "inductor_avx2",
        "Inductor with 256-bit vectors, as on a CPU without AVX-512",
        {"cpp.simdlen": 256},
        weight=1.5,
        devices=("cpu",),
        cpu_feature="avx512f",
    ),
    # Graphs are small, so loops are split among threads from a smaller size than by default.
    _inductor(
        "inductor_threads",
        f"Inductor on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        f"torch.set_num_threads({THREADS})\n",
        weight=0.75,
        threads=THREADS,
        devices=("cpu",),
    ),
    _inductor(
        "deterministic",
        f"Inductor with deterministic algorithms, on {THREADS} threads",
        {"cpp.min_chunk_size": 8},
        f"torch.set_num_threads({THREADS})\ntorch.use_deterministic_algorithms(True)\n",
        weight=0.5,
        threads=THREADS,
        deterministic="does not have a deterministic implementation",
    ),
    _inductor(
        "max_autotune", "Inductor, choosing among its own and library kernels", {"max_autotune": True}, weight=0.5
    ),
    replace(_CUDA_GRAPHS, build=_with_copied_outputs(_CUDA_GRAPHS.build), switches=_CUDA_GRAPH_SWITCHES),
    Mode(
        "export",
        "torch.export, decomposed to the core operator set",
        _EXPORT,
        warmup="import torch._dynamo, torch._export, torch.export._trace",
        refuses=_not_exportable,
        pack=8,
        weight=0.5,
    ),
    Mode(
        "torchscript",
        "torch.jit.trace, run until it is optimized",
        _TORCHSCRIPT,
        removed="module 'torch.jit' has no attribute 'trace'",
        refuses=_not_traceable,
        pack=1,
        weight=0.25,
    ),
)
