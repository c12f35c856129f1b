"""Graphs that show whether a device rounds as the envelope and its allowances say."""

from collections.abc import Iterator

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Library
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import FLOATS, HALVES


def _drawn(dtype: str, expression: str, **shapes: tuple[int, ...]) -> Graph:
    inputs = (f'{name} = input({shape}, "{dtype}", seed={at})\n' for at, (name, shape) in enumerate(shapes.items()))
    return parse(f"{''.join(inputs)}output({expression})")


def settings_checks() -> Iterator[tuple[str, Graph]]:
    """Each fails if a mode has some default that trades precision for speed. They are large enough for tensor cores."""
    yield "no TF32 in matmul", _drawn("float32", "a @ b", a=(64, 64), b=(64, 64))
    yield "no TF32 in conv2d", _drawn("float32", "conv2d(x, w, padding=1)", x=(1, 16, 16, 16), w=(16, 16, 3, 3))
    yield "no fast maths", _drawn("float32", "tanh(x), sin(x), log(abs(x)), x / y", x=(256,), y=(256,))
    yield "gradients outlive the next call", _drawn("float32", "grad(tanh(x * x), x)", x=(3, 5))


def rounding_checks() -> Iterator[tuple[str, Graph]]:
    for dtype in HALVES:
        yield f"long matmul:{dtype}", _drawn(dtype, "a @ b", a=(2, 4096), b=(4096, 2))
        yield f"long sum:{dtype}", _drawn(dtype, "sum(abs(x))", x=(4096,))
        yield f"long scan:{dtype}", _drawn(dtype, "cumulative_sum(x)", x=(256,))
    for dtype in FLOATS:
        yield f"divide:{dtype}", _drawn(dtype, "x / y", x=(512,), y=(512,))
        for op in OPS.values():
            if isinstance(op.error, Library) and dtype in op.dtypes:
                sweeps = f"{op.name}(x), {op.name}(x * 8), {op.name}(x * 0.0078125)"
                yield f"accuracy of {op.name}:{dtype}", _drawn(dtype, sweeps, x=(512,))
