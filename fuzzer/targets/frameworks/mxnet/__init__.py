"""MXNet, in its NumPy API and its legacy one. `model` is the `hybrid_forward` of a Gluon block."""

import math
from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.lowering import Call
from fuzzer.targets.framework import Autodiff, Framework, IssueForm, Mode
from fuzzer.targets.frameworks.mxnet import legacy, table

IMPORTS = """
import contextlib

import mxnet as mx
import numpy as np
"""

HELPERS = """
{api}
mx.autograd.set_training(False)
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
        return self.pick(model(self, F, *arguments[: model.__code__.co_argcount - 2]))


def block(record=False, **hybridize):
    nets = {{}}

    def compiled(*arguments, pick=lambda outputs: outputs):
        # A back end may keep the weights that it was first given.
        if pick.__code__ not in nets or "backend" in hybridize:
            net = nets[pick.__code__] = Net()
            net.pick = pick
            net.hybridize(**hybridize or {{"active": False}})
        with mx.autograd.record() if record else contextlib.nullcontext():
            outputs = nets[pick.__code__](*arguments or [to_tensor("float32", [0])])  # a block needs an argument
        for output in outputs:
            output.wait_to_read()
        return outputs

    return compiled
"""

# A hybridized backward pass sends zeros through every other output, even a blocked one, and zero times NaN is NaN.
# So gradients come from a block that has only the outputs that are differentiated.
GRADIENT_HELPERS = """

def filled(like, value):
    with mx.autograd.pause():
        return to_tensor(np.dtype(like.dtype).name, np.full(like.shape, value))


def tracked(x):
    x.attach_grad()
    return x


def gradients(compiled, arguments, pick, xs, dys):
    xs = [tracked(x) for x in xs]
    with mx.autograd.record():
        ys = compiled(*arguments, pick=pick)
        # Autograd refuses a result that depends on no tracked array, and leaves the gradient of an unused one stale.
        heads = [y * tracked(filled(y, 1)) for y in [*ys, *xs]]
    dys = [filled(y, 1) if dy is None else dy.detach() for y, dy in zip(ys, dys)]
    mx.autograd.backward(heads, dys + [filled(x, 0) for x in xs])
    return [x.grad.copy() for x in xs]
"""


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
_PLAIN = "return block(active=True)"


def _without(variable: str, build: str) -> str:
    """These are read when they are first needed, which is after the import."""
    return f'import os\nos.environ["{variable}"] = "0"\n{build}'


def _with_switches(mode: Mode, feature: str = "") -> Mode:
    switches = [replace(mode, name=feature, build=_PLAIN)] if feature else []
    switches += [
        replace(mode, name=f"{what} ({variable})", build=_without(variable, mode.build), needs_own_process=True)
        for variable, what in _SWITCHES.items()
    ]
    return replace(mode, switches=tuple(switches))


def _modes(prefix: str, label: str, api: Framework | None) -> tuple[Mode, ...]:
    def mode(name: str, about: str, build: str, **fields: Any) -> Mode:
        return Mode(prefix + name, f"{label}, {about}", build, pack=1, api=api, **fields)

    def hybridized(name: str, feature: str, options: str, **fields: Any) -> Mode:
        build = f"return block(active=True, {options})"
        return _with_switches(mode(name, f"hybridized with {feature}", build, **fields), feature)

    unfused = _without("MXNET_USE_FUSION", _PLAIN)
    return (
        # This engine raises where an op is called, and so tells which one it was.
        mode("imperative", "op by op", "return block()", environment={"MXNET_ENGINE_TYPE": "NaiveEngine"}),
        _with_switches(mode("hybridized", "hybridized", _PLAIN, weight=2)),
        hybridized("recorded", "autograd.record()", "record=True"),
        hybridized("static", "static allocation and shapes", "static_alloc=True, static_shape=True"),
        hybridized(
            "subgraph", "MKLDNN's subgraph fusion", 'backend="MKLDNN"', devices=("cpu",), refuses=_not_inference
        ),
        mode("unfused", "hybridized without pointwise fusion", unfused, devices=("cuda",), needs_own_process=True),
    )


_NUMPY_API = Framework(
    name="mxnet",
    about="Apache MXNet",
    module="mxnet",
    tested_version="1.9.1",
    requirements=lambda version, device: [f"mxnet{'-cu117' * (device == 'cuda')}=={version}", "numpy==1.23.5"],
    newest_python=(3, 11),
    imports=IMPORTS,
    helpers=HELPERS.format(api="mx.npx.set_np()", array="mx.np.array"),
    # It has no cap. This keeps its pool from holding on to more than the share.
    limit_gpu='os.environ["MXNET_GPU_MEM_POOL_RESERVE"] = str(int(100 - 100 * SHARE))',
    has_cuda="mx.context.num_gpus()",
    issue_form=IssueForm(log="Error message", versions="Environment"),
    table=table.TABLE,
    constant=_constant,
    scalar=lambda text, dtype: f'constant(self, F, np.array({text}, "{dtype}"))',
    takes_number=table.takes_number,
    context=("self", "F"),
    modes=(),
    environment={
        "MXNET_SUBGRAPH_BACKEND": "NONE",
        "MXNET_SUBGRAPH_VERBOSE": "0",
        "MXNET_CPU_WORKER_NTHREADS": "1",
        "MXNET_CUDA_ALLOW_TENSOR_CORE": "0",
    },
    not_implemented=table.NOT_IMPLEMENTED,
    lacks=table.LACKS,
    autodiff=Autodiff(
        "around", "gradients(compiled, {arguments}, lambda outputs: {ys}, {xs}, {dys})", GRADIENT_HELPERS
    ),
    # MKLDNN's logarithm, in log_softmax and softplus, adds parts that cancel near 1. That leaves up to 32 eps.
    library_errors={name: {"absolute": 48, "image": (-math.inf, math.inf)} for name in ("log", "softplus")},
    restarts_after_error=True,
    gibibytes=1,
)
_LEGACY_API = replace(
    _NUMPY_API,
    helpers=HELPERS.format(api="mx.npx.reset_np()", array="mx.nd.array") + legacy.HELPERS,
    table=legacy.TABLE,
    scalar=lambda text, dtype: f'constant(self, F, np.array([{text}], "{dtype}"))',
    lacks=legacy.LACKS,
    check_support=legacy.check_support,
)
FRAMEWORK = replace(_NUMPY_API, modes=_modes("", "NumPy API", None) + _modes("legacy_", "legacy API", _LEGACY_API))
