"""The portable equals of the native calls that models are mostly made of, so that other frameworks can run a piece."""

from collections.abc import Callable
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Style
from fuzzer.graph.rewrite.editing import rebuilt
from fuzzer.graph.types import GraphError

# Takes the builder, the node and the call's own arguments. A call with arguments that it does not take has no equal.
Equal = Callable[..., str]


def plain(op: str, count: int) -> Equal:
    def equal(builder: Builder, node: Node, *args: Arg) -> str:
        if len(args) > count:
            raise GraphError("it has more arguments")
        if not node.is_write:
            return builder.call(op, *args)
        return builder.apply(op, args, {}, Style.IN_PLACE)

    return equal


def reshaped(builder: Builder, node: Node, x: str, *_: Any, **__: Any) -> str:
    return builder.call("reshape", x, shape=node.type.shape)


def conv2d(builder: Builder, _node: Node, x: str, w: str, bias: Arg = None, *numbers: Any) -> str:
    given = (tuple(number) if isinstance(number, list) else number for number in numbers)
    return builder.call(
        "conv2d", x, w, bias, **dict(zip(("stride", "padding", "dilation", "groups"), given, strict=False))
    )


_UNARY = ("relu", "sigmoid", "tanh", "silu", "exp", "log", "sqrt", "rsqrt", "erf", "sin", "cos", "abs")
_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "pow", "matmul": "matmul"}
# By function name in lower case, those that frameworks spell alike. Each dialect adds its own.
COMMON: dict[str, Equal] = {
    **{name: plain(name, 1) for name in _UNARY},
    **{name: plain(op, 2) for name, op in _BINARY.items()},
    **dict.fromkeys(("reshape", "flatten", "squeeze", "unsqueeze"), reshaped),
    "neg": plain("negative", 1),
    "where": plain("where", 3),
    "gelu": lambda builder, _, x, approximate="none": builder.call("gelu", x, approximate=approximate == "tanh"),
    "expand": lambda builder, node, x, *_: builder.call("broadcast_to", x, shape=node.type.shape),
}


def as_portable(graph: Graph) -> Graph:
    """Raises GraphError unless each call has an equal of the same type."""
    return rebuilt(graph, lambda builder, node, args: node.dialect.portable_equal(builder, node, args))
