"""The names that a pasted file from a `runtime/` folder finds defined. Only ruff and mypy read this file."""

from collections.abc import Callable
from typing import Any

# In a program; see emit/program.py.
DEVICE: str
model: Callable[..., Any]
build: Callable[[], Callable[..., Any]]
call: Callable[..., list[Any]]
to_tensor: Callable[[str, Any], Any]
to_numpy: Callable[[Any], tuple[str, Any]]

# In a program that has state; see emit/script.py.
STATES: list[int]
CARRIED: list[list[int]]
overwritten: Callable[[Any, Any], Any]

# With a user's model; see models/importing.py and models/running.py.
SOURCE: dict[str, Any]
surveyed: Callable[[list[str]], dict[str, Any]]
imported: Callable[..., list[str]]
mode_run: Callable[[], list[Any]]
starting_values: Callable[[], tuple[list[Any], list[int]]]
shadow_runs: Callable[..., list[Any]]

# In the shims that interpret Triton; see frameworks/torch/triton.
COMPILE_SERVER: str

# In an importer.
tensor_ops: Callable[[], dict[str, Any]]

# In a framework's shadows.py; see native/shadows.py.
plain_run: Callable[[list[Any]], tuple[list[Any], dict[str, Any]]]
