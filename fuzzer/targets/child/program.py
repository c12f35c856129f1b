"""Runs one emitted program in a runner, and describes what came of it."""

from __future__ import annotations

import contextlib
import functools
import linecache
import traceback
from typing import Any

from fuzzer.targets.child.coverage import Coverage
from fuzzer.targets.child.locator import Locator
from fuzzer.targets.child.probe import Probe
from fuzzer.targets.child.protocol import PROGRAM_FILE


def describe_error(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    in_model = [f.lineno for f in frames if f.filename == PROGRAM_FILE and f.name in ("model", "forward")]
    return {
        "error": f"{type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "line": in_model[-1] if in_model else None,
        "functions": [f.name for f in frames if f.filename == PROGRAM_FILE and not f.name.startswith("<")],
        "raised_by_program": frames[-1].filename in (PROGRAM_FILE, __file__),
    }


def _loaded_program(source: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": "program"}
    exec(compile(source, PROGRAM_FILE, "exec"), namespace)
    return namespace


@functools.lru_cache(1)
def _kept_program(source: str) -> dict[str, Any]:
    """Builds once, however often it is run in a row."""
    namespace = _loaded_program(source)
    namespace["build"] = functools.lru_cache(1)(namespace["build"])
    return namespace


@functools.cache
def _set_up(source: str) -> None:
    """Once in each runner. What touches a GPU cannot be done before the fork."""
    exec(source, {})


_locator = functools.cache(Locator)
_coverage = functools.cache(Coverage)


def run_program(request: dict[str, Any], arrays: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    source = request["source"]
    # Tracebacks, and compilers that read a function's source, find it here.
    linecache.cache[PROGRAM_FILE] = (len(source), None, source.splitlines(keepends=True), PROGRAM_FILE)
    remaining = iter(arrays)
    calls = [[(dtype, next(remaining)) for dtype in dtypes] for dtypes in request["calls"]]
    locator = _locator(request.get("locator", ""))
    coverage = _coverage(request["covered_modules"], locator) if request.get("covered_modules") else None
    reply, results = _run(request, calls, locator, coverage)
    if coverage is not None:
        reply["blocks"] = coverage.take_new(forget="error" in reply)
    return reply, results


def _run(
    request: dict[str, Any], calls: list[Any], locator: Locator, coverage: Coverage | None
) -> tuple[dict[str, Any], list[Any]]:
    try:
        _set_up(request.get("setup", ""))
        with contextlib.closing(Probe(request.get("probe", ""))) as probe:
            if coverage is not None:
                probe.guarded(coverage.instrument_new_modules)
                coverage.take_new(forget=True)  # what ran since belongs to programs that were not probed
            program = (_kept_program if request.get("keep") else _loaded_program)(request["source"])
            results = program["run"](calls)
    except Exception as error:
        return {**describe_error(error), "suspects": locator.suspects(error)}, []
    reply = {
        "calls": [[dtype for dtype, _ in call] for call in results],
        "activity": sorted(probe.notes),
        "probe_errors": probe.errors[:1],
        "logged": [describe_error(error) for error in program.get("LOGGED_FAILURES", [])[:1]],
    }
    return reply, [array for call in results for _, array in call]
