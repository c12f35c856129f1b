"""The text of native calls. Their arguments are operands and plain literals, so no text can smuggle in code."""

import ast
import re
from collections.abc import Callable, Collection
from typing import Any

from fuzzer.graph.graph import Node
from fuzzer.graph.operation import Returned, Symbol
from fuzzer.graph.text.literals import is_number, literal_of
from fuzzer.graph.types import DTYPE_OF_PYTHON_TYPE, GraphError, TensorType, dtype_of

_NAME = re.compile(r"\w+(\.(?!__)\w+){1,4}", re.ASCII)
# Enough for a mode's name or an equation of einsum, and too little for a path or for code.
_WORD = re.compile(r"[\w ,.>-]{0,100}", re.ASCII)
_TYPE = re.compile(r"(\w+)(?:\[([\d, ]{0,200})\])?", re.ASCII)
UNKNOWN_TYPES = "  # -> unknown"  # for a call that never returned
RAISES = "  # -> raises"  # for a call that the baseline refuses
_TYPES_COMMENT = re.compile(r"# -> ([^#]*)$")


def dotted_name(node: ast.expr) -> str | None:
    """Such as "library.module.function", if the expression is nothing else."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def check_name(name: str) -> str:
    """Its form alone. Whether it is a tensor op is for the framework's catalogue to say."""
    if not _NAME.fullmatch(name):
        raise GraphError(f"{name[:80]} is no tensor op of {name.partition('.')[0]}")
    return name


def template_of(node: ast.expr, symbols: Collection[str], operand: Callable[[ast.expr], Any]) -> Any:
    """An argument as an Operation holds it. `operand` gives what stands for any part that is no literal."""
    match node:
        case ast.Tuple(elts=items):
            return tuple(template_of(item, symbols, operand) for item in items)
        case ast.List(elts=items):
            return [template_of(item, symbols, operand) for item in items]
        case ast.Slice(lower=lower, upper=upper, step=step):
            return slice(*(part and template_of(part, symbols, operand) for part in (lower, upper, step)))
        case ast.Constant(value=str(word)) if not _WORD.fullmatch(word):
            raise GraphError(
                "a string in a native call may have up to 100 letters, digits, spaces and any of _ , . > -"
            )
        case ast.Constant():
            return literal_of(node)
    if is_number(node):
        return literal_of(node)
    return Symbol(str(dotted_name(node))) if dotted_name(node) in symbols else operand(node)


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


def targets_text(node: Node) -> str:
    """What stands before the equals sign."""
    names = [name or "_" for name in node.place_names]
    return ", ".join(names) + ("," if node.operation.returns == (True,) else "")
