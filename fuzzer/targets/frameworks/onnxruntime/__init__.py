"""ONNX Runtime. `model` adds nodes to an ONNX graph, and its variables hold the names of their results."""

from fuzzer.graph.graph import Graph
from fuzzer.targets.allowances import NEGATIVE, Allowance, either_sign
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.emit.source import runtime_module as runtime_module
from fuzzer.targets.framework import CudaSupport, Framework, IssueForm, Process, Writing
from fuzzer.targets.framework import Installation as Installation
from fuzzer.targets.frameworks.instruments import check_name_in_libraries, listing_in, probe_in
from fuzzer.targets.frameworks.onnxruntime.native import NATIVE
from fuzzer.targets.frameworks.onnxruntime.table import LACKS, TABLE
from fuzzer.targets.mode import Code, Compilation, Instruments, Mode, Options, Scheduling, Switch

_HELPERS = runtime_file(__name__, "helpers")
_LISTING = listing_in(__name__)
_PROBE = probe_in(__name__)


_BASIC = """NoopElimination DivMulFusion FuseReluClip CastElimination ExpandElimination EliminateSlice
UnsqueezeElimination ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion GemmSumFusion
GemmTransposeFusion NotWhereFusion ConstantSharing CommonSubexpressionElimination ConstantFolding MatMulAddFusion
ReshapeFusion TransposeOptimizer GeluFusionL1 LayerNormFusionL1"""
_EXTENDED = """MatmulTransposeFusion MatMulScaleFusion GemmActivationFusion ConvActivationFusion ConvAddActivationFusion
GeluFusionL2 BiasGeluFusion FastGeluFusion QuickGeluFusion LayerNormFusionL2 SimplifiedLayerNormFusion
SkipLayerNormFusion GatherToSliceFusion GatherSliceToSplitFusion NchwcTransformer"""


def _level(name: str, about: str, level: str, optimizers: str = "", weight: float = 1) -> Mode:
    def session(options: Options, _graph: Graph) -> Code:
        disabled = [optimizer for optimizer, is_on in options.items() if not is_on]
        return Code(f"session(ort.GraphOptimizationLevel.{level}{f', {disabled}' if disabled else ''})")

    scheduling, instruments = Scheduling(weight, pack=1, is_cheap=True), Instruments(_PROBE)
    mode = Mode(name, about, Compilation(session), listing=_LISTING, scheduling=scheduling, instruments=instruments)

    def switch(optimizer: str) -> Switch:
        without = mode.with_options({optimizer: False})
        # The suffix for a level is added at run time, so it is not among the library's strings.
        check = check_name_in_libraries(optimizer.removesuffix("L1").removesuffix("L2"))
        return Switch(optimizer, f"ONNX Runtime's {optimizer}", without, check)

    return mode.with_switches(map(switch, optimizers.split()))


_PI = "The multiple of pi that is taken off is itself rounded, which shows near a zero: by 2.5 eps."
_ALLOWANCES = (
    Allowance("elu", "The ONNX standard defines it as exp(x) - 1."),
    Allowance(
        "sigmoid",
        "It is a half plus an odd function, so its error is that of a number near 1.",
        ranges=NEGATIVE,
        absolute=2,
    ),
    *(Allowance(name, _PI, ("float64",), ranges=either_sign(1, 20), absolute=4) for name in ("sin", "cos")),
)
FRAMEWORK = Framework(
    name="onnxruntime",
    about="ONNX Runtime",
    module="onnxruntime",
    tested_version="1.32.0",
    requirements=lambda version, device: [
        f"onnxruntime-gpu[cuda,cudnn]=={version}" if device == "cuda" else f"onnxruntime=={version}",
        "onnx",
    ],
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    # Its list of providers is fixed when it is built, so only a session that runs proves a device.
    has_cuda="runs_on_gpu()",
    cuda=CudaSupport(
        needs="onnxruntime-gpu[cuda,cudnn], and an NVIDIA driver of release 580 or later",
        setup=runtime_file(__name__, "cuda_session").body,
        limit='os.environ["GPU_BYTES"] = str(int(SHARE * MEBIBYTES) << 20)',
        check_context='ort.OrtValue.ortvalue_from_numpy(np.zeros(1, "float32"), "cuda", 0).numpy()',
    ),
    issue_form=IssueForm(
        "https://github.com/microsoft/onnxruntime/issues",
        description="Describe the issue",
        versions="System information",
        mode_names={"unoptimized": "`ORT_DISABLE_ALL`", "basic": "`ORT_ENABLE_BASIC`", "all": "`ORT_ENABLE_ALL`"},
    ),
    table=TABLE,
    constant=lambda call: f"g.constant({numpy_constant(call)})",
    scalar=lambda text, dtype: f'g.constant({text}, "{dtype}")',
    takes_number=lambda _value, _dtype: False,
    context=("g",),
    modes=(
        _level("unoptimized", "graph optimizations off", "ORT_DISABLE_ALL"),
        # The next level has these optimizers too, and so meets nearly all of their bugs.
        _level("basic", "basic graph optimizations", "ORT_ENABLE_BASIC", _BASIC, weight=0.15),
        _level("all", "all graph optimizations, which is the default", "ORT_ENABLE_ALL", f"{_EXTENDED} {_BASIC}"),
    ),
    not_implemented=r"NOT_IMPLEMENTED|Type Error: Type '\S+' of input parameter|has unsupported type"
    r"|data type is not supported with",
    native=NATIVE,
    lacks=LACKS,
    allowances=_ALLOWANCES,
    writing=Writing(captured=lambda tensor: f"g.constant({tensor})"),
    process=Process(gibibytes=0.3),
)
