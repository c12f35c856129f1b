"""PyTorch's own calls, as its users write them."""

from fuzzer.graph.native import Slot
from fuzzer.graph.text.native_calls import call_text
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport

_METHOD = "torch.Tensor."
_CONTROL = """
x = input((2, 3), "float32", values=[0.3, -1.2, 2.1, 0.7, 1.6, -0.4])
output(torch.exp(torch.tanh(x)))
"""


def _text(call: Call) -> str:
    native = call.node.native
    assert native is not None
    text = call_text(native, call.node.reads, number_text)
    if native.name.startswith(_METHOD) and native.args and isinstance(native.args[0], Slot):
        owner = call.node.reads[native.args[0].at]
        rest = text.removeprefix(f"{native.name}({owner}").removeprefix(", ")
        return f"{owner}.{native.function}({rest}"
    return text


NATIVE = NativeSupport(
    "torch",
    __package__,
    _text,
    _CONTROL,
    # Without fullgraph, each of these would be a graph break, and the op would run eagerly.
    refusals=r"^(Unsupported|UserError|GuardOnDataDependentSymNode|DataDependentOutputException|FailOnRecompileLimitHit"
    r"|DynamicOutputShapeException|UnsupportedOperatorException)\b|Could not (guard on|extract .*) data-dependent",
)
