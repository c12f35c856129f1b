"""Tells which library a model's file is for, without running any of it."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from fuzzer.errors import InputError
from fuzzer.text_files import read_text

_BY_SUFFIX = {".py": "torch", ".pt2": "torch", ".onnx": "onnx"}
_OWN_FUNCTION = "write FILE.py:NAME, where NAME() loads it and returns (model, example_inputs)"
_EXPORT = "export it to ONNX, and name the .onnx file"
# These are models' files too, but misfuse cannot run them. The value says what the user can do.
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".pkl", ".msgpack"), _OWN_FUNCTION),
    **dict.fromkeys((".keras", ".h5", ".hdf5", ".pb", ".tflite"), _EXPORT),
    **dict.fromkeys((".ort", ".engine", ".gguf", ".mlmodel", ".mlpackage", ".pte"), "name the model that it came from"),
}
_BY_PACKAGE = {
    **dict.fromkeys(("torch", "torchvision", "timm"), "torch"),
    **dict.fromkeys(("jax", "flax", "equinox", "haiku", "optax"), "jax"),
}
_MOST_FILES = 50
_MOST_MEBIBYTES = 4


def has_suffix_of_model(path: Path) -> bool:
    return path.suffix.lower() in _BY_SUFFIX or path.suffix.lower() in _ADVICE_BY_SUFFIX


def library_of(path: Path, targeted: Collection[str]) -> str:
    """`targeted` has the libraries of the user's targets. They decide for a .py file, unless it imports only another.

    Raises InputError for a kind of model that misfuse cannot run.
    """
    suffix = path.suffix.lower()
    if suffix in _ADVICE_BY_SUFFIX:
        raise InputError(f"{path}: misfuse cannot run a {suffix} file; {_ADVICE_BY_SUFFIX[suffix]}")
    if suffix != ".py":
        return _BY_SUFFIX[suffix]
    candidates = _imported_libraries(path) or list(dict.fromkeys(_BY_PACKAGE.values()))
    return next((library for library in candidates if library in targeted), candidates[0])


def _imported_libraries(path: Path) -> list[str]:
    """Those that the file imports come first, and then those that the files beside it import for it."""
    files, libraries = [path], list[str]()
    for file in files:
        modules = list(_imported_modules(file))
        packages = {module.partition(".")[0] for module in modules}
        libraries += [library for package, library in _BY_PACKAGE.items() if package in packages]
        for neighbour in (found for module in modules for found in _files_of(module, file)):
            if neighbour not in files and len(files) < _MOST_FILES:
                files.append(neighbour)
    return list(dict.fromkeys(libraries))


def _imported_modules(file: Path) -> Iterator[str]:
    """A relative import keeps its leading dots. A file that cannot be parsed has none, and loading it will say why."""
    try:
        tree = ast.parse(read_text(file, _MOST_MEBIBYTES, errors="replace"))
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            dots = "." * node.level
            yield dots + (node.module or "")
            yield from (dots + ".".join(filter(None, [node.module, alias.name])) for alias in node.names)


def _files_of(module: str, importer: Path) -> list[Path]:
    """The user's own files that this import may mean."""
    name = module.lstrip(".")
    level = len(module) - len(name)
    folders = importer.absolute().parents[level - 1 : level] if level else (importer.parent, Path.cwd())
    stems = [folder.joinpath(*name.split(".")) for folder in folders]
    return [file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py") if file.is_file()]
