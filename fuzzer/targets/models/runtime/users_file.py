"""Imports the user's Python file as their own shell would, so that its package, neighbours and relative paths work."""

import importlib.util
import inspect
import os
import re
import sys
from pathlib import Path
from typing import Any

from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.source import SOURCE

NO_SCENARIO = "it is a scenario; with --reference, both functions must return (model, example_inputs)"


def takes_compile(function: Any) -> bool:
    """A scenario takes one argument. The function that returns a model takes none."""
    parameters = inspect.signature(function).parameters.values()
    required = [one for one in parameters if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD]
    return len(required) == 1 or any(one.name == "compile" for one in parameters)


def model_and_inputs(returned: Any) -> tuple[Any, Any]:
    """Takes what the user's function returned. Raises Problem unless that is a model and its example inputs."""
    if not isinstance(returned, (tuple, list)):
        fault = "it returns None" if returned is None else f"it returns one value, of type {type(returned).__name__}"
    elif len(returned) != 2:
        fault = f"it returns a {type(returned).__name__} of length {len(returned)}"
        if len(returned) > 2:
            fault += "; put all of the inputs into one tuple, as in `return model, (x, mask)`"
    elif callable(returned[0]):
        return returned[0], returned[1]
    elif callable(returned[1]):
        fault = "it returns them in the other order; put the model first"
    else:
        fault = f"its first value has the type {type(returned[0]).__name__}, which cannot be called as a model"
    raise Problem(f"{SOURCE['function']}() must return (model, example_inputs), but {fault}")


def root_of(file: Path) -> Path:
    """Gives the folder that the file's top package is in. That is the file's own folder if it is in no package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    # A package need not have an __init__.py. Then only a relative import shows that the file is in one.
    dots = re.findall(rb"^\s*from\s+(\.+)", file.read_bytes(), re.MULTILINE)
    depth = max(map(len, dots), default=0)
    if depth > len(file.parent.relative_to(root).parts):
        return file.parents[min(depth, len(file.parents) - 1)]
    return root


def imported_function() -> Any:
    """Runs the file, as `python -m` would but under another name, and gives the function that the user named."""
    file = Path(os.path.normpath(SOURCE["path"]))
    root = root_of(file)
    os.chdir(SOURCE["folder"])
    sys.path[:] = dict.fromkeys([str(root), SOURCE["folder"], *SOURCE["python_path"], *sys.path, str(file.parent)])
    package = ".".join(file.parent.relative_to(root).parts)
    name = f"{package}.users_model" if package else "users_model"
    spec: Any = importlib.util.spec_from_file_location(name, SOURCE["path"])
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with explained("importing it raises"):
        # As for any script, no bytecode is kept of this file. Its imports keep theirs, which saves each run seconds.
        exec(spec.loader.source_to_code(file.read_bytes(), SOURCE["path"]), vars(module))
    if not callable(function := getattr(module, SOURCE["function"], None)):
        raise Problem(f"the file has no function {SOURCE['function']}")
    return function
