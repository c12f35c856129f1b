"""Text files as people save them."""

import io
import json
from pathlib import Path

from fuzzer.errors import InputError


def read_text(path: str | Path, mebibytes: int, errors: str = "strict", newline: str | None = None) -> str:
    """UTF-8 or UTF-16, with any line ends. Where the syntax is ASCII, `errors` can let a legacy encoding through."""
    try:
        with open(path, "rb") as file:
            raw = file.read(mebibytes * 2**20 + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > mebibytes * 2**20:
        raise InputError(f"{path}: it is past the limit of {mebibytes} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw), errors, newline).read()
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8; save it as that") from None
