"""TOML files as people save them."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fuzzer.errors import InputError, suggest
from fuzzer.text_files import read_text


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, mebibytes=1)
    try:
        return tomllib.loads(text.rstrip("\x1a"))  # the end of a file, to DOS
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not TOML: {error}") from None


def with_known_keys(table: dict[str, Any], keys: Iterable[str], path: Path, prefix: str) -> dict[str, Any]:
    """Keys may be written as flags are, with hyphens."""
    known = sorted(keys)
    for key in table:
        if key.replace("-", "_") not in known:
            raise InputError(f"{path}: unknown key {prefix + key!r}{suggest(key, known, list_up_to=30)}")
    return {key.replace("-", "_"): value for key, value in table.items()}
