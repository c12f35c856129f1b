"""MXNet, in its NumPy API and its legacy one. `model` is the `hybrid_forward` of a Gluon block."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.allowances import NEGATIVE, SIGN_OF_NAN, Allowance
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.lowering import Call
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Autodiff, CudaSupport, Framework, Installation, IssueForm, Process, Writing
from fuzzer.targets.frameworks.instruments import check_name_in_libraries
from fuzzer.targets.frameworks.mxnet import legacy, table
from fuzzer.targets.mode import Code, Compilation, Contract, Mode, Options, Scheduling, Switch

_HELPERS = runtime_file(__name__, "helpers")


def _constant(call: Call) -> str:
    """To a parameter, a size of 0 means one that is not known yet."""
    if call.result.size == 0:
        return f'F.np.zeros({call.result.shape}, "{call.result.dtype}")'
    return f"constant(self, F, {numpy_constant(call)})"


def _not_inference(graph: Graph) -> str | None:
    is_training = graph.gradients or any(node.op == "batch_norm_train" for node in graph.ops)
    return "MKLDNN's subgraphs are for inference only" if is_training else None


_SWITCHES = {
    "MXNET_USE_FUSION": "pointwise fusion",
    "MXNET_ELIMINATE_COMMON_EXPR": "common subexpression elimination",
    "MXNET_MKLDNN_ENABLED": "MKLDNN's kernels",
}


def _block(options: Options, _graph: Graph) -> Code:
    return Code(f"block({', '.join(f'{name}={value!r}' for name, value in options.items())})")


def _without(variable: str, mode: Mode) -> Mode:
    """MXNet reads these variables when it first needs them, which is after the import."""
    return mode.with_setup(f'import os\nos.environ["{variable}"] = "0"')


def _with_variable_switches(mode: Mode, *first: Switch) -> Mode:
    def switch(variable: str, what: str) -> Switch:
        return Switch(variable, f"{what} ({variable})", _without(variable, mode), check_name_in_libraries(variable))

    return mode.with_switches([*first, *(switch(*entry) for entry in _SWITCHES.items())])


def _modes(prefix: str, label: str, api: Framework | None) -> tuple[Mode, ...]:
    def mode(name: str, about: str, weight: float = 1, **fields: Any) -> Mode:
        scheduling = Scheduling(weight, pack=1, is_cheap=True)
        return Mode(prefix + name, f"{label}, {about}", Compilation(_block), api=api, scheduling=scheduling, **fields)

    def hybridized(name: str, about: str, **fields: Any) -> Mode:
        return mode(name, about, **fields).with_options({"active": True})

    def with_feature(name: str, feature: str, options: Options, **fields: Any) -> Mode:
        without = hybridized(name, f"hybridized with {feature}", **fields)
        return _with_variable_switches(without.with_options(options), Switch(name, feature, without))

    for_inference = Contract(refuses=_not_inference)
    return (
        # This engine raises where an op is called, and so tells which one it was.
        mode("imperative", "op by op", environment={"MXNET_ENGINE_TYPE": "NaiveEngine"}),
        _with_variable_switches(hybridized("hybridized", "hybridized", weight=2)),
        with_feature("recorded", "autograd.record()", {"record": True}),
        with_feature("static", "static allocation and shapes", {"static_alloc": True, "static_shape": True}),
        with_feature(
            "subgraph", "MKLDNN's subgraph fusion", {"backend": "MKLDNN"}, devices=("cpu",), contract=for_inference
        ),
        _without("MXNET_USE_FUSION", hybridized("unfused", "hybridized without pointwise fusion", devices=("cuda",))),
    )


_LOG = "MKLDNN's logarithm adds parts that cancel near 1, which leaves up to 32 eps."
_ALLOWANCES = (
    SIGN_OF_NAN,
    Allowance("sum", "Its scans and softmax accumulate in the operand's dtype.", ("float16",)),
    Allowance("elu", "MKLDNN's kernel is exp(x) - 1, as it is documented.", ("float32",), devices=("cpu",)),
    Allowance("log", _LOG, ("float32",), ("log_softmax",), devices=("cpu",), ranges=((1, 16),), absolute=48),
    Allowance("softplus", _LOG, ("float32",), devices=("cpu",), ranges=NEGATIVE, absolute=48),
)
# CUDA 11.8 is the first whose NVRTC compiles fused kernels for sm_89 and sm_90. cuDNN and NCCL are in no toolkit.
_CUDA_WHEELS = {
    "nvidia-cuda-runtime-cu11==11.8.*": ("libcudart.so.11.0",),
    "nvidia-cuda-nvrtc-cu11==11.8.*": ("libnvrtc-builtins.so.11.8", "libnvrtc.so.11.2"),
    "nvidia-nvtx-cu11": ("libnvToolsExt.so.1",),
    "nvidia-cublas-cu11": ("libcublasLt.so.11", "libcublas.so.11"),
    "nvidia-cufft-cu11": ("libcufft.so.10",),
    "nvidia-curand-cu11": ("libcurand.so.10",),
    "nvidia-cusparse-cu11": ("libcusparse.so.11",),
    "nvidia-cusolver-cu11": ("libcusolver.so.11",),
    "nvidia-cudnn-cu11==8.*": ("libcudnn.so.8",),
    "nvidia-nccl-cu11": ("libnccl.so.2",),
}


def _requirements(version: str, device: str) -> list[str]:
    mxnet = [f"mxnet-cu117=={version}", *_CUDA_WHEELS] if device == "cuda" else [f"mxnet=={version}"]
    return [*mxnet, "numpy==1.23.5"]


_NUMPY_API = Framework(
    name="mxnet",
    about="Apache MXNet",
    module="mxnet",
    tested_version="1.9.1",
    requirements=_requirements,
    imports=_HELPERS.imports,
    helpers=runtime_file(__name__, "numpy_api").body + _HELPERS.body,
    has_cuda="mx.nd.zeros(1, mx.gpu()).asnumpy().size",  # which raises with the reason, as num_gpus() does not
    cuda=CudaSupport(
        needs="mxnet-cu117 with CUDA 11, cuDNN 8 and NCCL 2, and an NVIDIA driver of release 520 or later",
        libraries=tuple(name for names in _CUDA_WHEELS.values() for name in names),
        # The search for the quickest convolution may pick Winograd's or an FFT, which round otherwise than a sum.
        environment={"MXNET_CUDNN_AUTOTUNE_DEFAULT": "0"},
        is_on_gpu='tensor.context.device_type == "gpu"',
        # It has no cap. This keeps its pool from holding on to more than the share.
        limit='os.environ["MXNET_GPU_MEM_POOL_RESERVE"] = str(int(100 - 100 * SHARE))',
    ),
    issue_form=IssueForm(log="Error message", versions="Environment"),
    table=table.TABLE,
    constant=_constant,
    scalar=lambda text, dtype: f'constant(self, F, np.array({text}, "{dtype}"))',
    takes_number=table.takes_number,
    context=("self", "F"),
    modes=(),
    not_implemented=table.NOT_IMPLEMENTED,
    lacks=table.LACKS,
    autodiff=Autodiff("around", "gradients(compiled, {arguments}, lambda outputs: {ys}, {xs}, {dys})"),
    allowances=_ALLOWANCES,
    installation=Installation(newest_python=(3, 11)),
    process=Process(
        environment={
            "MXNET_SUBGRAPH_BACKEND": "NONE",
            "MXNET_SUBGRAPH_VERBOSE": "0",
            "MXNET_CPU_WORKER_NTHREADS": "1",
            "MXNET_CUDA_ALLOW_TENSOR_CORE": "0",
        },
        restarts_after_error=True,
        gibibytes=1,
    ),
)
_LEGACY_API = replace(
    _NUMPY_API,
    helpers=runtime_file(__name__, "legacy_api").body + _HELPERS.body,
    table=legacy.TABLE,
    scalar=lambda text, dtype: f'constant(self, F, np.array([{text}], "{dtype}"))',
    lacks=legacy.LACKS,
    writing=Writing(check_support=legacy.check_support),
)
FRAMEWORK = replace(_NUMPY_API, modes=_modes("", "NumPy API", None) + _modes("legacy_", "legacy API", _LEGACY_API))
