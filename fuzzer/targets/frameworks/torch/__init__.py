"""PyTorch."""

from dataclasses import replace

from fuzzer.graph.types import HALVES
from fuzzer.targets.allowances import SIGN_OF_NAN, SOFTPLUS_THRESHOLD, Allowance
from fuzzer.targets.emit.source import runtime_file, runtime_module
from fuzzer.targets.framework import Autodiff, CudaSupport, Framework, Installation, IssueForm, Process, Writing
from fuzzer.targets.frameworks.torch import modes, shipping, triton
from fuzzer.targets.frameworks.torch.idiom import IDIOM
from fuzzer.targets.frameworks.torch.indexing import immutable, wrap_result
from fuzzer.targets.frameworks.torch.native import NATIVE
from fuzzer.targets.frameworks.torch.objects import OBJECTS
from fuzzer.targets.frameworks.torch.table import TABLE, constant, made

_HELPERS = runtime_file(__name__, "helpers")
MODES = (*modes.MODES, *shipping.MODES)

_VECTOR_ERF = Allowance(
    "erf",
    "Its vector code takes formula 7.1.26 of Abramowitz and Stegun, whose error is absolute: 4 eps with its roundings.",
    devices=("cpu",),
    ranges=((-1, 1),),
    absolute=6,
)
_ALLOWANCES = (
    SIGN_OF_NAN,
    *SOFTPLUS_THRESHOLD,
    replace(_VECTOR_ERF, dtypes=HALVES),
    replace(_VECTOR_ERF, dtypes=("float32",), modes=tuple(mode.name for mode in MODES if mode.needs.cpp_compiler)),
    Allowance("sum", "Its CUDA scan adds in the operand's dtype.", HALVES, ("cumulative_sum",), devices=("cuda",)),
)


def _requirements(version: str, device: str) -> list[str]:
    # An index of CPU builds may be among pip's, and its wheel would be preferred.
    not_cpu = f",!={version}+cpu" if device == "cuda" and "+" not in version else ""
    return [f"torch=={version}{not_cpu}", "numpy", "setuptools"]


_PLAIN = Framework(
    name="torch",
    about="PyTorch",
    module="torch",
    tested_version="2.13.0",
    requirements=_requirements,
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    has_cuda="torch.zeros(1).cuda().is_cuda",  # which raises with the reason, as is_available() does not
    cuda=CudaSupport(
        needs="a CUDA build, and for PyPI's an NVIDIA driver of release 580 or later",
        environment={
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # so that asking for a GPU does not start CUDA
            "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # which deterministic algorithms ask for
        },
        setup=runtime_file(__name__, "full_precision").body,
        is_on_gpu="tensor.is_cuda",
        limit="torch.cuda.set_per_process_memory_fraction(SHARE)",
        check_context="torch.cuda.is_initialized() and torch.cuda.synchronize()",
        guard=f"{runtime_module(__name__, 'guard')}.TriedOnCpu()",
    ),
    idiom=IDIOM,
    issue_form=IssueForm(
        "https://github.com/pytorch/pytorch/issues",
        description="Describe the bug",
        log="Error logs",
        collect="python -m torch.utils.collect_env",
        rules="Its template takes a fuzzer's report only if it fails at the default tolerances, and does not compare"
        ' the indices that max or min return. Add the label "topic: fuzzer", and read its policy on'
        " AI-assisted reports.",
        mode_names={
            "eager": "`eager`",
            "aot_eager": "`aot_eager`",
            "aot_default_partition": "`aot_eager_default_partitioner`",
            "inductor": "`inductor`",
            "inductor_dynamic": "`inductor` with `dynamic=True`",
            "inductor_automatic": "`inductor` with `dynamic=None`",
            "inductor_unfused": "`inductor` without fusion or `pattern_matcher`",
            "inductor_avx2": "`inductor` with `cpp.simdlen=256`",
            "inductor_threads": "`inductor` on several threads",
            "deterministic": "`inductor` with `use_deterministic_algorithms(True)`",
            "max_autotune": "`inductor` with `max_autotune`",
            "cuda_graphs": "`inductor` with `triton.cudagraphs`",
            "channels_last": "`inductor` on `channels_last` inputs",
            "freezing": "`inductor` with `freezing`",
            "gemm_templates": "`inductor` with `freezing` and its C++ GEMM templates",
            "cpp_wrapper": "`inductor` with `cpp_wrapper`",
            "aot_inductor": "AOTInductor",
            "export": "`torch.export` with `run_decompositions`",
            "torchscript": "`torch.jit.trace`",
            "eager_autocast": "`eager` with `autocast` to bfloat16",
            "autocast": "`inductor` with `autocast` to bfloat16",
        },
    ),
    table=TABLE,
    constant=constant,
    scalar=lambda text, dtype: made("tensor", text, dtype),
    modes=MODES,
    native=NATIVE,
    objects=OBJECTS,
    not_implemented=r"^NotImplementedError|not implemented for|derivative for \S+ is not implemented"
    r"|is not differentiable with respect to|don't yet support saved tensor hooks"
    r"|Tensor cached during selective activation checkpoint has been mutated",
    allowances=_ALLOWANCES,
    autodiff=Autodiff(
        style="around",
        start=lambda sources: [f"{name}.requires_grad_()" for name in sources],
        take="gradients({ys}, {xs}, {dys})",
        detached="{}.detach()",
        writable="{}.clone()",
    ),
    writing=Writing(
        captured=lambda tensor: tensor,
        immutable=immutable,
        wrap_result=wrap_result,
        has_strides=True,
        overwrite="{0}.detach().copy_({1})",
    ),
    installation=Installation(
        commit="torch.version.git_version",
        # Not the parts of Dynamo that run while it watches for frames, nor those that it traces into.
        covered_modules=r"torch\._(inductor|decomp|refs|functorch\.(_?aot_autograd|partitioners)"
        r"|dynamo\.(variables|symbolic_convert|output_graph|side_effects|codegen))\b",
    ),
    process=Process(
        before_shadows="import torch._dynamo",
        environment={
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "SYMPY_CACHE_SIZE": "100000",  # the index expressions of one pack overflow the default of 1,000
            "OMP_WAIT_POLICY": "passive",  # idle threads must not spin on cores that other runners need
        },
    ),
)
FRAMEWORK = replace(_PLAIN, modes=(*MODES, *shipping.autocast_modes(_PLAIN), triton.MODE, modes.DYNAMO))
