"""Text to graph. The text is a subset of Python's syntax; it is parsed and never executed."""

import ast
import re
import warnings
from dataclasses import replace
from pathlib import Path

from fuzzer.errors import InputError
from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Graph
from fuzzer.graph.operation import Operation
from fuzzer.graph.regions import settled
from fuzzer.graph.stored import Lookup, beside, nowhere
from fuzzer.graph.text.folding import TOO_DEEP
from fuzzer.graph.text.reader import EagerFor, Reader
from fuzzer.graph.types import GraphError
from fuzzer.text_files import read_text

MAX_TEXT_BYTES = 2 * 2**20
MAX_BODY_DEPTH = 8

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
    # Indentation means nothing, since editors and web pages add it, and no-break spaces too.
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line.replace("\xa0", " ").strip() for line in lines]
    reader = Reader(lines, eager_for, stored)
    for statement in _syntax_tree(_indented(lines, source).rstrip("\x1a"), source).body:
        try:
            reader.read(statement)
        except RecursionError:
            raise GraphError(f"{source}:{reader.line}: {TOO_DEEP}") from None
        except GraphError as error:
            if (last := reader.builder.fatal_call) and not last.operation.may_be_refused:
                return _up_to_fatal_call(reader.builder)
            raise GraphError(f"{source}:{reader.line}: {error}") from None
    if not reader.outputs:
        raise GraphError(f"{source}:{reader.line}: the graph has no outputs; end it with a line such as output(y)")
    try:
        return reader.builder.finish(reader.outputs, reader.steps)
    except GraphError as error:
        raise GraphError(f"{source}:{reader.line}: {error}") from None


def _indented(lines: list[str], source: str) -> str:
    """Indents the lines as Python would have them. A body runs from its `def` to its `return`."""
    indented, opened = [], list[int]()
    for number, line in enumerate(lines, start=1):
        indented.append("    " * len(opened) + line)
        if re.match(r"def\s", line):
            opened.append(number)
        if len(opened) > MAX_BODY_DEPTH:
            raise GraphError(f"{source}:{number}: bodies are nested past the limit of {MAX_BODY_DEPTH} levels")
        if opened and re.search(r"\breturn\b", line.partition("#")[0]):
            opened.pop()
    if opened:
        raise GraphError(f"{source}:{opened[-1]}: this body has no `return` to end it")
    return "\n".join(indented)


def _up_to_fatal_call(builder: Builder) -> Graph:
    *before, last = builder.nodes.values()
    last = replace(last, operation=replace(last.operation, hides_rest=True))
    return settled(Graph((*before, last), tuple(last.reads[:1] if last.is_write else last.names)))


def _syntax_tree(text: str, source: str) -> ast.Module:
    if "\0" in text:
        raise GraphError(f"{source}: this is not graph text: it holds NUL bytes; save it as UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        message = TOO_DEEP if "too many nested" in error.msg else error.msg
        raise GraphError(f"{source}:{error.lineno or 1}: {message}") from None
    except (RecursionError, MemoryError):
        raise GraphError(f"{source}: {TOO_DEEP}") from None
    except ValueError as error:
        raise GraphError(f"{source}: this is not graph text: {error}") from None
