"""The text of native calls. Their arguments are operands and plain literals, so no text can smuggle in code."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from fuzzer.graph.native import (
    BINARY_SYMBOLS,
    GETITEM,
    IN_PLACE_SYMBOLS,
    SETITEM,
    UNARY_SYMBOLS,
    NativeCall,
    Returned,
    Slot,
    Symbol,
)
from fuzzer.graph.text.literals import is_number, literal_of
from fuzzer.graph.types import DTYPE_OF_PYTHON_TYPE, DTYPES, GraphError, TensorType, dtype_of

DEVICE = "DEVICE"  # the device that the graph runs on, as in torch.zeros(3, device=DEVICE)
_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d", "strided")
_ALIASES = ("float", "double", "half", "int", "long", "short")
SYMBOLS = frozenset([DEVICE, *(f"torch.{name}" for name in (*DTYPES, *_ALIASES, *_FORMATS))])
_NAME = re.compile(r"(torch|onnx)(\.(?!__)\w+){1,4}", re.ASCII)
# Enough for a mode's name or an equation of einsum, and too little for a path or for code.
_WORD = re.compile(r"[\w ,.>-]{0,100}", re.ASCII)
_TYPE = re.compile(r"(\w+)(?:\[([\d, ]{0,200})\])?", re.ASCII)
UNKNOWN_TYPES = "  # -> unknown"  # for a call that never returned
_TYPES_COMMENT = re.compile(r"# -> ([^#]*)$")


def dotted_name(node: ast.expr) -> str | None:
    """Such as "torch.nn.functional.relu", if the expression is nothing else."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def check_name(name: str) -> str:
    """Its form alone. Whether it is a tensor op is for the framework's catalogue to say."""
    if not _NAME.fullmatch(name):
        raise GraphError(f"{name[:80]} is no tensor op of torch or onnx")
    return name


def template_of(node: ast.expr, operand: Callable[[ast.expr], Any]) -> Any:
    """An argument as NativeCall holds it. `operand` gives what stands for any part that is no literal."""
    match node:
        case ast.Tuple(elts=items):
            return tuple(template_of(item, operand) for item in items)
        case ast.List(elts=items):
            return [template_of(item, operand) for item in items]
        case ast.Slice(lower=lower, upper=upper, step=step):
            return slice(*(part and template_of(part, operand) for part in (lower, upper, step)))
        case ast.Constant(value=str(word)) if not _WORD.fullmatch(word):
            raise GraphError(
                "a string in a native call may have up to 100 letters, digits, spaces and any of _ , . > -"
            )
        case ast.Constant():
            return literal_of(node)
    if is_number(node):
        return literal_of(node)
    return Symbol(str(dotted_name(node))) if dotted_name(node) in SYMBOLS else operand(node)


def types_in_comment(line: str, *, is_sequence: bool) -> Returned | None:
    """What a printed line says its call gives, as in `# -> float32[2, 3], None, int`."""
    if not (comment := _TYPES_COMMENT.search(line)):
        return None
    places = tuple(_type_of(*match.groups()) for match in _TYPE.finditer(comment[1]))
    return places if is_sequence or len(places) != 1 else places[0]


def _type_of(word: str, sizes: str | None) -> TensorType | None:
    if sizes is not None:
        return TensorType(tuple(map(int, sizes.replace(",", " ").split())), dtype_of(word))
    dtype = DTYPE_OF_PYTHON_TYPE.get(word)
    return TensorType((), dtype, is_python=True) if dtype else None


def types_comment(returned: Returned) -> str:
    return f"  # -> {', '.join(map(str, returned if isinstance(returned, tuple) else [returned]))}"


def call_text(call: NativeCall, operands: Sequence[str], number: Callable[[Any], str] = repr) -> str:
    """An expression, or for Python's own writes a statement."""
    args = [argument_text(arg, operands, number) for arg in call.args]
    if call.name in UNARY_SYMBOLS:
        return f"{UNARY_SYMBOLS[call.name]}{args[0]}"
    if call.name in BINARY_SYMBOLS:
        left = f"({args[0]})" if args[0].startswith("-") else args[0]
        return f"{left} {BINARY_SYMBOLS[call.name]} {args[1]}"
    if call.name in IN_PLACE_SYMBOLS:
        return f"{args[0]} {IN_PLACE_SYMBOLS[call.name]}= {args[1]}"
    if call.name in (GETITEM, SETITEM):
        index = call.args[1]
        entries = ", ".join(argument_text(entry, operands, number) for entry in index) or "()"
        return f"{args[0]}[{entries}]" + (f" = {args[2]}" if call.name == SETITEM else "")
    keywords = [f"{key}={argument_text(value, operands, number)}" for key, value in call.keywords]
    return f"{call.name}({', '.join([*args, *keywords])})"


def argument_text(value: Any, operands: Sequence[str], number: Callable[[Any], str] = repr) -> str:
    def text(part: Any) -> str:
        return argument_text(part, operands, number)

    match value:
        case Slot(at):
            return operands[at]
        case Symbol(name):
            return name
        case list():
            return f"[{', '.join(map(text, value))}]"
        case tuple():
            return f"({', '.join(map(text, value))}{',' if len(value) == 1 else ''})"
        case slice():
            parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
            return ":".join("" if part is None else text(part) for part in parts)
        case str():
            return f'"{value}"'
    return "..." if value is ... else number(value)


def targets_text(names: Sequence[str | None], *, is_sequence: bool) -> str:
    """What stands before the equals sign."""
    return ", ".join(name or "_" for name in names) + ("," if is_sequence and len(names) == 1 else "")
