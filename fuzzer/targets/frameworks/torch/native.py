"""PyTorch's dialect: its own calls, and Python's operators on its tensors and on Python numbers."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Node
from fuzzer.graph.native import CHOICE, GETITEM, SETITEM, NativeDialect
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.text.printer import index_text, literal
from fuzzer.graph.types import DTYPES, GraphError
from fuzzer.targets.emit.lowering import Call, number_text
from fuzzer.targets.framework import NativeSupport
from fuzzer.targets.frameworks.torch.equals import EQUALS
from fuzzer.targets.native.names import shipped_names

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_BITWISE = {"and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_OTHERS = {"matmul": "@", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# From the name of each of Python's operators to its syntax.
_WRITES = {
    "operator.setitem": SETITEM,
    **{f"operator.i{name.rstrip('_')}": f"{{}} {symbol}= {{}}" for name, symbol in (_ARITHMETIC | _BITWISE).items()},
}
_SYNTAX = {
    "operator.getitem": GETITEM,
    "operator.choice": CHOICE,
    **{f"operator.{name}": f"{symbol}{{}}" for name, symbol in {"neg": "-", "pos": "+", "invert": "~"}.items()},
    **{f"operator.{name}": f"{{}} {symbol} {{}}" for name, symbol in (_ARITHMETIC | _BITWISE | _OTHERS).items()},
    **_WRITES,
}
_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d", "strided")
_DTYPE_ALIASES = ("float", "double", "half", "int", "long", "short")


class TorchDialect(NativeDialect):
    name = "torch"
    has_views = has_writes = has_gradients = has_graph_breaks = True
    dtype_symbols = {dtype: f"torch.{dtype}" for dtype in DTYPES}
    operators = {syntax: name for name, syntax in _SYNTAX.items()}
    # DEVICE is the device that the graph runs on, as in torch.zeros(3, device=DEVICE).
    symbols = frozenset(["DEVICE", *(f"torch.{name}" for name in (*DTYPES, *_DTYPE_ALIASES, *_FORMATS))])
    methods = "torch.Tensor."
    item = "torch.Tensor.item"
    out_keyword = "out"
    equals = EQUALS

    def function(self, name: str) -> str:
        return super().function(self.listed_name(name))

    def listed_name(self, name: str) -> str:
        return ".".join(name.split(".")[:4]) if name.startswith("torch.ops.") else name

    def full_name(self, name: str) -> str:
        return f"torch.ops.{name}" if name.startswith("aten.") else name

    def written(self, operation: Operation) -> Slot | None:
        if operation.name in _SYNTAX:
            return Slot(0) if operation.name in _WRITES else None
        out = operation.attrs.get("out")
        for first in out[:1] if isinstance(out, tuple | list) else [out]:
            if isinstance(first, Slot):
                return first
        is_in_place = self.function(operation.name).endswith("_") or operation.attrs.get("inplace") is True
        return Slot(0) if is_in_place else None

    def in_place(self, operation: Operation) -> Operation:
        if operation.name.startswith("torch.nn.functional."):
            return replace(operation, attrs={**operation.attrs, "inplace": True})
        return replace(operation, name=f"{self.methods}{self.function(operation.name)}_")

    def checks_integers(self, name: str) -> bool:
        """PyTorch's own callers fill in the arguments of its inner ops, so those check little."""
        return not re.search(r"^_(?!foreach)|^native_|_backward|^grid_sampler", self.function(name))

    def has_list_form(self, function: str) -> bool:
        return f"torch._foreach_{function}" in shipped_names(NATIVE)

    def over_lists(self, operation: Operation, *, in_place: bool) -> Operation:
        function = self.function(operation.name) + ("_" if in_place else "")
        if not self.has_list_form(function):
            raise GraphError(f"{operation.name} has no foreach op")
        return replace(operation, name=f"torch._foreach_{function}")

    def expression(self, node: Node, number: Callable[[Any], str] = repr) -> str:
        if node.op not in _SYNTAX:
            return super().expression(node, number)
        syntax, args = _SYNTAX[node.op], [literal(arg, node.reads, number) for arg in node.operation.args]
        if syntax in (GETITEM, SETITEM):
            args[1] = index_text(node.operation.args[1], node.reads, number)
        elif len(args) == 2 and args[0].startswith("-"):
            args[0] = f"({args[0]})"
        return syntax.format(*args)


DIALECT = TorchDialect()


def _text(call: Call) -> str:
    """Spells a method as `x.method(...)`, where graph text has `torch.Tensor.method(x, ...)`."""
    node, args = call.node, call.node.operation.args
    if node.op.startswith(DIALECT.methods) and args and isinstance(args[0], Slot):
        method = f"{node.reads[args[0].at]}.{DIALECT.function(node.op)}"
        node = replace(node, operation=replace(node.operation, name=method, args=args[1:]))
    return DIALECT.expression(node, number_text)


_OPTIONAL_ERRORS = (
    # Eager has no kernel for this case, and a compiler may well generate one.
    r"(?i:not (yet |currently )?(implemented|support)|unsupported|n't support|only support|supports? only|\bNYI\b)",
    r"(?i:only (implemented|available)|is supported|are supported|(only|must) be floating|NotImplementedError)",
    # It depends on strides or on shared memory, which a compiler chooses for itself.
    r"(?i:size and stride|stride\(|contiguous|memory format|channels_?last|memory location|overlap|resiz)",
)
NATIVE = NativeSupport(
    DIALECT,
    __package__,
    _text,
    "torch.exp(torch.tanh(x))",
    # Without fullgraph, each of these would be a graph break, and the op would run eagerly.
    refusals=r"^(Unsupported|UserError|GuardOnDataDependentSymNode|DataDependentOutputException|FailOnRecompileLimitHit"
    r"|UncapturedHigherOrderOpError"
    r"|DynamicOutputShapeException|UnsupportedOperatorException)\b|Could not (guard on|extract .*) data-dependent"
    # AOTAutograd's own messages give these as its limits, on writes through as_strided and to arguments that overlap.
    r"|this behavior is banned in compile|aot_autograd\(\) does not yet handle",
    optional_errors="|".join(_OPTIONAL_ERRORS),
    sweeps={
        "decomposed": "decompositions",
        "inductor_passes": "patterns",
        "inductor": "lowerings",
        "inductor_avx2": "lowerings",
        "inductor_dynamic": "symbolic sizes",
    },
)
