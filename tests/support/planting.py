"""A copy of a framework's environment, in which lines can be changed."""

import difflib
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.target import install, parse_target


class Copy:
    def __init__(self, root):
        self.python = str(root / "bin" / "python")
        [self._packages] = root.glob("lib/python*/site-packages")

    def text(self, file):
        return (self._packages / file).read_text()

    @contextmanager
    def changed(self, file, text):
        """Gives the patch."""
        before = self.text(file)
        self._write(file, text)
        try:
            yield "".join(
                difflib.unified_diff(before.splitlines(True), text.splitlines(True), f"a/{file}", f"b/{file}")
            )
        finally:
            self._write(file, before)

    def replaced(self, file, old, new):
        """Where it first stands."""
        assert old in self.text(file), old
        return self.changed(file, self.text(file).replace(old, new, 1))

    def _write(self, file, text):
        """The file is a link to the stock one, so it is replaced and never written to."""
        path = self._packages / file
        path.unlink()
        path.write_text(text)
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()


@contextmanager
def copy_of(framework, name):
    """Of hard links, so it takes a second and no room. Compilers cache by path, so a name always gets the same one."""
    [target], root = install([parse_target(framework)], {}, "cpu"), cache_dir() / "planted" / name
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(Path(target.python).parents[1], root, symlinks=True, copy_function=os.link)
    try:
        yield Copy(root)
    finally:
        shutil.rmtree(root)
