"""Apache TVM, through Relax. `model` emits one dataflow block."""

from collections.abc import Sequence

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import HALVES
from fuzzer.targets.allowances import NEGATIVE, SIGN_OF_NAN, SOFTPLUS_THRESHOLD, Allowance
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.emit.source import runtime_module as runtime_module
from fuzzer.targets.framework import Autodiff, CudaSupport, Framework, IssueForm, Process, Writing
from fuzzer.targets.framework import Installation as Installation
from fuzzer.targets.frameworks.instruments import listing_in, probe_in
from fuzzer.targets.frameworks.tvm.table import LACKS, TABLE
from fuzzer.targets.mode import Code, Compilation, Instruments, Mode, Options, Scheduling, Switch

_HELPERS = runtime_file(__name__, "helpers")
_LISTING = listing_in(__name__)
_PROBE = probe_in(__name__)


_FUSION = ("LegalizeOps", "AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")
# No pipeline applies these by itself.
_REWRITES = (
    "CanonicalizeBindings",
    "EliminateCommonSubexpr",
    "ExpandMatmulOfSum",
    "AdjustMatmulOrder",
    "ReorderTakeAfterMatmul",
    "ReorderPermuteDimsAfterConcat",
    "CombineParallelMatmul",
    "RemoveRedundantReshape",
    "DeadCodeElimination",
)


def _machine(passes: Options, _graph: Graph) -> Code:
    return Code(f"machine({', '.join(repr(name) for name, is_on in passes.items() if is_on)})")


def _pipeline(name: str, about: str, passes: Sequence[str], weight: float = 1) -> Mode:
    build, scheduling = Compilation(_machine, dict.fromkeys(passes, True)), Scheduling(weight, pack=1)
    mode = Mode(name, about, build, listing=_LISTING, scheduling=scheduling, instruments=Instruments(_PROBE))
    switches = (
        Switch(off, f"Relax's {off}", mode.with_options({off: False}))
        for off in passes
        if off not in ("LegalizeOps", "AnnotateTIROpPattern", "FuseTIR")
    )
    return mode.with_switches(switches)


_ALLOWANCES = (
    SIGN_OF_NAN,
    *SOFTPLUS_THRESHOLD,
    Allowance("sum", "A reduction accumulates in its operand's dtype.", HALVES),
    Allowance("matmul", "It accumulates in out_dtype, which is by default that of the operands.", HALVES),
    Allowance(
        "softplus",
        "It is documented as log(1 + exp(x)). That sum rounds in x's dtype, and moves the log by half an eps.",
        ranges=NEGATIVE,
        absolute=0.5,
        own_absolute=0.5,
    ),
)
FRAMEWORK = Framework(
    name="tvm",
    about="Apache TVM (Relax)",
    module="tvm",
    tested_version="0.27.0.post1",
    requirements=lambda version, device: (
        [f"apache-tvm[cuda]=={version}", "cuda-toolkit[cudart,nvcc,cccl]==13.0.*"]
        if device == "cuda"
        else [f"apache-tvm=={version}"]
    ),
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    has_cuda="has_gpu()",
    cuda=CudaSupport(
        needs="CUDA 13's runtime and nvcc, a C++ compiler, and an NVIDIA driver of release 580 or later",
        libraries=("libcudart.so.13",),
        # With fast maths, tanh has half its digits and a negative base has no power. Only nvcc can be told not to.
        environment={"TVM_CUDA_COMPILE_MODE": "nvcc", "TVM_CUDA_NVCC_NO_FAST_MATH": "1"},
        setup=runtime_file(__name__, "on_cuda").text,
        is_on_gpu='str(tensor.device).startswith("cuda")',
    ),
    issue_form=IssueForm(
        "https://github.com/apache/tvm/issues", reproducer="Steps to reproduce", versions="Environment"
    ),
    table=TABLE,
    constant=lambda call: f'relax.const({numpy_constant(call)}, "{call.result.dtype}")',
    scalar=lambda text, dtype: f'relax.const({text}, "{dtype}")',
    takes_number=lambda _value, _dtype: False,
    modes=(
        _pipeline("unfused", "one kernel for each op", ()),
        # The next mode runs these passes too, and so meets nearly all of their bugs.
        _pipeline("fused", "the default pipeline: constants folded and ops fused", _FUSION, weight=0.15),
        _pipeline("rewritten", "the same, after the optional rewrites", (*_REWRITES, *_FUSION)),
    ),
    # Even the baseline is a whole compile, so these name each plain refusal, and no failure of the code generator.
    not_implemented=(
        r"^NotImplementedError|requires the input tensor to have float|FPrimalGradient has not been registered"
        r"|\w+: only support \w+ and \w+ for now|Data type \S+ not supported for|Unsupported input dtype"
    ),
    lacks=LACKS,
    autodiff=Autodiff("transform", "gradients(forward, {arguments}, {ys}, {xs}, {dys})"),
    allowances=_ALLOWANCES,
    writing=Writing(wrap_result=lambda _call, text: f"emit({text})"),
    process=Process(environment={"TVM_NUM_THREADS": "1"}, gibibytes=0.6),
)
