"""PyTorch's own calls, as its users write them."""

from dataclasses import replace

from fuzzer.graph.operation import Slot
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport
from fuzzer.targets.frameworks.torch.dialect import DIALECT

_CONTROL = """
x = input((2, 3), "float32", values=[0.3, -1.2, 2.1, 0.7, 1.6, -0.4])
output(torch.exp(torch.tanh(x)))
"""


def _text(call: Call) -> str:
    """Spells a method as `x.method(...)`, where graph text has `torch.Tensor.method(x, ...)`."""
    node, args = call.node, call.node.operation.args
    if node.op.startswith(DIALECT.methods) and args and isinstance(args[0], Slot):
        method = f"{node.reads[args[0].at]}.{DIALECT.function(node.op)}"
        node = replace(node, operation=replace(node.operation, name=method, args=args[1:]))
    return DIALECT.expression(node, number_text)


NATIVE = NativeSupport(
    DIALECT,
    __package__,
    _text,
    _CONTROL,
    # Without fullgraph, each of these would be a graph break, and the op would run eagerly.
    refusals=r"^(Unsupported|UserError|GuardOnDataDependentSymNode|DataDependentOutputException|FailOnRecompileLimitHit"
    r"|DynamicOutputShapeException|UnsupportedOperatorException)\b|Could not (guard on|extract .*) data-dependent",
)
