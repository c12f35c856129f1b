"""Short tests as PyTorch's users write them."""

import re

from fuzzer.graph.calls import changes_shapes
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import dtype_of
from fuzzer.targets.emit.script import listed
from fuzzer.targets.idiom import Idiom, Texts, Tolerance

_MODULE = "class Model(torch.nn.Module):\n    def forward(self, *xs):\n        return model(*xs)\n"
_AUTOCAST = "torch.autocast(DEVICE, torch.bfloat16)"
_BUILDS = {
    "export": f"{_MODULE}return lambda *xs: torch.export.export(Model(), xs).run_decompositions().module()(*xs)",
    "aot_inductor": f"{_MODULE}from torch._inductor import aoti_compile_and_package, aoti_load_package\n"
    "return lambda *xs: aoti_load_package(aoti_compile_and_package(torch.export.export(Model(), xs)))(*xs)",
    "torchscript": "return lambda *xs: torch.jit.trace(model, xs, check_trace=False)(*xs)",
    "eager_autocast": f"return {_AUTOCAST}(model)",
    "autocast": f"return {_AUTOCAST}(torch.compile(model))",
    "cuda_graphs": 'return torch.compile(model, mode="reduce-overhead")',
}


def _plain_build(mode: str, build: str, graph: Graph) -> str:
    # Without dynamic=False a size becomes symbolic once it has changed, and only then.
    needless = r"torch\.compiler\.reset\(\)\n|, options=\{\}" + ("" if changes_shapes(graph) else "|, dynamic=False")
    # Only with fullgraph does Dynamo trace what depends on data, and a native call may.
    return _BUILDS.get(mode) or re.sub(needless + (r"|, fullgraph=\w+" if graph.is_portable else ""), "", build)


def _assertion(actual: str, expected: str, dtype: str, tolerance: Tolerance | None) -> str:
    more = ", equal_nan=True" if dtype_of(dtype).is_float else ""
    more += f", rtol={tolerance.rtol:g}, atol={tolerance.atol:g}" if tolerance else ""
    return f"torch.testing.assert_close({actual}, {expected}{more})"


def _gradients(ys: Texts, xs: Texts, dys: Texts, _arguments: Texts) -> str:
    weights = [f"torch.ones_like({y})" if dy == "None" else dy for y, dy in zip(ys, dys, strict=True)]
    return f"torch.autograd.grad({', '.join(one[0] if len(one) == 1 else listed(one) for one in (ys, xs, weights))})"


IDIOM = Idiom(
    tensor="torch.tensor({values}, dtype=torch.{dtype})",
    filled="torch.full({shape}, {value}, dtype=torch.{dtype})",
    on_gpu=".cuda()",
    tolerances={
        "float16": Tolerance(1e-3, 1e-5),
        "bfloat16": Tolerance(1.6e-2, 1e-5),
        "float32": Tolerance(1.3e-6, 1e-5),
        "float64": Tolerance(1e-7, 1e-7),
    },
    assertion=_assertion,
    plain_build=_plain_build,
    gradients=_gradients,
    algebraic_switches=("inductor.joint_graph_constant_folding",),
)
