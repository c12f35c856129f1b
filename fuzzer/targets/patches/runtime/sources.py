"""Finds a patch's files in the install, without importing them."""

import importlib.util
import os
import tokenize
from pathlib import Path
from typing import Any


def copies_of(package: str, file: str) -> list[dict[str, Any]]:
    """Each place where the install may have the file. A patch may have been made from any folder above or inside.

    A place is certain if the file's path names the package. The text is None for a Python file that ought to be there.
    """
    spec = importlib.util.find_spec(package)
    parts = [part for part in file.split("/") if part not in ("", ".", "..")]
    named = [parts[at + 1 :] for at, part in enumerate(parts[:-1]) if part == package]
    # A build copies its headers: PyTorch's aten/src/ATen/Tensor.h becomes torch/include/ATen/Tensor.h.
    headers = [["include", *parts[at:]] for at in range(len(parts) - 1)]
    copies = {}
    for folder in (spec and spec.submodule_search_locations) or ():
        for tail in [*named, *headers, parts, parts[1:]]:
            path, name = Path(folder, *tail), "/".join([package, *tail])
            if name in copies:
                continue
            if os.path.isfile(path):
                copies[name] = {"name": name, "text": text_of(path), "is_certain": tail in named or tail in headers}
            elif tail in named and file.endswith(".py") and os.path.isfile(path.parent / "__init__.py"):
                copies[name] = {"name": name, "text": None, "is_certain": True}
    return list(copies.values())


def text_of(path: Path) -> str:
    if path.suffix != ".py":
        return path.read_text(encoding="utf-8-sig", errors="replace")
    with tokenize.open(path) as text:
        return text.read()
