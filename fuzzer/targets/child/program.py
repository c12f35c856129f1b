"""Runs emitted programs in a runner, and describes what came of each."""

from __future__ import annotations

import contextlib
import errno
import functools
import linecache
import marshal
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from fuzzer.targets.child.coverage import COVERAGE
from fuzzer.targets.child.current import PROGRAM, is_ours
from fuzzer.targets.child.probe import Probe
from fuzzer.targets.child.protocol import CURRENT_FILE, PROGRAM_FILE
from fuzzer.targets.child.tools import take_failed_tools

# A longer program is mostly its own constants, which no other program shares.
_LONGEST_SPLIT = 20_000
_MODULE = "_misfuse_program"


def describe_error(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    in_model = [f.lineno for f in frames if f.filename == PROGRAM_FILE and f.name in ("model", "forward")]
    return {
        "error": f"{type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "line": in_model[-1] if in_model else None,
        "functions": [f.name for f in frames if is_ours(f.filename) and not f.name.startswith("<")],
        "raised_by_program": is_ours(frames[-1].filename) or frames[-1].filename == __file__,
        "error_numbers": _error_numbers(error),
    }


def _error_numbers(error: BaseException | None) -> list[int]:
    """The `errno` of this error and of all that led to it. A framework often raises its own error in their place."""
    numbers, seen = [], set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, MemoryError) and "bad_alloc" not in str(error):
            numbers.append(errno.ENOMEM)
        elif isinstance(error, OSError) and isinstance(error.errno, int):
            numbers.append(error.errno)
        error = error.__cause__ or error.__context__
    return numbers


def _compiled_parts(source: str) -> list[CodeType]:
    """Compiles each definition alone, since most of a program is helpers that earlier programs had too.

    Every program gets new code objects. Compilers keep their caches on those, and must not see two programs as one.
    """
    if len(source) <= _LONGEST_SPLIT and "__future__" not in source:
        with contextlib.suppress(SyntaxError):  # the empty lines may be inside a string or a block
            codes, line = [], 0
            for part in source.split("\n\n\n"):
                codes.append(marshal.loads(_marshalled(part, line)))
                line += part.count("\n") + 3
            return codes
    return [compile(source, PROGRAM_FILE, "exec")]


@functools.lru_cache(2048)
def _marshalled(part: str, first_line: int) -> bytes:
    return marshal.dumps(compile("\n" * first_line + part, PROGRAM_FILE, "exec"))


def _loaded_program(source: str, captured: dict[str, Any]) -> dict[str, Any]:
    """Gives a program's global variables. It builds once, however often it is run."""
    namespace: dict[str, Any] = {"__name__": _MODULE, "CAPTURED": captured}
    PROGRAM.__dict__ = namespace
    sys.modules[_MODULE] = PROGRAM  # a compiler may import a function's module to read its global variables
    for code in _compiled_parts(source):
        exec(code, namespace)
    if "build" in namespace:
        namespace["build"] = functools.cache(namespace["build"])
    return namespace


_kept: dict[str, dict[str, Any]] = {}


def _kept_program(source: str, captured: dict[str, Any]) -> dict[str, Any]:
    """The source has the digest of each captured constant, so equal sources capture equal values."""
    if source not in _kept:
        _kept.clear()
        _kept[source] = _loaded_program(source, captured)
    return _kept[source]


@functools.cache
def _set_up(source: str) -> dict[str, Any]:
    """Once in each runner. What touches a GPU cannot be done before the fork, and short cuts must not be."""
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    return namespace


