"""Runs a harvester. The workers of one machine may all start one, and only the first does the work."""

import fcntl
import json
import pathlib
from collections.abc import Callable


def store(harvest: Callable[[], dict[str, list[str]]], file: str) -> None:
    path = pathlib.Path(file)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_suffix(".unfinished").write_text(json.dumps(harvest()))
            path.with_suffix(".unfinished").replace(path)
