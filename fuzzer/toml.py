"""TOML files as people save them."""

import codecs
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fuzzer.errors import InputError, suggest

MAX_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: it is past the limit of 1 MiB")
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8; save it as that") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not TOML: {error}") from None


def with_known_keys(table: dict[str, Any], keys: Iterable[str], path: Path, prefix: str) -> dict[str, Any]:
    """Keys may be written as flags are, with hyphens."""
    known = sorted(keys)
    for key in table:
        if key.replace("-", "_") not in known:
            raise InputError(f"{path}: unknown key {prefix + key!r}{suggest(key, known, list_up_to=30)}")
    return {key.replace("-", "_"): value for key, value in table.items()}
