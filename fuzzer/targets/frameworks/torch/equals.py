"""The portable equals of the PyTorch calls that models are mostly made of."""

from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Node
from fuzzer.graph.rewrite.portable_equals import COMMON, Equal, conv2d, plain, reshaped
from fuzzer.graph.types import GraphError


def _swapped(builder: Builder, _node: Node, x: str, first: int, second: int) -> str:
    axes = list(range(builder.type_of(x).rank))
    axes[first], axes[second] = axes[second], axes[first]
    return builder.call("permute_dims", x, axes=tuple(axes))


def _layer_norm(
    builder: Builder,
    _node: Node,
    x: str,
    shape: list[int],
    w: Arg = None,
    b: Arg = None,
    eps: float = 1e-5,
    _cudnn: bool = True,
) -> str:
    if len(shape) != 1:
        raise GraphError("it has several axes")
    return builder.call("layer_norm", x, w, b, eps=eps)


def _batch_norm(builder: Builder, _node: Node, x: str, *args: Any) -> str:
    *operands, is_training, _momentum, eps, _cudnn = args
    if is_training:
        raise GraphError("it writes its statistics")
    return builder.call("batch_norm", x, *operands, eps=eps)


EQUALS: dict[str, Equal] = {
    **COMMON,
    **{f"{name}_": COMMON[name] for name in ("add", "sub", "mul", "div")},
    **dict.fromkeys(("mm", "bmm"), plain("matmul", 2)),
    **dict.fromkeys(("clone", "contiguous"), plain("copy", 1)),
    "view": reshaped,
    "linear": plain("linear", 3),
    "transpose": _swapped,
    "permute": lambda builder, _, x, axes: builder.call("permute_dims", x, axes=tuple(axes)),
    "softmax": lambda builder, _, x, axis: builder.call("softmax", x, axis=axis),
    "mean": lambda builder, _, x, axes, keep=False: builder.call("mean", x, axis=tuple(axes), keepdims=keep),
    "cat": lambda builder, _, xs, axis=0: builder.call("concat", *xs, axis=axis),
    "embedding": lambda builder, _, table, rows: builder.call("take", table, rows, axis=0),
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "conv2d": conv2d,
}
