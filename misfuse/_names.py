"""Keeps misfuse's packages apart from a user's modules that have the same names, such as `corpus.py`.

In the user's own program such a name stays theirs. misfuse's packages are then loaded under `misfuse._own`, and the
import statements in misfuse's modules lead there. Where no name is taken, none of this is used.
"""

import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGES = ("cluster", "corpus", "oracles", "mutators", "fuzzer")
_FOLDER = Path(__file__).parents[1]
_OWN = "misfuse._own"


def avoid_taken_names() -> None:
    """Call this before any other module of misfuse's is imported."""
    if any(map(_is_taken, _PACKAGES)):
        sys.meta_path.insert(0, _FINDER)


def claim_names() -> None:
    """For the command, whose process is misfuse's alone. Its workers know the packages by their plain names."""
    if _FINDER not in sys.meta_path:
        return
    sys.meta_path.remove(_FINDER)
    for name in _PACKAGES:
        spec = PathFinder.find_spec(name, [str(_FOLDER)])
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _is_taken(name: str) -> bool:
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        file = getattr(find_spec(name), "origin", None)
    return file is None or Path(file).resolve() != (_FOLDER / name / "__init__.py").resolve()


def _own_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
    package = name.partition(".")[0]
    if level or package not in _PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{_OWN}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{_OWN}.{package}"]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _own_import}
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == _OWN:
            parent = ModuleSpec(name, None, is_package=True)
            parent.submodule_search_locations = [str(_FOLDER)]
            return parent
        if not name.startswith("misfuse.") or name == "misfuse.__main__":
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()
