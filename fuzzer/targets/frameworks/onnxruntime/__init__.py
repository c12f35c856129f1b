"""ONNX Runtime. `model` adds nodes to an ONNX graph, and its variables hold the names of their results."""

from dataclasses import replace

from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.framework import Framework, IssueForm, Mode
from fuzzer.targets.frameworks.onnxruntime.table import LACKS, TABLE

IMPORTS = """
import os

import numpy as np
import onnx
import onnxruntime as ort
"""

HELPERS = """
def to_tensor(dtype, array):
    return np.array(array, dtype)


def to_numpy(tensor):
    return tensor.dtype.name, tensor


def element_type(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def __call__(self, op, *inputs, results=1, **attributes):
        names = ["%s_%d_%d" % (op, len(self.nodes), at) for at in range(results)]
        self.nodes.append(onnx.helper.make_node(op, inputs, names, **attributes))
        return names if results > 1 else names[0]

    def constant(self, values, dtype="int64"):
        array = values if isinstance(values, np.ndarray) else np.array(values, dtype)
        self.constants.append(onnx.numpy_helper.from_array(array, "constant_%d" % len(self.constants)))
        return self.constants[-1].name


def session(level, disabled=()):
    sessions = {}

    def start(feeds):
        g, helper = Graph(), onnx.helper
        inputs = [helper.make_tensor_value_info(name, element_type(x.dtype), x.shape) for name, x in feeds.items()]
        results = model(g, *feeds)
        made = {name for node in g.nodes for name in node.output}
        results = [one if one in made and results.count(one) == 1 else g("Identity", one) for one in results]
        graph = helper.make_graph(g.nodes, "g", inputs, map(helper.make_empty_tensor_value_info, results), g.constants)
        proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        options = ort.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
        cuda = {"use_tf32": 0, "gpu_mem_limit": os.environ.get("GPU_BYTES", 2**62)}
        providers = [("CUDAExecutionProvider", cuda)] if DEVICE == "cuda" else ["CPUExecutionProvider"]
        return ort.InferenceSession(proto.SerializeToString(), options, providers, disabled_optimizers=disabled)

    def compiled(*arguments):
        feeds, shapes = {"input_%d" % at: x for at, x in enumerate(arguments)}, tuple(x.shape for x in arguments)
        if shapes not in sessions:
            sessions[shapes] = start(feeds)
        return sessions[shapes].run(None, feeds)

    return compiled
"""

_BASIC = """NoopElimination DivMulFusion FuseReluClip CastElimination ExpandElimination EliminateSlice
UnsqueezeElimination ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion GemmSumFusion
GemmTransposeFusion NotWhereFusion ConstantSharing CommonSubexpressionElimination ConstantFolding MatMulAddFusion
ReshapeFusion TransposeOptimizer GeluFusionL1 LayerNormFusionL1"""
_EXTENDED = """MatmulTransposeFusion MatMulScaleFusion GemmActivationFusion ConvActivationFusion ConvAddActivationFusion
GeluFusionL2 BiasGeluFusion FastGeluFusion QuickGeluFusion LayerNormFusionL2 SimplifiedLayerNormFusion
SkipLayerNormFusion GatherToSliceFusion GatherSliceToSplitFusion NchwcTransformer"""
_LISTING = """from unittest import mock
options = ort.SessionOptions()
options.optimized_model_filepath = os.path.join(os.environ["MISFUSE_SCRATCH"], "optimized.onnx")
with mock.patch.object(ort, "SessionOptions", lambda: options):
    compiled(*arguments)
return onnx.printer.to_text(onnx.load(options.optimized_model_filepath).graph)"""
_PROBE = """import os, onnx, onnxruntime as ort
path, written = os.path.join(os.environ["MISFUSE_SCRATCH"], "probed.onnx"), set()

def kinds(model):
    return {" ".join([node.op_type, *(one.s.decode() for one in node.attribute if one.name == "activation")])
            for node in model.graph.node}

def starting(session, model, options, *_, **__):
    options.optimized_model_filepath = path
    written.update(kinds(onnx.load_from_string(model)))

def started(*_, **__):
    optimized = kinds(onnx.load(path))
    for kind in written ^ optimized:
        note(("fused " if kind in optimized else "removed ") + kind)

spy(ort.InferenceSession, "__init__", starting, started)
"""


def _level(name: str, about: str, level: str, optimizers: str = "", weight: float = 1) -> Mode:
    start = f"return session(ort.GraphOptimizationLevel.{level}"
    mode = Mode(name, about, f"{start})", pack=1, weight=weight, listing=_LISTING, probe=_PROBE)
    switches = (replace(mode, name=f"ONNX Runtime's {one}", build=f'{start}, ["{one}"])') for one in optimizers.split())
    return replace(mode, switches=tuple(switches))


FRAMEWORK = Framework(
    name="onnxruntime",
    about="ONNX Runtime",
    module="onnxruntime",
    tested_version="1.32.0",
    requirements=lambda version, device: [f"onnxruntime{'-gpu[cuda,cudnn]' * (device == 'cuda')}=={version}", "onnx"],
    imports=IMPORTS,
    helpers=HELPERS,
    has_cuda='ort.preload_dlls() or "CUDAExecutionProvider" in ort.get_available_providers()',
    limit_gpu='os.environ["GPU_BYTES"] = str(int(SHARE * MEBIBYTES) << 20)',
    issue_form=IssueForm(
        "https://github.com/microsoft/onnxruntime/issues",
        description="Describe the issue",
        versions="System information",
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
    lacks=LACKS,
    library_errors={
        # It is a half plus an odd function, so its error is that of a number near 1.
        "sigmoid": {"absolute": 2},
        # In float64 the multiple of pi that is taken off is itself rounded, which shows near a zero: by 2.5 eps.
        **{name: {"absolute": 4} for name in ("sin", "cos")},
    },
    gibibytes=0.3,
)
