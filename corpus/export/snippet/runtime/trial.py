"""Runs a snippet as a user would, and says how it ended."""

import json
import runpy
import sys
import traceback
from pathlib import Path


def try_snippet(path: str, ending: str) -> None:
    try:
        runpy.run_path(path, run_name="__main__")
    except Exception as error:
        line = next((frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path), 0)
        found = {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc(), "line": line}
        Path(ending).write_text(json.dumps(found))


if __name__ == "__main__":
    try_snippet(*sys.argv[1:])
