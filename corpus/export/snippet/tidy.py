"""Rewrites an emitted program's functions as a person would write them."""

import ast
import re
from collections import Counter
from collections.abc import Callable

from fuzzer.targets.idiom import Idiom

_LONGEST_LINE = 90


class _Replacing(ast.NodeTransformer):
    """`change` gives a node's replacement, or None to keep it. Inner nodes go first."""

    def __init__(self, change: Callable[[ast.AST], ast.AST | None]) -> None:
        self._change = change

    def visit(self, node: ast.AST) -> ast.AST:
        node = self.generic_visit(node)
        return self._change(node) or node


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def with_plain_gradients(tree: ast.AST, idiom: Idiom) -> None:
    def change(node: ast.AST) -> ast.AST | None:
        if not (isinstance(node, ast.Call) and ast.unparse(node.func) == "gradients"):
            return None
        arguments = [list(map(ast.unparse, getattr(one, "elts", [one]))) for one in node.args]
        return expression(text) if (text := idiom.gradients(*arguments)) else None

    _Replacing(change).visit(tree)


def on_device(text: str, device: str) -> str:
    return (re.sub(r", device=DEVICE\b", "", text) if device == "cpu" else text).replace("DEVICE", f'"{device}"')


def without_temporaries(function: ast.FunctionDef) -> None:
    """A value that only the next statement reads is written there, as far as lines stay short."""
    uses = Counter(node.id for node in ast.walk(function) if isinstance(node, ast.Name))
    for block in [node for node in ast.walk(function) if isinstance(node, ast.FunctionDef | ast.With)]:
        kept: list[ast.stmt] = []
        for statement in block.body:
            while kept and (merged := _merged(kept[-1], statement, uses)):
                statement = merged
                kept.pop()
            kept.append(statement)
        block.body = kept


def _merged(first: ast.stmt, second: ast.stmt, uses: Counter[str]) -> ast.stmt | None:
    if not (isinstance(first, ast.Assign) and isinstance(target := first.targets[0], ast.Name)):
        return None
    is_simple = isinstance(second, ast.Return) or (
        isinstance(second, ast.Assign) and all(isinstance(one, ast.Name) for one in second.targets)
    )
    is_read = any(isinstance(node, ast.Name) and node.id == target.id for node in ast.walk(second))
    is_short = len(ast.unparse(second)) + len(ast.unparse(first.value)) <= _LONGEST_LINE
    if not (is_simple and is_read and is_short and uses[target.id] == 2):
        return None
    value = first.value
    _Replacing(lambda node: value if isinstance(node, ast.Name) and node.id == target.id else None).visit(second)
    return second


def return_one_value(function: ast.FunctionDef) -> bool:
    """In place of a list of one. Gives whether it was such a list."""
    last = function.body[-1]
    if not (isinstance(last, ast.Return) and isinstance(last.value, ast.List) and len(last.value.elts) == 1):
        return False
    last.value = last.value.elts[0]
    return True


def text_of(node: ast.AST) -> str:
    """With the double quotes and bare targets that formatters give, and no blank line."""
    text = re.sub(r"'([^'\"\\\n]*)'", r'"\1"', ast.unparse(node))
    return "\n".join(line for line in text.splitlines() if line.strip())
