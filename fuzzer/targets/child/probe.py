"""Watches a compiler at work, to tell the search what a graph made it do."""

from __future__ import annotations

import contextlib
import functools
import linecache
import sys
import traceback
from typing import Any

from fuzzer.targets.child.protocol import PROGRAM_FILE


class Probe:
    """Runs a mode's probe around one program. The probe's text has this object as `probe`, and may define `done`.

    A probe leans on a compiler's internals, which another version may have changed. Its errors must not fail the
    program, so they are collected in `errors`, for misfuse to report.
    """

    def __init__(self, source: str) -> None:
        self.notes: set[tuple[str, str]] = set()
        self.errors: list[str] = []
        self._undo = contextlib.ExitStack()
        self._names: dict[str, Any] = {"probe": self}
        self.guarded(exec, source, self._names)

    def note(self, text: str, line: int = 0) -> None:
        """Something that the compiler did. In a pack, only the line of the program tells which graph it was for."""
        self.notes.add((text, linecache.getline(PROGRAM_FILE, line)[:80]))

    def spy(self, owner: Any, name: str, before: Any = None, after: Any = None) -> None:
        """Calls `before` and `after` around each call of `owner.name`, with the same arguments."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self.guarded(before, *arguments, **keywords)
            result = original(*arguments, **keywords)
            self.guarded(after, *arguments, **keywords)
            return result

        setattr(owner, name, watched)
        self._undo.callback(setattr, owner, name, original)

    def current_line(self) -> int:
        frames = traceback.walk_stack(sys._getframe())
        return next((line for frame, line in frames if frame.f_code.co_filename == PROGRAM_FILE), 0)

    def close(self) -> None:
        self._undo.close()
        self.guarded(self._names.get("done"))

    def guarded(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        try:
            if function is not None:
                function(*arguments, **keywords)
        except Exception as error:
            self.errors.append(f"{type(error).__name__}: {error}")
