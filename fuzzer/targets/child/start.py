"""The script that a framework's interpreter is started with. Its first argument is a statement to run.

misfuse is not installed there, and a user's model may import a `fuzzer.py` of its own. So the package `fuzzer` is never
put on the path. This script lets Python import its modules under the name PRIVATE instead.
"""

import __future__

import ast
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import Any, Optional

PRIVATE = "_misfuse"
_CHILD = os.path.dirname(os.path.realpath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_CHILD))


def private_name(module: str) -> str:
    package, dot, rest = module.partition(".")
    return PRIVATE + dot + rest if package == "fuzzer" else module


class _Loader(SourceFileLoader):
    def get_code(self, _name: str) -> CodeType:
        """Compiles a module so that it imports the private names, and so that an older Python skips its annotations."""
        tree = ast.parse(self.get_data(self.path), self.path)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module:
                node.module = private_name(node.module)
        return compile(tree, self.path, "exec", __future__.annotations.compiler_flag)


class _Finder:
    def find_spec(self, name: str, *_: Any) -> Optional[ModuleSpec]:
        package, *parts = name.split(".")
        if package != PRIVATE:
            return None
        path = os.path.join(_PACKAGE, *parts)
        if os.path.isdir(path):  # its __init__.py is for misfuse's own interpreter, and does not run here
            return ModuleSpec(name, None, is_package=True)
        if os.path.isfile(f"{path}.py"):
            return spec_from_file_location(name, f"{path}.py", loader=_Loader(name, f"{path}.py"))
        return None


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != _CHILD]
    sys.meta_path.insert(0, _Finder())
    exec(sys.argv.pop(1), {})
