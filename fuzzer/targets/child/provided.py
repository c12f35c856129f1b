"""The names that a pasted file from a `runtime/` folder finds defined. Only ruff and mypy read this file."""

from collections.abc import Callable
from typing import Any

# In a program; see emit/script.py.
DEVICE: str
model: Callable[..., Any]
build: Callable[[], Callable[..., Any]]
call: Callable[..., list[Any]]
to_tensor: Callable[[str, Any], Any]
to_numpy: Callable[[Any], tuple[str, Any]]

# In a program that has state or a restart; see emit/script.py.
STATES: list[int]
CARRIED: list[list[int]]
RESTARTED: list[int]
restart: Callable[[], None]
overwritten: Callable[[Any, Any], Any]

# In a program with objects; see objects/script.py.
scenario: Callable[..., Any]
compiling: Callable[[Any], Any]

# In the shims that interpret Triton; see frameworks/torch/triton.
COMPILE_SERVER: str
