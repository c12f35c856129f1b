"""Which statement and which function each line of a Python module belongs to."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Function:
    name: str  # with those of the classes and functions around it
    first: int  # its first decorator's line
    last: int


@dataclass(frozen=True)
class Owner:
    statement: int  # the line where it begins, which is how coverage names it
    function: Function | None  # None for code that runs on import


def owners_in(source: str) -> dict[int, Owner]:
    """By line, without those of docstrings. A function's heading belongs to its first statement."""
    owners: dict[int, Owner] = {}
    _add(ast.parse(source), "", None, owners)
    return owners


def _add(parent: ast.AST, scope: str, function: Function | None, owners: dict[int, Owner]) -> None:
    """Inner statements overwrite the one around them."""
    for node in _statements_in(parent):
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
        lines = range(first, (node.end_lineno or first) + 1)
        name = f"{scope}.{node.name}".lstrip(".") if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else scope
        if is_docstring(node):
            for line in lines:
                owners.pop(line, None)
        elif isinstance(node, _FUNCTIONS):
            inner = Function(name, first, lines[-1])
            opening = next((one for one in node.body if not is_docstring(one)), node)
            owners.update(dict.fromkeys(lines, Owner(opening.lineno, inner)))
            _add(node, name, inner, owners)
        else:
            owners.update(dict.fromkeys(lines, Owner(node.lineno, function)))
            _add(node, name, function, owners)


def _statements_in(parent: ast.AST) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            yield node
        elif isinstance(node, ast.ExceptHandler | ast.match_case):
            yield from _statements_in(node)


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
