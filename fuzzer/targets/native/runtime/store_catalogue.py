"""Ends a harvester. The workers of one machine may all start one, and only the first does the work."""

import fcntl
import json
import pathlib
import sys

from fuzzer.targets.child.provided import harvest

path = pathlib.Path(sys.argv[1])
with path.with_suffix(".lock").open("w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not path.exists():
        path.with_suffix(".unfinished").write_text(json.dumps(harvest()))
        path.with_suffix(".unfinished").replace(path)
