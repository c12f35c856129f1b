"""Text to graph. The text is a subset of Python's syntax; it is parsed and never executed."""

import ast
import warnings
from dataclasses import replace
from pathlib import Path

from fuzzer.errors import InputError
from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Graph
from fuzzer.graph.operation import Operation
from fuzzer.graph.stored import Lookup, beside, nowhere
from fuzzer.graph.text.folding import Folder
from fuzzer.graph.text.reader import EagerFor, Reader
from fuzzer.graph.types import GraphError
from fuzzer.text_files import read_text

MAX_TEXT_BYTES = 2 * 2**20
MAX_NESTING = 100

_TOO_DEEP = f"an expression is nested past the limit of {MAX_NESTING} levels; give its parts names"
_TOO_LONG = "the text is past the limit of {} MiB"


def _as_written(_operation: Operation) -> None:
    """No framework is asked, so native calls need the types that printed text gives them."""


def read_graph(path: str | Path, eager_for: EagerFor = _as_written) -> Graph:
    try:
        # The syntax is ASCII, so a byte of some legacy encoding either is in a comment or fails as syntax.
        text = read_text(path, MAX_TEXT_BYTES // 2**20, errors="replace")
    except InputError as error:
        raise GraphError(str(error)) from None
    return parse(text, str(path), eager_for=eager_for, stored=beside(path))


def parse(
    text: str,
    source: str = "<graph>",
    max_bytes: int = MAX_TEXT_BYTES,
    *,
    eager_for: EagerFor = _as_written,
    stored: Lookup = nowhere,
) -> Graph:
    """Raises GraphError, whose message starts with `source` and the line.

    If the baseline crashes or hangs in a native call, the graph ends with that call, since the rest has no types.
    """
    if len(text) > max_bytes:
        raise GraphError(f"{source}: {_TOO_LONG.format(max_bytes // 2**20)}")
    # There are no blocks, so indentation means nothing. Editors and web pages add it, and no-break spaces too.
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line.replace("\xa0", " ").strip() for line in lines]
    reader, folder = Reader(lines, eager_for, stored), Folder()
    for statement in _syntax_tree("\n".join(lines).rstrip("\x1a"), source).body:
        reader.line = statement.lineno
        try:
            _check_nesting(statement)
            if folded := folder.folded(statement):
                reader.statement(folded)
        except GraphError as error:
            if reader.builder.fatal_call:
                return _up_to_fatal_call(reader.builder)
            raise GraphError(f"{source}:{reader.line}: {error}") from None
    if not reader.outputs:
        raise GraphError(f"{source}:{reader.line}: the graph has no outputs; end it with a line such as output(y)")
    try:
        return reader.builder.finish(reader.outputs, reader.further_calls)
    except GraphError as error:
        raise GraphError(f"{source}:{reader.line}: {error}") from None


def _up_to_fatal_call(builder: Builder) -> Graph:
    *before, last = builder.nodes.values()
    last = replace(last, operation=replace(last.operation, hides_rest=True))
    return Graph((*before, last), tuple(last.reads[:1] if last.is_write else last.names))


def _syntax_tree(text: str, source: str) -> ast.Module:
    if "\0" in text:
        raise GraphError(f"{source}: this is not graph text: it holds NUL bytes; save it as UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        message = _TOO_DEEP if "too many nested" in error.msg else error.msg
        raise GraphError(f"{source}:{error.lineno or 1}: {message}") from None
    except (RecursionError, MemoryError):
        raise GraphError(f"{source}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise GraphError(f"{source}: this is not graph text: {error}") from None


def _check_nesting(statement: ast.stmt) -> None:
    level: list[ast.AST] = [statement]
    # The statement and the context of the innermost name are levels of the tree, but not of the expression.
    for _ in range(MAX_NESTING + 3):
        level = [child for node in level if not isinstance(node, ast.Constant) for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise GraphError(_TOO_DEEP)
