"""Works out what people write for a plain literal: arithmetic on numbers, and names that stand for literals."""

import ast
import operator
from collections.abc import Callable, Collection
from typing import Any

from fuzzer.graph.text.literals import is_number, literal_of
from fuzzer.graph.types import MAX_RANK, GraphError

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_MOST_BITS = 1000
MAX_NESTING = 100
TOO_DEEP = f"an expression is nested past the limit of {MAX_NESTING} levels; give its parts names"


class Folder(ast.NodeTransformer):
    """Takes a graph's statements in order."""

    def __init__(self, literals: dict[str, ast.expr] | None = None) -> None:
        self._literals = literals or {}

    def folded(self, statement: ast.stmt) -> ast.stmt | None:
        """Gives None if it only names a shape or a dtype. Raises GraphError if it is nested too deeply to be read."""
        _check_nesting(statement)
        statement = self.visit(statement)
        for node in ast.walk(statement) if isinstance(statement, ast.Assign) else ():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._literals.pop(node.id, None)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if is_number(value) or _is_short_literal(value):
                self._literals[name] = value
                return statement if is_number(value) else None
        return statement

    def inside(self, parameters: Collection[str]) -> "Folder":
        """Gives a folder for a body. It knows the names from outside, unless a parameter hides them."""
        return Folder({name: value for name, value in self._literals.items() if name not in parameters})

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._literals.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """A variable may have the name of an op."""
        node.args, node.keywords = list(map(self.visit, node.args)), list(map(self.visit, node.keywords))
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not (is_number(node.left) and is_number(node.right) and type(node.op) in _ARITHMETIC):
            return node
        left, right = literal_of(node.left), literal_of(node.right)
        is_huge = isinstance(node.op, ast.Pow) and isinstance(right, int) and abs(right) > _MOST_BITS
        try:
            if not is_huge and not isinstance(value := _ARITHMETIC[type(node.op)](left, right), complex):
                return ast.copy_location(ast.Constant(value), node)
        except ArithmeticError:
            pass
        raise GraphError(f"`{ast.unparse(node)[:60]}` has no value that a dtype can hold")


def _is_short_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return len(node.elts) <= MAX_RANK and all(map(is_number, node.elts))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) <= 20


def _check_nesting(statement: ast.stmt) -> None:
    level: list[ast.AST] = [statement]
    # The statement and the context of the innermost name are levels of the tree, but not of the expression.
    for _ in range(MAX_NESTING + 3):
        level = [child for node in level if not isinstance(node, ast.Constant) for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise GraphError(TOO_DEEP)
