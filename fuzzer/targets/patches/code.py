"""Tells code from what cannot change a build's results: comments, docstrings, tests and documentation."""

import ast
import io
import re
import tokenize
from collections.abc import Sequence
from difflib import SequenceMatcher

from fuzzer.targets.patches.outline import is_docstring

_TESTS_AND_DOCS = re.compile(
    r"(^|/)(tests?|testing|docs?|benchmarks?|examples?|\.github|\.ci|\.circleci)/"
    r"|(^|/)(test_[^/]*\.py|[^/]*_test\.(py|cc|cpp)|conftest\.py|LICENSE|NOTICE|CODEOWNERS|\.gitignore)$"
    r"|\.(md|rst|pyi)$"
)
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".inc", ".mm", ".td")
# Strings are matched too, so that a comment's mark inside one is passed over.
_C_STRING_OR_COMMENT = re.compile(
    r"""(?P<string>R"(?P<mark>\w*)\(.*?\)(?P=mark)"|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*')|//[^\n]*|/\*.*?\*/""", re.S
)


def is_test_or_documentation(file: str) -> bool:
    return bool(_TESTS_AND_DOCS.search(file))


def code_of(file: str, lines: Sequence[str]) -> list[str]:
    """Each line without its comments and docstrings. Text that cannot be understood all counts as code."""
    if file.endswith(_C_SUFFIXES):
        text = _C_STRING_OR_COMMENT.sub(lambda match: match["string"] or "\n" * match[0].count("\n"), "\n".join(lines))
        return [line.strip() for line in text.split("\n")][: len(lines)]
    if not file.endswith(".py"):
        return list(lines)
    try:
        return _python_code(lines)
    except (SyntaxError, ValueError, tokenize.TokenError):
        return list(lines)


def _python_code(lines: Sequence[str]) -> list[str]:
    source, code = "\n".join(lines) + "\n", list(lines)
    tree = ast.parse(source)
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            code[number - 1] = code[number - 1][:column].rstrip()
    for node in filter(is_docstring, ast.walk(tree)):
        assert isinstance(node, ast.Expr) and node.end_lineno is not None
        first, last = node.lineno - 1, node.end_lineno - 1
        before, after = code[first].encode()[: node.col_offset], code[last].encode()[node.end_col_offset :]
        code[first : last + 1] = [(before + after).decode().rstrip(), *[""] * (last - first)]
    return code


def differences(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], list[int]]:
    """Compares two results of `code_of`. Gives the places in `new` that changed, and those before which code went."""
    places = [at for at, line in enumerate(new) if line]
    matcher = SequenceMatcher(None, [line for line in old if line], [new[at] for at in places], autojunk=False)
    changed, gaps = [], []
    for kind, _, _, first, end in matcher.get_opcodes():
        if kind == "delete":
            gaps.append(places[first - 1] + 1 if first else 0)
        elif kind != "equal":
            changed += places[first:end]
    return changed, gaps
