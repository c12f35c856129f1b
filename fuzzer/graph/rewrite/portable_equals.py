"""The portable equals of the native calls that models are mostly made of, so that other frameworks can run a piece."""

from collections.abc import Callable
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node, Style
from fuzzer.graph.native import Slot
from fuzzer.graph.rewrite.editing import rebuilt
from fuzzer.graph.types import GraphError

# From the builder, the node, and the call's own arguments. One that it does not name has no equal.
Equal = Callable[..., str]


def _plain(op: str, count: int) -> Equal:
    def equal(builder: Builder, node: Node, *args: Arg) -> str:
        if len(args) > count:
            raise GraphError("it has more arguments")
        if not node.is_write:
            return builder.call(op, *args)
        return builder.apply(op, args, {}, Style.IN_PLACE)

    return equal


def _reshaped(builder: Builder, node: Node, x: str, *_: Any, **__: Any) -> str:
    return builder.call("reshape", x, shape=node.type.shape)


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


def _conv2d(builder: Builder, _node: Node, x: str, w: str, bias: Arg = None, *numbers: Any) -> str:
    given = (tuple(number) if isinstance(number, list) else number for number in numbers)
    return builder.call(
        "conv2d", x, w, bias, **dict(zip(("stride", "padding", "dilation", "groups"), given, strict=False))
    )


def _onnx_conv(
    builder: Builder, node: Node, x: str, w: str, bias: Arg = None, *, pads: Any = (0,) * 4, **given: Any
) -> str:
    if list(pads[:2]) != list(pads[2:]) or given.get("auto_pad", "NOTSET") != "NOTSET":
        raise GraphError("its padding is uneven")
    return _conv2d(
        builder,
        node,
        x,
        w,
        bias,
        given.get("strides", 1),
        list(pads[:2]),
        given.get("dilations", 1),
        given.get("group", 1),
    )


_UNARY = ("relu", "sigmoid", "tanh", "silu", "exp", "log", "sqrt", "rsqrt", "erf", "sin", "cos", "abs")
_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "pow", "matmul": "matmul"}
_COMMON: dict[str, Equal] = {
    **{name: _plain(name, 1) for name in _UNARY},
    **{name: _plain(op, 2) for name, op in _BINARY.items()},
    **dict.fromkeys(("reshape", "flatten", "squeeze", "unsqueeze"), _reshaped),
    "neg": _plain("negative", 1),
    "where": _plain("where", 3),
    "gelu": lambda builder, _, x, approximate="none": builder.call("gelu", x, approximate=approximate == "tanh"),
    "expand": lambda builder, node, x, *_: builder.call("broadcast_to", x, shape=node.type.shape),
}
_EQUALS: dict[str, dict[str, Equal]] = {
    "torch": {
        **_COMMON,
        **{f"{name}_": _COMMON[name] for name in ("add", "sub", "mul", "div")},
        **dict.fromkeys(("mm", "bmm"), _plain("matmul", 2)),
        **dict.fromkeys(("clone", "contiguous"), _plain("copy", 1)),
        "view": _reshaped,
        "linear": _plain("linear", 3),
        "transpose": _swapped,
        "permute": lambda builder, _, x, axes: builder.call("permute_dims", x, axes=tuple(axes)),
        "softmax": lambda builder, _, x, axis: builder.call("softmax", x, axis=axis),
        "mean": lambda builder, _, x, axes, keep=False: builder.call("mean", x, axis=tuple(axes), keepdims=keep),
        "cat": lambda builder, _, xs, axis=0: builder.call("concat", *xs, axis=axis),
        "embedding": lambda builder, _, table, rows: builder.call("take", table, rows, axis=0),
        "layer_norm": _layer_norm,
        "batch_norm": _batch_norm,
        "conv2d": _conv2d,
    },
    "onnx": {
        **_COMMON,
        "transpose": lambda builder, _, x, perm: builder.call("permute_dims", x, axes=tuple(perm)),
        "softmax": lambda builder, _, x, axis=-1: builder.call("softmax", x, axis=axis),
        "concat": lambda builder, _, *xs, axis: builder.call("concat", *xs, axis=axis),
        "gather": lambda builder, _, x, indices, axis=0: builder.call("take", x, indices, axis=axis),
        "conv": _onnx_conv,
    },
}


def as_portable(graph: Graph) -> Graph:
    """Raises GraphError unless each call has an equal of the same type."""

    def edit(builder: Builder, node: Node, operands: list[Arg]) -> str | None:
        if not node.native:
            return None
        call = node.native.mapped(lambda atom: operands[atom.at] if isinstance(atom, Slot) else atom)
        try:
            name = _EQUALS[call.library][call.function.lower()](builder, node, *call.args, **dict(call.keywords))
        except (KeyError, TypeError, ValueError):  # no equal, or none for these arguments
            raise GraphError(f"{node.op} has no portable equal") from None
        if not node.is_write and builder.type_of(name) != node.type:
            raise GraphError(f"the equal of {node.op} has another type")
        return name

    return rebuilt(graph, edit)
