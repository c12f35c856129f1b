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
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType

from fuzzer.targets.child import blocks
from fuzzer.targets.child.locator import Locator


class Coverage(dict):
    """Its keys are the blocks that have run. Only the first run of one calls any code of ours."""

    def __init__(self, modules: str, locator: Locator) -> None:
        super().__init__()
        self._modules, self._locator = re.compile(modules), locator
        self._seen_modules: set[str] = set()
        self._new: dict[str, set[str]] = {}
        setattr(builtins, blocks.COUNTER, self)

    def __missing__(self, block: str) -> None:
        self[block] = None
        self._new[block] = self._locator.statements(sys._getframe(1))

    def take_new(self, *, forget: bool) -> list[tuple[str, str]]:
        """The blocks that first ran since the last call, each with a statement of the program that it ran for, or "".

        With `forget` they will count as new once more, since no graph of a program that failed gets the credit.
        """
        new, self._new = self._new, {}
        for block in new if forget else ():
            del self[block]
        return [(block, statement) for block, statements in new.items() for statement in statements or [""]]

    def instrument_new_modules(self) -> None:
        """Compilers import much on first use, so this is called before every program."""
        names = sys.modules.keys() - self._seen_modules
        self._seen_modules.update(names)
        files = dict(filter(None, (_file_of(name) for name in names if self._modules.match(name))))
        if not files:
            return
        code_at = {_place(code): code for path, name in files.items() for code in _codes_in(_compiled(path, name))}
        gc.unfreeze()  # or the collector would not list what the fork server made
        functions = [found for found in gc.get_objects() if type(found) is FunctionType]
        gc.freeze()
        for function in functions:
            # Two lambdas may share a line. They have no statements anyway.
            if function.__code__.co_name != "<lambda>" and (code := code_at.get(_place(function.__code__))):
                function.__code__ = code


def _file_of(module: str) -> tuple[str, str] | None:
    """Its path, and its name as a patch would give it, such as torch/_inductor/ir.py."""
    path = getattr(sys.modules[module], "__file__", None) or ""
    depth = len(module.split(".")) + (1 if path.endswith("__init__.py") else 0)
    return (path, "/".join(Path(path).parts[-depth:])) if path.endswith(".py") else None


def _place(code: CodeType) -> tuple[str, int, str, tuple[str, ...]]:
    return code.co_filename, code.co_firstlineno, code.co_name, code.co_freevars


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)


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