class _Job:
    """One program of a request.

    Short cuts may put off work that is cheaper for many programs at once. They then raise their `Deferred` in each
    program that needs it. That program starts again after their `catch_up()`, with the function that it had built.
    If they define `before_run`, it is called whenever a program's turn begins.
    """

    def __init__(self, request: dict[str, Any], number: int, arrays: Iterator[Any]) -> None:
        self._request = request
        self._source = request["programs"][number]["source"]
        self._calls = [[(dtype, next(arrays)) for dtype in call] for call in request["programs"][number]["calls"]]
        captured = request["programs"][number].get("captured", {})
        self._captured = {key: (dtype, next(arrays)) for key, dtype in captured.items()}
        self._may_compile_twice = request["programs"][number].get("may_compile_twice", True)
        self._program: dict[str, Any] = {}
        self._notes: set[tuple[str, str]] = set()
        self._probe_errors: list[str] = []
        self.blocks: list[str] = []
        self.reply: dict[str, Any] | None = None
        self.results: list[Any] = []
        self.has_lost_device = False

    def build(self) -> None:
        """A build may clear the compiler's caches, so all are built before any runs."""
        with self._watched():
            load = _kept_program if self._request.get("keep") else _loaded_program
            self._program = load(self._source, self._captured)
            if "build" in self._program:
                self._program["build"]()

    def run(self) -> None:
        results = None
        with self._watched():
            if before_run := _set_up(self._request.get("setup", "")).get("before_run"):
                before_run(self._may_compile_twice)
            results = self._program["run"](self._calls)
        if results is not None and self.reply is None:
            self.results = [array for call in results for _, array in call]
            self.reply = {
                "calls": [[dtype for dtype, _ in call] for call in results],
                "answer": self._program.get("ANSWER"),
                "activity": sorted(self._notes),
                "probe_errors": self._probe_errors[:1],
                "logged": [describe_error(error) for error in self._program.get("LOGGED_FAILURES", [])[:1]],
            }

    def check_context(self, check: Callable[[], None]) -> None:
        """A kernel that failed may not have raised yet, or the program may have caught its error and gone on."""
        try:
            check()
        except Exception as error:
            if "error" not in (self.reply or {}):
                self.reply, self.results = describe_error(error), []
            self.has_lost_device = True

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        # Tracebacks, and compilers that read a function's source, find it here.
        linecache.cache[PROGRAM_FILE] = (len(self._source), None, self._source.splitlines(keepends=True), PROGRAM_FILE)
        PROGRAM.__dict__ = self._program
        probe, modules = Probe(self._request.get("probe", "")), self._request.get("covered_modules")
        if modules:
            probe.guarded(COVERAGE.start, modules, self._request.get("watched", ()))
        try:
            yield
        except _set_up(self._request.get("setup", "")).get("Deferred", ()):
            pass
        except Exception as error:
            self.reply = describe_error(error)
        probe.close()
        self._notes |= probe.notes
        self._probe_errors += probe.errors
        self.blocks += COVERAGE.take_new() if modules else []
        if self.reply:
            COVERAGE.forget(self.blocks)


class _DeviceLost(Exception):
    pass


def run_programs(request: dict[str, Any], arrays: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """Gives a reply for each program. Once one has ended the GPU's context, the rest do not run, and have None."""
    remaining = iter(arrays)
    jobs = [_Job(request, number, remaining) for number in range(len(request["programs"]))]
    try:
        setup = _set_up(request.get("setup", ""))
    except Exception as error:
        return {"replies": [{**describe_error(error), "blocks": []} for _ in jobs], "tools": take_failed_tools()}, []
    check = setup.get("check_context")
    with contextlib.suppress(_DeviceLost):
        _in_turn(jobs, _Job.build, check)
        _in_turn(jobs, _Job.run, check)
        while any(job.reply is None for job in jobs):
            setup["catch_up"]()
            _in_turn(jobs, _Job.run, check)
    replies = [job.reply and {**job.reply, "blocks": job.blocks, "lost_device": job.has_lost_device} for job in jobs]
    statements = COVERAGE.take_statements() if request.get("covered_modules") else {}
    answer = {"replies": replies, "statements": statements, "tools": take_failed_tools()}
    return answer, [array for job in jobs for array in job.results]


def _note_current(number: int) -> None:
    """Overwrites the number in place. If a file is truncated and written again, ext4 flushes it to the disk."""
    with open(os.open(CURRENT_FILE, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
        file.write(f"{number:8}")


def _in_turn(jobs: list[_Job], step: Callable[[_Job], None], check_context: Callable[[], None] | None) -> None:
    for number, job in enumerate(jobs):
        if job.reply is None:
            if len(jobs) > 1:
                _note_current(number)
            step(job)
            if check_context:
                job.check_context(check_context)
            if job.has_lost_device:
                raise _DeviceLost
