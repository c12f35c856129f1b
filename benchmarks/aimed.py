"""Graphs that are written to meet each rule that excuses something, and the faults that are planted in their results.

Random graphs meet many of these rules too rarely to show their cost. benchmarks/native_power.py runs these.
"""

from collections.abc import Iterator
from random import Random

import numpy as np
from excuses import REFUSED, Costs

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array, cast
from fuzzer.targets.run.outcome import Outcome
from oracles.examiner import Examiner
from oracles.judge import differs

# Every graph starts with these lines. `{seed}` differs in each, and `{scale}` goes from 1 down to 1e-4.
START = """x = input((4, 4), "float32", seed={seed})
hidden = constant((4,), "bool", values=[False, True, False, False])
"""
# Five indices into four places, so that one of them repeats.
REPEATS = 'at = input((5,), "int32", seed={seed}, kind="integers", low=0, high=3)\n'
INTEGERS = 'n = input((4, 4), "int32", seed={seed}, kind="integers", low=-9, high=9)\n'
AUTOCAST = "undefined: it has no reference, since autocast acts inside one of its ops"
BASELINES = {AUTOCAST: "eager_autocast"}
NAN_IN_GRADIENT = """z = input((4,), "float32", values=[nan, {scale}, 2, -1])
output(grad(torch.nn.functional.hardtanh(z, -3.0, 3.0) * x[0], z))"""


def quantized_layer(largest_weight: int, activation: str) -> str:
    """One layer as `quantize_static` writes it, and an activation behind it. It reads `rows` and needs a `{seed}`."""
    return f"""step = constant((), "float32", values=0.03)
zero = constant((), "uint8", values=128)
w = constant((32, 16), "int8", seed={{seed}}, kind="integers", low={-largest_weight}, high={largest_weight})
weights = onnx.DequantizeLinear(w, constant((), "float32", values={0.25 / largest_weight}))
sums = onnx.MatMul(onnx.DequantizeLinear(onnx.QuantizeLinear(rows, step, zero), step, zero), weights)
output(onnx.{activation}(onnx.DequantizeLinear(onnx.QuantizeLinear(sums, step, zero), step, zero)))"""


ROWS = 'rows = input((8, 32), "float32", seed={seed})\n'
TORCH = {
    "a NaN from infinities": "z = torch.masked_fill(x, hidden, inf)\noutput(torch.sub(z, z * 2))",
    "an index or a gradient at a NaN": NAN_IN_GRADIENT,
    "a NaN may spread in a gradient": NAN_IN_GRADIENT,
    "an element that varies among the shadows": "output(torch.argsort(torch.add(x * {scale}, 1e6), 1))",
    "a wider margin without a correct digit": "output(torch.sub(torch.add(x * {scale}, 1e6), 1e6))",
    "agreement within 5% in a wide band": "output(torch.sub(torch.add(x, 1e5), 1e5))",
    "a value that is zero in theory": "output(grad(sum(torch.softmax(x, 1)), x))",
    "eager takes this call only because an operand is empty": (
        'output(torch.cat([x, input((0,), "float32", seed=1)]))'
    ),
    "eager takes these integers only because a factor is 0 or 1": (
        INTEGERS + "output(torch.nn.functional.dropout(n, p=0.0))"
    ),
    "either derivative at a kink": (
        'z = input((4,), "float32", values=[0, 0, {scale}, -1])\noutput(grad(torch.abs(z) * x[0], z))'
    ),
    "noise of an op's inner steps": "output(torch.nn.functional.gelu(x * {scale} - 4))",
    "absolute error of erf": "output(torch.erf(x * {scale}))",
    "a step for uint8 interpolation": """z = input((1, 1, 4, 4), "uint8", seed={seed}, kind="integers", low=0, high=255)
output(torch.nn.functional.interpolate(z, scale_factor=1.7, mode="bilinear"))""",
    "a comparison may round an operand": (
        'output(torch.gt(input((8,), "bfloat16", values=[0.1, 0.2, 0.1, 0, 0.1, 1, 0.1, {scale}]), 0.1))'
    ),
    "signed overflow": INTEGERS + "output(torch.mul(n, 400000000))",
    REFUSED: """at = input((1,), "int64", values=0)
output(torch.index_select(x, 0, at))
again(at=input((1,), "int64", values=9))""",
    "undefined: it draws random numbers": "output(torch.nn.functional.dropout(x, 0.5, True))",
    "undefined: it reads memory that nothing wrote": "output(torch.cat([torch.empty_like(x[:1]), x]))",
    "undefined: a cast from float that is out of range": "output(torch.Tensor.to(x * 300, torch.int8))",
    "undefined: two writes to one element": REPEATS + 'x[astype(at, "int64")] = x[0] * 2\noutput(x)',
    "undefined: a write to memory that overlaps another operand": "torch.Tensor.add_(x[:, :2], x[:, 1:3])\noutput(x)",
    "undefined: a write to a tensor that overlaps itself": (
        "torch.Tensor.mul_(torch.Tensor.unfold(x, 1, 2, 1), 2)\noutput(x)"
    ),
    "undefined: a body writes to memory that it did not make": (
        "def f(a):\nreturn torch.nn.functional.leaky_relu(a, 0.5, True)\noutput(checkpoint(f, x * 2))"
    ),
    "undefined: input_dtype is not the dtype of the gradient": (
        "output(torch.ops.aten._softmax_backward_data(x, x, 0, torch.float64))"
    ),
    "undefined: random samples must be from 0 up to 1": """at = full((1, 1, 2), 1.0, dtype="float32")
output(torch.nn.functional.fractional_max_pool2d(x[None], 2, output_size=2, _random_samples=at))""",
    "undefined: a batch norm needs one parameter for each channel": (
        "y, mean, scale = torch.ops.aten._native_batch_norm_legit(x, x[0, :3], None, True, 0.1, 0.5)\noutput(y)"
    ),
    "undefined: a polynomial of a NaN": "output(torch.special.laguerre_polynomial_l(x * nan, 3), exp(x))",
    "undefined: a pooling window that holds only padding": (
        "output(torch.nn.functional.max_pool1d(x[:, :1], 2, 1, 1, 2), exp(x))"
    ),
    AUTOCAST: "output(torch.linalg.pinv(x))",
    "undefined: it has no reference, since a factorization of its operand does not converge": (
        "output(torch.linalg.svdvals(x * inf), exp(x))"
    ),
}
ONNX = {
    "8-bit kernels may saturate": ROWS + quantized_layer(127, "Identity"),
    "a step after QuantizeLinear": ROWS + quantized_layer(63, "Identity"),
    "absolute error of ONNX activations": "output(onnx.Sigmoid(x * {scale} - 9))",
    "undefined: keepdims must be 0 or 1": "output(onnx.ReduceL2(x, constant((1,), 'int64', values=1), keepdims=2))",
    "undefined: a value has a type that graphs lack, and comes back as its bits": (
        'output(astype(onnx.Cast(x, to=17), "float32"))'
    ),
    "undefined: it draws random numbers": (
        'output(onnx.Dropout(x, input((), "float32", values=0.5), input((), "bool", values=True)))'
    ),
    "undefined: a cast from float that is out of range": "output(onnx.Cast(x * 300, to=3))",
}
JAX = {
    "undefined: a cast from float that is out of range": 'output(jax.lax.convert_element_type(x * 300, "int8"))',
    "undefined: an integer division by zero, or one that overflows": (
        INTEGERS + 'output(jax.lax.div(n, broadcast_to(astype(logical_not(hidden), "int32") * 2, (4, 4))))'
    ),
    "undefined: an unstable sort of equal keys": (
        "keys, values = jax.lax.sort_key_val(jax.lax.sign(x), x, is_stable=False)\noutput(values)"
    ),
    "undefined: two writes to one element": REPEATS + "output(jax.lax.neg(scatter(x, at, tile(x, (2, 1))[:5])))",
    "undefined: a call takes a tensor where jax.jit needs a Python value": (
        'output(jax.lax.index_in_dim(x, astype(x[0, 0] > 9, "int32")))'
    ),
}
GRAPHS = {"torch": TORCH, "onnxruntime": ONNX, "jax": JAX}


