"""Rewrites a Python module so that each of its basic blocks says when it runs.

Unlike a trace function, this costs one dictionary lookup for each block, and works on every version of Python.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import CodeType

# A built-in name, which the rewritten code indexes with the name of each block that it enters.
COUNTER = "_misfuse_blocks"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Span = tuple[str, int, int]  # a file's name, and a first and a last line


def instrumented(source: bytes, path: str, name: str) -> CodeType:
    """A block is called "NAME:12,13,15", by the file's name and the line where each of its statements begins."""
    tree = ast.parse(source, path)
    for function in [node for node in ast.walk(tree) if isinstance(node, _DEFINITIONS)]:
        docstring = function.body[:1] if ast.get_docstring(function, clean=False) is not None else []
        function.body = docstring + _with_counters(function.body[len(docstring) :], name)
    return compile(tree, path, "exec", dont_inherit=True)


def is_within(block: str, spans: Sequence[Span]) -> bool:
    name, _, lines = block.rpartition(":")
    return any(name == file and first <= int(lines.partition(",")[0]) <= last for file, first, last in spans)


def _with_counters(body: list[ast.stmt], name: str) -> list[ast.stmt]:
    rewritten = []
    for block in _blocks(body):
        rewritten += [_counter(block, name), *block]
        for branch in _branches(block[-1]):
            branch[:] = _with_counters(branch, name)
    return rewritten


def _blocks(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Each ends with a statement that branches, or with the body."""
    block = []
    for statement in body:
        block.append(statement)
        if _branches(statement) or statement is body[-1]:
            yield block
            block = []


def _branches(statement: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(statement, (*_DEFINITIONS, ast.ClassDef)):
        return []
    own = [getattr(statement, field, []) for field in ("body", "orelse", "finalbody")]
    clauses = [*getattr(statement, "handlers", []), *getattr(statement, "cases", [])]
    return [branch for branch in [*own, *(clause.body for clause in clauses)] if branch]


def _counter(block: list[ast.stmt], name: str) -> ast.stmt:
    lines = ",".join(dict.fromkeys(str(statement.lineno) for statement in block))
    lookup = ast.Subscript(ast.Name(COUNTER, ast.Load()), ast.Constant(f"{name}:{lines}"), ast.Load())
    return ast.fix_missing_locations(ast.copy_location(ast.Expr(lookup), block[0]))
