"""MXNet, in its NumPy API and its legacy one. `model` is the `hybrid_forward` of a Gluon block."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Autodiff, Framework, Mode
from fuzzer.targets.frameworks.mxnet import legacy, table
from fuzzer.targets.lines import all_written, numpy_constant

IMPORTS = """
import mxnet as mx
import numpy as np
"""

HELPERS = """
{api}
mx.autograd.set_training(False)
mx.autograd.set_recording(False)
CONTEXT = mx.gpu() if DEVICE == "cuda" else mx.cpu()


def to_tensor(dtype, array):
    return {array}(np.array(array, dtype), dtype=dtype, ctx=CONTEXT)


def to_numpy(tensor):
    array = tensor.asnumpy()
    return array.dtype.name, array


def constant(self, F, array):
    value = to_tensor(array.dtype.name, array)
    if F is mx.nd:
        return value
    parameter = self.params.get_constant("constant%d" % len(self.params.keys()), value)
    parameter.initialize(ctx=CONTEXT)
    return parameter.var()


def in_training(y):
    mx.autograd.set_training(True)
    return y


class Net(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, *arguments):
        return model(self, F, *arguments[: model.__code__.co_argcount - 2])


def block(record=False, **hybridize):
    net = Net()

    def compiled(*arguments):
        # A back end may keep the weights that it was first given.
        if hybridize and ("backend" in hybridize or not net._active):
            net.hybridize(**hybridize)
        mx.autograd.set_recording(record or mx.autograd.is_recording())
        outputs = net(*arguments or [to_tensor("float32", [0])])  # a block needs an argument
        for output in outputs:
            output.wait_to_read()
        return outputs

    return compiled
"""

GRADIENT_HELPERS = """

def filled(like, value):
    return to_tensor(np.dtype(like.dtype).name, np.full(like.shape, value))


def gradients(ys, xs, dys):
    heads = [y * 1 for y in ys] + [x * 1 for x in xs]  # every input is then reached, if only by zeros
    dys = [filled(y, 1) if dy is None else dy.detach() for y, dy in zip(ys, dys)] + [filled(x, 0) for x in xs]
    mx.autograd.backward(heads, dys, train_mode=mx.autograd.is_training())
    return [x.grad.detach().copy() for x in xs]
"""


def _not_inference(graph: Graph) -> str | None:
    is_training = graph.gradients or any(node.op == "batch_norm_train" for node in graph.ops)
    return "MKLDNN's subgraphs are for inference only" if is_training else None


def _modes(prefix: str, label: str, api: Framework | None) -> tuple[Mode, ...]:
    def hybridized(name: str, about: str, options: str = "", **fields: Any) -> Mode:
        mode = Mode(
            prefix + name, f"{label}, {about}", f"return block(active=True{options})", pack=1, api=api, **fields
        )
        switches = (
            replace(mode, name=f"{what} ({variable})", environment={**mode.environment, variable: value})
            for what, variable, value in _SWITCHES
        )
        bare = (
            [replace(mode, name=about.removeprefix("hybridized "), build="return block(active=True)")]
            if options
            else []
        )
        return replace(mode, switches=(*bare, *switches))

    # This engine raises where an op is called, and so tells which one it was.
    naive = {"MXNET_ENGINE_TYPE": "NaiveEngine"}
    return (
        Mode(f"{prefix}imperative", f"{label}, op by op", "return block()", environment=naive, api=api),
        hybridized("hybridized", "hybridized", weight=2),
        hybridized("recorded", "hybridized under autograd.record()", ", record=True"),
        hybridized("static", "hybridized with static allocation and shapes", ", static_alloc=True, static_shape=True"),
        hybridized(
            "subgraph",
            "hybridized with MKLDNN's fusions",
            ', backend="MKLDNN"',
            devices=("cpu",),
            refuses=_not_inference,
        ),
        hybridized(
            "unfused", "hybridized without pointwise fusion", environment={"MXNET_USE_FUSION": "0"}, devices=("cuda",)
        ),
    )


_SWITCHES = (
    ("pointwise fusion", "MXNET_USE_FUSION", "0"),
    ("common subexpression elimination", "MXNET_ELIMINATE_COMMON_EXPR", "0"),
    ("memory sharing", "MXNET_MEMORY_OPT", "0"),
    ("MKLDNN's kernels", "MXNET_MKLDNN_ENABLED", "0"),
)

_NUMPY_API = Framework(
    name="mxnet",
    about="Apache MXNet",
    module="mxnet",
    tested_version="1.9.1",
    requirements=lambda version, device: [f"mxnet{'-cu117' * (device == 'cuda')}=={version}", "numpy==1.23.5"],
    newest_python=(3, 11),
    imports=IMPORTS,
    helpers=HELPERS.format(api="mx.npx.set_np()", array="mx.np.array") + table.HELPERS,
    has_cuda="mx.context.num_gpus()",
    table=table.TABLE,
    constant=lambda call: f"constant(self, F, {numpy_constant(call)})",
    scalar=lambda text, dtype: f'constant(self, F, np.array({text}, "{dtype}"))',
    takes_number=table.takes_number,
    context=("self", "F"),
    modes=(),
    immutable=all_written,
    environment={
        "MXNET_SUBGRAPH_BACKEND": "NONE",
        "MXNET_SUBGRAPH_VERBOSE": "0",
        "MXNET_CPU_WORKER_NTHREADS": "1",
        "MXNET_CUDA_ALLOW_TENSOR_CORE": "0",
    },
    not_implemented=table.NOT_IMPLEMENTED,
    lacks=table.LACKS,
    autodiff=Autodiff(
        "around",
        "gradients({ys}, {xs}, {dys})",
        GRADIENT_HELPERS,
        start=lambda sources: [*(f"{name}.attach_grad()" for name in sources), "mx.autograd.set_recording(True)"],
        detached="F.BlockGrad({0}.as_nd_ndarray()).as_np_ndarray()",
    ),
    has_strides=False,
    restarts_after_error=True,
    gibibytes=1,
)
assert _NUMPY_API.autodiff is not None
_LEGACY_API = replace(
    _NUMPY_API,
    helpers=HELPERS.format(api="mx.npx.reset_np()", array="mx.nd.array") + legacy.HELPERS,
    table=legacy.TABLE,
    scalar=lambda text, dtype: f'constant(self, F, np.array([{text}], "{dtype}"))',
    lacks=legacy.LACKS,
    check_support=legacy.check_support,
    autodiff=replace(_NUMPY_API.autodiff, detached="F.BlockGrad({})"),
)
FRAMEWORK = replace(_NUMPY_API, modes=_modes("", "NumPy API", None) + _modes("legacy_", "legacy API", _LEGACY_API))
