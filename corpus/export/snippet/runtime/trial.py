"""Runs a snippet as a user would, and says how it ended and what it had computed."""

import json
import runpy
import sys
import traceback
import types
from pathlib import Path
from typing import Any


def try_snippet(folder: Path) -> None:
    path = str(folder / "snippet.py")
    # It gets a module of its own, which outlives its error.
    sys.modules["__main__"] = module = types.ModuleType("__main__")
    module.__file__, variables = path, vars(module)
    try:
        exec(compile(Path(path).read_text(encoding="utf-8"), path, "exec"), variables)
    except Exception as error:
        line = next((frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path), 0)
        found = {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc(), "line": line}
        (folder / "ending.json").write_text(json.dumps(found))
        if (folder / "helpers.py").exists():
            save_values(variables, folder)


def save_values(variables: dict[str, Any], folder: Path) -> None:
    import numpy as np  # only now, since a snippet may first set variables that NumPy reads

    to_numpy = runpy.run_path(str(folder / "helpers.py"))["to_numpy"]
    for name in variables.keys() & {"eager", "compiled", "actual"}:
        value = variables[name]
        np.save(folder / name, value if isinstance(value, (int, float)) else to_numpy(value)[1])


if __name__ == "__main__":
    try_snippet(Path(sys.argv[1]))
