"""Tells which statements of a program a compiler is working on. In a pack, a statement names its graph."""

from __future__ import annotations

import contextlib
import linecache
import re
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

from fuzzer.targets.child.protocol import PROGRAM_FILE

# Generated code may be marked with this path, so that its own compiler's errors name the program's line.
_MARKED_LINE = re.compile(r"/misfuse/program/(\d+):\d+")


def statement_at(line: int) -> str:
    """Its start, which has the name that it defines."""
    return linecache.getline(PROGRAM_FILE, line)[:80]


class Locator:
    """A framework's text defines `program_lines(frame)`. Its answers are only hints, so it may fail or be missing."""

    def __init__(self, source: str) -> None:
        self._names: dict[str, Any] = {}
        with contextlib.suppress(Exception):
            exec(source, self._names)

    def statements(self, frame: FrameType) -> set[str]:
        return self._from_innermost(outer for outer, _ in traceback.walk_stack(frame))

    def suspects(self, error: BaseException) -> list[str]:
        """The statements that the compiler was working on when it raised."""
        if marked := _MARKED_LINE.findall(str(error)):
            return sorted({statement_at(int(line)) for line in marked})
        frames: list[FrameType] = []
        cause: BaseException | None = error
        while cause is not None:
            frames += [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
            cause = cause.__cause__ or cause.__context__
        return sorted(self._from_innermost(reversed(frames)))

    def _from_innermost(self, frames: Iterable[FrameType]) -> set[str]:
        for frame in frames if "program_lines" in self._names else ():
            with contextlib.suppress(Exception):
                if lines := self._names["program_lines"](frame):
                    return set(map(statement_at, lines))
        return set()
