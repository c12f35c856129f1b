"""Gets code from the `runtime/` folders into a runner, and picks the helpers that one program needs.

That code is ordinary Python, which ruff and mypy check, but only runners run it. What a reproducer needs is pasted into
the program, by `runtime_file`. All other code is imported by the runner, through `runtime_module`.
"""

import ast
import re
import symtable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from fuzzer.targets.child.start import private_name

# What a pasted file imports from these is only there for the checkers. A reproducer has no misfuse to import.
_FOR_CHECKERS = ("fuzzer", "typing", "collections.abc")


@dataclass(frozen=True)
class RuntimeFile:
    imports: str
    body: str

    @property
    def text(self) -> str:
        return f"{self.imports}\n\n{self.body}"

    def then(self, statement: str) -> str:
        """Gives its text, followed by a statement that uses it."""
        return f"{self.text}\n{statement}"


def runtime_module(package: str, name: str) -> str:
    """Gives an expression that imports `runtime/NAME.py` of a package in a runner, and whose value is that module."""
    return f"__import__('importlib').import_module({private_name(f'{package}.runtime.{name}')!r})"


def in_place_of_run(expression: str) -> str:
    """Gives text to add to a program, so that the runner evaluates this expression of `calls` and of `own_run`."""
    return f"\n\nrun = lambda calls, own_run=run: {expression}\n"


@cache
def runtime_file(package: str, name: str) -> RuntimeFile:
    """Gives the text of `runtime/NAME.py` of a package, without the docstring and annotations that would clutter it."""
    source = (files(package) / "runtime" / f"{name}.py").read_text(encoding="utf-8")
    tree, lines = ast.parse(source), source.splitlines()
    _docstring, *statements = tree.body
    imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    kept = [node for node in imports if not getattr(node, "module", "").startswith(_FOR_CHECKERS)]
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: node.lineno, reverse=True):
        _remove_annotations(function, lines)
    body = "\n".join(lines[imports[-1].end_lineno :])
    return RuntimeFile("\n".join(map(ast.unparse, kept)), body.strip() + "\n\n\n")


def _remove_annotations(function: ast.FunctionDef, lines: list[str]) -> None:
    assert function.returns is not None, f"{function.name} needs a return annotation, which marks its signature's end"
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    signature = f"{' ' * function.col_offset}def {function.name}({ast.unparse(function.args)}):"
    lines[function.lineno - 1 : function.returns.end_lineno] = [signature]


@dataclass(frozen=True)
class _Block:
    name: str | None  # of the function or class that it defines. Other statements are always needed.
    text: str
    words: frozenset[str]


def words_in(source: str) -> list[str]:
    return re.findall(r"\w+", source)


@cache
def _blocks(source: str) -> list[_Block]:
    """Each definition with the comments above it, and each run of other statements."""
    lines, start, parts = source.split("\n"), 0, list[tuple[str | None, list[str]]]()
    for node in ast.parse(source).body:
        # A decorator may register what it decorates, so such a definition counts as a plain statement.
        name = node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list else None
        if name or not parts or parts[-1][0]:
            parts.append((name, []))
        parts[-1][1].extend(lines[start : node.end_lineno])
        start = node.end_lineno or start
    texts = [(name, "\n".join(its_lines).strip()) for name, its_lines in parts]
    return [_Block(name, text, frozenset(words_in(text))) for name, text in texts]


def used_helpers(helpers: str, program: str) -> list[str]:
    """Leaves out the functions and classes that nothing uses, so that a reproducer is short."""
    blocks, words, kept = _blocks(helpers), set(words_in(program)), set[_Block]()
    while more := [block for block in blocks if block not in kept and (block.name is None or block.name in words)]:
        kept.update(more)
        words.update(*(block.words for block in more))
    return [block.text for block in blocks if block in kept]


def used_definitions(helpers: str, program: str) -> list[str]:
    """Gives the functions and classes that the program uses, without the helpers' other statements."""
    used = used_helpers(helpers, program)
    return [block.text for block in _blocks(helpers) if block.name and block.text in used]


def used_imports(imports: str, program: str) -> list[str]:
    """Gives the import statements that bind a name which the program mentions."""
    statements = [node for node in ast.parse(imports).body if isinstance(node, ast.Import | ast.ImportFrom)]
    words = words_in(program)
    return [ast.unparse(node) for node in statements if any((one.asname or one.name) in words for one in node.names)]


@cache
def global_names(source: str) -> frozenset[str]:
    table = symtable.symtable(source, "<helpers>", "exec")
    return frozenset(table.get_identifiers())
