"""Short tests as PyTorch's users write them."""

from fuzzer.graph.types import dtype_of
from fuzzer.targets.emit.script import listed
from fuzzer.targets.idiom import Idiom, Texts, Tolerance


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
    wrappers={"under_autocast": "torch.autocast(DEVICE, torch.bfloat16)", "copying_outputs": ""},
    gradients=_gradients,
    algebraic_switches=("inductor.joint_graph_constant_folding",),
    disclaimed_gradients=("while_loop",),
)
