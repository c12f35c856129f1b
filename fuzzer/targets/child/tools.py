"""Keeps a record of the programs, such as C++ compilers, that a framework starts and that fail.

A framework's own error often hides that its compiler was killed, and some frameworks go on without a word.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Any

_MOST_OUTPUT = 4000
_failures: list[dict[str, Any]] = []


class _WatchedPopen(subprocess.Popen):
    _failure: dict[str, Any] | None = None
    _is_signalled = False  # by the process that started it, so its end is no accident

    def send_signal(self, sig: int) -> None:
        self._is_signalled = True
        super().send_signal(sig)

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        if status and not self._is_signalled and self._failure is None:
            words = _words_of(self.args)
            self._failure = {"name": os.path.basename(words[0]), "status": status, "output": ""}
            _failures.append(self._failure)
            _remove_unfinished_output(words)
        return status

    def communicate(self, input: Any = None, timeout: float | None = None) -> Any:
        outputs = super().communicate(input, timeout)
        if self._failure is not None:
            texts = [one.decode(errors="replace") if isinstance(one, bytes) else one for one in outputs if one]
            self._failure["output"] = "\n".join(texts)[-_MOST_OUTPUT:]
        return outputs


def watch_tools() -> None:
    """Call this before the framework is imported."""
    setattr(subprocess, "Popen", _WatchedPopen)  # noqa: B010


def take_failed_tools() -> list[dict[str, Any]]:
    """The name, exit status and output of each program that has failed since the last call."""
    taken = list(_failures)
    _failures.clear()
    return taken


def _words_of(command: Any) -> list[str]:
    if isinstance(command, (str, bytes, os.PathLike)):
        return os.fsdecode(command).split() or ["sh"]
    return [os.fsdecode(word) for word in command]


def _remove_unfinished_output(words: list[str]) -> None:
    """A half-written library in misfuse's cache would be taken for a whole one by every later campaign."""
    for flag, output in zip(words, words[1:]):
        if flag == "-o" and Path(os.path.abspath(output)).is_relative_to(os.environ["MISFUSE_CACHE"]):
            with contextlib.suppress(OSError):
                os.unlink(output)
