"""Line coverage of a compiler that is written in Python.

Functions get their instrumented code in the runner, and never in the fork server. So a fresh runner is stock.
"""

from __future__ import annotations

import builtins
import gc
import hashlib
import marshal
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType

from fuzzer.targets.child import blocks


class CoverageRecorder(dict):
    """Its keys are the blocks that have run. Only the first run of one calls any code of ours."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_modules: set[str] = set()
        self._swaps: list[tuple[FunctionType, CodeType]] = []
        self._new: list[str] = []
        self._statements: dict[str, list[int]] = {}
        self._watched: Sequence[blocks.Span] = ()
        self._watched_blocks: list[str] = []
        setattr(builtins, blocks.COUNTER, self)

    def __missing__(self, block: str) -> None:
        self[block] = None
        self._new.append(block)
        if self._watched and blocks.is_within(block, self._watched):
            self._watched_blocks.append(block)

    def take_new(self) -> list[str]:
        new, self._new = self._new, []
        return new

    def take_statements(self) -> dict[str, list[int]]:
        """For each file that is new since the last call, the lines that could run."""
        statements, self._statements = self._statements, {}
        return statements

    def forget(self, forgotten: list[str]) -> None:
        """They will count as new once more, so that a graph that passes can get the credit."""
        for block in forgotten:
            self.pop(block, None)

    def preload(self, modules: str) -> None:
        """For the fork server, which so does the slow part once for all its runners."""
        gc.unfreeze()  # or the collector would not list the functions
        self._plan_swaps(modules)

    def start(self, modules: str, watched: Sequence[blocks.Span] = ()) -> None:
        """Before every program, since compilers import much on first use. Watched blocks are new to each program."""
        self.forget(self._watched_blocks)
        self._watched, self._watched_blocks = watched, []
        self._plan_swaps(modules)
        while self._swaps:
            function, code = self._swaps.pop()
            function.__code__ = code
        self.forget(self.take_new())  # what ran since belongs to programs that were not probed

    def _plan_swaps(self, modules: str) -> None:
        names = sys.modules.keys() - self._seen_modules
        self._seen_modules.update(names)
        files = dict(filter(None, (_file_of(name) for name in names if re.match(modules, name))))
        codes = {name: list(_codes_in(_compiled(path, name))) for path, name in files.items()}
        self._statements.update((name, _statements_in(its, name)) for name, its in codes.items())
        code_at = {_place(code): code for its in codes.values() for code in its}
        for found in gc.get_objects() if files else ():
            # Two lambdas may share a line. They have no statements anyway.
            is_function = type(found) is FunctionType and found.__code__.co_name != "<lambda>"
            if is_function and (code := code_at.get(_place(found.__code__))):
                self._swaps.append((found, code))


COVERAGE = CoverageRecorder()


def _file_of(module: str) -> tuple[str, str] | None:
    """Its path, and its name as a patch would give it, such as torch/_inductor/ir.py."""
    path = getattr(sys.modules[module], "__file__", None) or ""
    stem = module.replace(".", "/")
    # The modules that a compiler generates are named after its package, but lie elsewhere.
    return next(((path, name) for name in (f"{stem}.py", f"{stem}/__init__.py") if path.endswith(name)), None)


def _place(code: CodeType) -> tuple[str, int, str, tuple[str, ...]]:
    return code.co_filename, code.co_firstlineno, code.co_name, code.co_freevars


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)


def _statements_in(codes: list[CodeType], name: str) -> list[int]:
    texts = (one for code in codes for one in code.co_consts if isinstance(one, str) and one.startswith(f"{name}:"))
    return sorted({int(line) for text in texts for line in text.rpartition(":")[2].split(",") if line.isdigit()})


def _compiled(path: str, name: str) -> CodeType:
    """Cached, since rewriting all of PyTorch's compiler takes ten seconds."""
    source = Path(path).read_bytes()
    key = hashlib.sha256(
        b"".join([sys.version.encode(), os.fsencode(path), Path(blocks.__file__).read_bytes(), source])
    )
    cached = Path(os.environ["MISFUSE_CACHE"], "instrumented", key.hexdigest()[:32])
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        unfinished = cached.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(marshal.dumps(blocks.instrumented(source, path, name)))
        unfinished.replace(cached)
    return marshal.loads(cached.read_bytes())