def spoiled(rng: Random, right: Array) -> Iterator[Array]:
    """Gives the array with errors of 1e-4 and 10%, with a wrong index, without its NaNs, and with one more NaN.

    Truth values get the wrong index, and each is flipped in turn.
    """
    at = rng.randrange(right.size)
    misread = right.copy()
    misread.flat[at] = right.flat[at - 1]
    yield misread
    if right.dtype.kind == "b":
        for is_flipped in np.eye(right.size, dtype=bool):
            yield right ^ is_flipped.reshape(right.shape)
        return
    values = right.astype(np.float64)
    yield from (cast(values * (1 + error), right.dtype.name) for error in (1e-4, 0.1))
    if right.dtype.kind not in "iu":
        yield cast(np.where(np.isnan(values), 0, values), right.dtype.name)
        values.flat[rng.randrange(right.size)] = np.nan
        yield cast(values, right.dtype.name)


def faults_in(rng: Random, graph: Graph, sound: Outcome) -> Iterator[Outcome]:
    """An error, a crash, and each fault that changes an output of the first call."""
    yield Outcome("error", message="planted")
    yield Outcome("crash", message="planted")
    if sound.status != "ran":
        return
    first, *others = sound.calls[:-1]
    for at, right in enumerate(first[: len(graph.outputs)]):
        for wrong in spoiled(rng, right):
            if differs(right, wrong).any():
                yield Outcome("ran", [[*first[:at], wrong, *first[at + 1 :]], *others])


def add_aimed(costs: Costs, examiner: Examiner, seed: int, count: int) -> None:
    """Measures `count` graphs for each rule of the examiner's framework."""
    for rule, text in GRAPHS[examiner.framework.name].items():
        rng, mode = Random(f"{seed}:{rule}"), BASELINES.get(rule, "")
        baseline = examiner.framework.mode_named(mode) if mode else examiner.baseline
        for number in range(count):
            graph = examiner.parse((START + text).format(seed=rng.randrange(1000), scale=10.0 ** -(number % 5)))
            faulty = list(faults_in(rng, graph, examiner.session.run(graph, baseline)))
            costs.add(examiner, graph, faulty, baseline, rule)


def quantized_cases(examiner: Examiner, rng: Random, count: int) -> Iterator[tuple[Graph, list[Outcome]]]:
    """Half have the full range of weights. The faults are a wrong index and errors of 1%, 10% and 50%."""
    for number in range(count):
        layer = quantized_layer(127 if number % 2 else 63, rng.choice(("Identity", "Sigmoid", "Gelu")))
        graph = examiner.parse((ROWS + layer).format(seed=rng.randrange(1000)))
        y, x = examiner.session.run(graph, examiner.baseline).calls[0]
        misread = y.copy()
        misread.flat[-1] = y.flat[-2]
        wrong = [
            one for one in (misread, *(y * np.float32(1 + error) for error in (0.01, 0.1, 0.5))) if (one != y).any()
        ]
        yield graph, [Outcome("ran", [[one, x]]) for one in wrong]
