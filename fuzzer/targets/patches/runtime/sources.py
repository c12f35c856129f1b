"""Finds a patch's files in the install, without importing them."""

from __future__ import annotations

import importlib.util
import tokenize
from pathlib import Path


def source_of(package: str, file: str) -> list[str] | None:
    """Its name from the package on, and its text. A patch may have been made from any folder above or inside."""
    spec = importlib.util.find_spec(package)
    parts = [part for part in file.split("/") if part not in ("", ".", "..")]
    tails = [parts[at + 1 :] for at, part in enumerate(parts) if part == package] + [parts, parts[1:]]
    for folder in (spec and spec.submodule_search_locations) or ():
        for tail in tails:
            if file.endswith(".py") and (path := Path(folder, *tail)).is_file():
                with tokenize.open(path) as text:
                    return ["/".join([package, *tail]), text.read()]
    return None
