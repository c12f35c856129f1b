"""Keeps in the user's own cache what a corpus must not hold. Only that user can read the folder."""

import os
import tempfile
from pathlib import Path

from fuzzer.targets.install.environments import cache_dir


def private_path(name: str) -> Path:
    return cache_dir() / "private" / name


def make_private_folder() -> None:
    """Raises OSError."""
    private_path("").mkdir(mode=0o700, parents=True, exist_ok=True)


def keep_privately(name: str, content: bytes) -> None:
    """Writes the file whole or not at all. Raises OSError."""
    path = private_path(name)
    make_private_folder()
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
