"""Where text goes. Results go to stdout, and all else to stderr, so that `--json` output stays clean."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TextIO

from corpus.export.text import printable
from corpus.store.corpus import DEFAULT_CORPUS
from fuzzer.errors import InputError
from oracles.verdicts import Judgement

FINDING, BAD_INPUT, FAILED, UNCHECKED = 1, 2, 3, 4
CORPUS_VARIABLE = "MISFUSE_CORPUS"
_results: list[TextIO] = []  # the real stdout, while others are kept from it


@contextmanager
def stdout_to_ourselves() -> Iterator[None]:
    """Ray prints its warnings, such as that a node died, to stdout. In here they go to stderr."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as real:
        _results.append(real)
        os.dup2(2, 1)
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(_results.pop().fileno(), 1)


@contextmanager
def results_as_notes() -> Iterator[None]:
    """Sends to stderr what a step would print as its result, for a command whose own result comes later."""
    with stdout_to_ourselves():
        _results.append(sys.stderr)
        try:
            yield
        finally:
            _results.pop()


def say(text: str = "") -> None:
    stream = _results[-1] if _results else sys.stdout
    if (error := _print(text, stream)) and not isinstance(error, BrokenPipeError):
        raise InputError(f"cannot write to stdout: {error.strerror}")


def note(text: str) -> None:
    _print(text, sys.stderr)


def show_record(record: logging.LogRecord) -> None:
    prefix = "warning: " if record.levelno >= logging.WARNING else ""
    note(prefix + record.getMessage())


def _print(text: str, stream: TextIO) -> OSError | None:
    """A reader may have seen enough, as `head` has. The work then goes on, and its exit status stays true."""
    try:
        print(printable(text), file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def say_json(row: Mapping[str, Any]) -> None:
    say(json.dumps(row))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain columns that are never wrapped or cut, so that they can be searched and copied."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in [map(str.upper, header), *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def default_corpus() -> str:
    return os.environ.get(CORPUS_VARIABLE) or DEFAULT_CORPUS


def command(*words: str, corpus: str | None = None) -> str:
    """A command to suggest, ready to paste."""
    where = [] if corpus is None or corpus == default_corpus() else ["--corpus", corpus]
    return shlex.join([os.environ.get("MISFUSE_COMMAND", "misfuse"), *words, *where])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sharpness(judgement: Judgement, resolution: float | None) -> dict[str, Any]:
    """The JSON fields that say how far a verdict can be trusted."""
    fields: dict[str, Any] = {"resolution": resolution and float(f"{resolution:.3g}")}
    fields["unchecked"] = [asdict(one) for one in judgement.unchecked]
    return {**fields, "evidence": judgement.evidence} if judgement.is_finding else fields


def unchecked_status(message: str, *, is_allowed: bool) -> int:
    """Tells the user what a command could not check, and gives its exit status."""
    if is_allowed:
        note(f"{message}\nThe exit status is 0, since you gave --allow-unchecked.")
        return 0
    note(f"{message}\nThe exit status is {UNCHECKED}. To accept what was not checked, add --allow-unchecked.")
    return UNCHECKED
