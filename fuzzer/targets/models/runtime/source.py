"""Which model a runner is to load, and what to do with it. `source_for` in models/importing.py lists the keys."""

from typing import Any

SOURCE: dict[str, Any] = {}


def configure(source: dict[str, Any]) -> None:
    """Call this before importing the modules that use a model. They hold that model for the rest of the process."""
    if SOURCE:
        raise RuntimeError("misfuse gave a second model to one runner")
    SOURCE.update(source)
