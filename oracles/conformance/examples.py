"""One small graph for every op and dtype."""

import re
from functools import cache

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import REQUIRED, Op
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import dtype_of

# Ties and both signs, where conventions differ.
VALUES: dict[str, tuple[tuple[int, ...], list[float], list[int]]] = {
    "x": ((2, 3), [-2.5, 0.5, 1.5, -0.75, 2.5, 3], [-7, 0, 1, -2, 5, 3]),
    "y": ((2, 3), [2, -3, 0.5, 1.5, -2, 1], [2, -3, 2, 3, -2, 1]),
    "v": ((3,), [1, 2, 0.5], [1, 2, 3]),
    "p": ((3,), [0.25, 0.25, 0.5], [0, 0, 1]),
    "image": ((1, 3, 2, 2), [1, -2, 3, 0.5, 2, 1, -1, 4, 0.25, 3, -3, 2], []),
    "kernel": ((2, 3, 1, 2), [1, 2, -1, 0.5, 3, 1, 2, -2, 1, 1, 0.5, -1], []),
}
INDICES = {"at": "input((2,), 'int64', values=[2, 0])", "along": "input((2, 1), 'int64', values=[-1, 1])"}
# An op needs an entry only if its record does not say enough for a telling example.
_ROUND_A_BODY = ("checkpoint", "no_grad", "autocast", "custom_gradient", "hook", "custom_op")
EXAMPLES = {
    **dict.fromkeys(("pow", "bitwise_left_shift", "bitwise_right_shift"), "{op}(v, v)"),
    **dict.fromkeys(("sum", "prod", "cumulative_sum", "cumulative_prod"), "{op}(x, axis=1{total})"),
    **dict.fromkeys(("mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"), "{op}(x, axis=-1)"),
    **dict.fromkeys(("top_k", "argtop_k"), "{op}(x, 2)"),
    **dict.fromkeys(("scatter", "scatter_add"), "{op}(x, at, y[:, :2], axis=1)"),
    **dict.fromkeys(("concat", "stack"), "{op}([x, y], axis=-1)"),
    **dict.fromkeys(("zeros", "ones"), "{op}((2, 3), dtype='{dtype}')"),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), "{op}(image, 2, stride=1, padding=1)"),
    **dict.fromkeys(("count_nonzero", "flip"), "{op}(x, axis=1)"),
    "where": "where(constant((3,), 'bool', values=[True, False, True]), x, y)",
    "clip": "clip(x, 1, 2)",
    "astype": "astype(v, 'float32')",
    "matmul": "matmul(x, v)",
    "getitem": "x[::-1, 1:-1]",
    "slice_axis": "slice_axis(x, axis=-1, start=0, stop=-1)",
    "setitem": "x",
    "slice_update": "slice_update(x, s_[0, :], v)",
    "take": "take(x, at, axis=1)",
    "take_along_axis": "take_along_axis(x, along)",
    "reshape": "reshape(x, (3, -1))",
    "squeeze": "squeeze(input((1, 2), '{dtype}', seed=1), axis=0)",
    "permute_dims": "permute_dims(x, (1, 0))",
    "moveaxis": "moveaxis(x, 0, 1)",
    "broadcast_to": "broadcast_to(v, (2, 3))",
    "roll": "roll(x, -1, axis=1)",
    "repeat": "repeat(x, 2, axis=0)",
    "tile": "tile(x, (1, 2))",
    "diagonal": "diagonal(x, offset=1)",
    "sliding_window": "sliding_window(x, 2)",
    "vector_norm": "vector_norm(x, axis=-1)",
    "pad": "pad(x, ((0, 1), (2, 0)))",
    "full": "full((2, 3), {one}, dtype='{dtype}')",
    "full_like": "full_like(x, {one})",
    "arange": "arange(1, 6, 2, dtype='{dtype}')",
    "conv2d": "conv2d(image, kernel, padding=1)",
    "linear": "linear(x, y)",
    "batch_norm_train": "batch_norm_train(image, p, v)",
    "batch_norm": "batch_norm(image, v, p, constant((3,), '{dtype}', values=1), constant((3,), '{dtype}', values=2))",
    "layer_norm": "layer_norm(x, v, p)",
    "softmax_cross_entropy": "softmax_cross_entropy(x, p)",
    "attention": "attention(x, y, x)",
    "argument": "argument(x[1:])",
    "returned": "returned(x[1:])",
    "grad": "grad(x * y, x)",
    **dict.fromkeys(_ROUND_A_BODY, "{op}(body, x)"),
    "backward": "custom_gradient(body, x)",
    "flip_signs": "abs(flip_signs(x, draw='uniform'))",
    "cond": "cond(body, x, pred=input((), 'bool', values=False))",
    "while_loop": "while_loop(body, x, y, steps=3)",
    "scan": "scan(body, v, x, reverse=True)",
    "vmap": "vmap(body, x, in_axes=1)",
    "jvp": "jvp(body, x, tangents=y)",
}
_BEFORE = {
    "setitem": "x[1] = v\n",
    **dict.fromkeys((*_ROUND_A_BODY, "vmap"), "def body(a):\nreturn a\n"),
    "backward": "def body(a):\ndef rule(g):\nreturn -g\nreturn backward(rule, a, of=a)\n",
    **dict.fromkeys(("while_loop", "scan"), "def body(a, b):\nreturn b, a\n"),
    "cond": "def body(a):\nreturn a, y\n",
    "jvp": "def body(a):\nreturn a * a\n",
}


def _input(name: str, dtype: str) -> str:
    if name in INDICES:
        return INDICES[name]
    shape, floats, whole = VALUES[name]
    values = floats if dtype_of(dtype).is_float else [abs(one) for one in whole] if dtype == "uint8" else whole
    return f"input({shape}, '{dtype}', values={[one > 1 for one in values] if dtype == 'bool' else values})"


def _from_record(op: Op, dtype: str) -> str:
    """Calls an op that has no example of its own: on x, with a first value for each argument that it needs."""
    arguments, names = [], iter(["x", *["y"] * len(op.params)])
    for param in op.params:
        if param.shape:
            arguments.append(f"{param.name}=input({param.shape(VALUES['x'][0])}, '{dtype}', seed=1)")
        elif param.default is REQUIRED:
            arguments.append(f"{param.name}={next(names) if param in op.operands else repr((param.samples or [0])[0])}")
    return f"{op.name}({', '.join(arguments)})"


@cache
def example(op: str, dtype: str) -> Graph:
    fields = {"one": True, "total": ", dtype='int32'"} if dtype == "bool" else {"one": 1, "total": ""}
    expression = EXAMPLES[op].format(op=op, dtype=dtype, **fields) if op in EXAMPLES else _from_record(OPS[op], dtype)
    body = f"{_BEFORE.get(op, '')}output({expression})"
    used = [name for name in (*VALUES, *INDICES) if re.search(rf"\b{name}\b", body)]
    return parse("".join(f"{name} = {_input(name, dtype)}\n" for name in used) + body)


def dtypes_of(op: str) -> list[str]:
    return [dtype for dtype in OPS[op].dtypes if (op, dtype) != ("arange", "bool")]
