"""misfuse, a fuzzer for deep-learning compilers. Its public Python API is `__all__` and `misfuse.plugin`."""

import importlib
from typing import TYPE_CHECKING, Any

from misfuse._names import avoid_taken_names

if TYPE_CHECKING:
    from misfuse.api import Graph, InputError, graphs, parse, replay, to_text
    from misfuse.triage import Bucket, Corpus

__all__ = ["Bucket", "Corpus", "Graph", "InputError", "graphs", "parse", "replay", "to_text"]

avoid_taken_names()


def __getattr__(name: str) -> Any:
    """Nothing is imported until it is used, so that the command can take over Ctrl-C first."""
    if name not in __all__:
        raise AttributeError(f"module 'misfuse' has no attribute {name!r}")
    return getattr(importlib.import_module("misfuse.triage" if name in ("Bucket", "Corpus") else "misfuse.api"), name)


def __dir__() -> list[str]:
    return __all__
