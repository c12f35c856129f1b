"""TensorFlow."""

import platform
import sys
from dataclasses import replace

from fuzzer.graph.types import HALVES
from fuzzer.targets.allowances import NEGATIVE, Allowance, either_sign
from fuzzer.targets.emit.source import runtime_file, runtime_module
from fuzzer.targets.framework import Autodiff, CudaSupport, Framework, Installation, IssueForm, Process
from fuzzer.targets.framework import Writing as Writing
from fuzzer.targets.frameworks import xla
from fuzzer.targets.frameworks.instruments import listing_in as listing_in
from fuzzer.targets.frameworks.instruments import probe_in as probe_in
from fuzzer.targets.frameworks.tensorflow.idiom import IDIOM
from fuzzer.targets.frameworks.tensorflow.modes import MODES
from fuzzer.targets.frameworks.tensorflow.table import TABLE, constant, tensor
from fuzzer.targets.objects.support import ObjectSupport

_HELPERS = runtime_file(__name__, "helpers")


def _requirements(version: str, device: str) -> list[str]:
    if device == "cuda":
        return [f"tensorflow[and-cuda]=={version}"]
    has_cpu_wheel = sys.platform == "linux" and platform.machine() == "x86_64"
    return [f"tensorflow{'-cpu' if has_cpu_wheel else ''}=={version}"]


_ON_EIGEN = tuple(mode.name for mode in MODES if mode.name != "xla")
_ALLOWANCES = (
    *(replace(allowance, modes=("xla", "auto_clustering")) for allowance in xla.ALLOWANCES),
    Allowance("sum", "Eigen's sums, scans and pools accumulate in the operand's dtype.", HALVES, modes=_ON_EIGEN),
    Allowance("sum", "Constants are folded by Eigen's kernels before XLA sees them.", HALVES, ("constant",), ("xla",)),
    Allowance("elu", "It is documented as exp(x) - 1.", modes=_ON_EIGEN),
    Allowance(
        "softplus",
        "The converter writes the documented log(1 + exp(x)). That sum rounds, and moves the log by half an eps.",
        modes=("litert",),
        ranges=NEGATIVE,
        absolute=0.5,
    ),
    Allowance(
        "divide",
        "Eigen gets 1 / x from a 12-bit estimate and one Newton step, which leave 1.125 eps and round by 1 more.",
        ("float32",),
        modes=_ON_EIGEN,
        relative=2,
    ),
    Allowance(
        "softplus",
        "It gives x, or exp(x), beyond ln(eps) + 2 on either side. That cut costs up to e**2 / 2 = 3.7 eps.",
        HALVES,
        ranges=either_sign(2.8),
        own_relative=3,
    ),
)
FRAMEWORK = Framework(
    name="tensorflow",
    about="TensorFlow",
    module="tensorflow",
    tested_version="2.22.0",
    requirements=_requirements,
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    has_cuda='tf.config.list_physical_devices("GPU")',
    cuda=CudaSupport(
        setup="tf.config.experimental.enable_tensor_float_32_execution(False)",
        needs="tensorflow[and-cuda], and an NVIDIA driver of release 525 or later",
        # The search for the quickest convolution may pick Winograd's or an FFT, which round otherwise than a sum.
        environment={"TF_CUDNN_USE_AUTOTUNE": "0", "TF_ENABLE_WINOGRAD_NONFUSED": "0"},
        is_on_gpu='"GPU" in tensor.device',
        limit=f"{runtime_module(__name__, 'limit_gpu')}.limit(SHARE * MEBIBYTES)",
    ),
    idiom=IDIOM,
    issue_form=IssueForm(
        "https://github.com/tensorflow/tensorflow/issues",
        description="Current behaviour",
        reproducer="Standalone code to reproduce the issue",
        log="Relevant log output",
        mode_names={
            "eager": "eager execution",
            "graph_unoptimized": "`tf.function` without Grappler",
            "graph": "`tf.function`",
            "onednn": "`tf.function` with oneDNN",
            "xla": "`tf.function(jit_compile=True)`",
            "graph_threads": "`tf.function` on several threads",
            "deterministic": "`tf.function` with op determinism",
            "auto_clustering": "`tf.function` with XLA auto-clustering",
            "litert": "LiteRT",
        },
    ),
    table=TABLE,
    constant=constant,
    scalar=tensor,
    modes=MODES,
    objects=ObjectSupport("tf.roll"),
    not_implemented=(
        r"^UnimplementedError|^NotImplementedError|Could not find device for node|not in the list of allowed values"
        r"|not in list of allowed values|No OpKernel was registered"
        r"|do not yet support|^LookupError: (No gradient defined|gradient registry)"
        r"|Gradients for grouped convolutions are not supported on CPU"
    ),
    autodiff=Autodiff(
        style="inside",
        block="with tf.GradientTape(persistent=True) as tape:",
        start=lambda sources: [f"tape.watch([{', '.join(sources)}])"],
        take="gradients(tape, {ys}, {xs}, {dys})",
    ),
    allowances=_ALLOWANCES,
    lacks=dict.fromkeys(
        ("copysign", "hypot", "logaddexp", "log2", "log10"), "tf.math has no such op, only tf.experimental.numpy"
    ),
    installation=Installation(commit="tf.version.GIT_VERSION"),
    process=Process(
        environment={
            # oneDNN's default depends on the CPU, and a mode must mean the same everywhere.
            "TF_ENABLE_ONEDNN_OPTS": "0",
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "TF_NUM_INTRAOP_THREADS": "1",
            "TF_NUM_INTEROP_THREADS": "1",
        }
    ),
)
