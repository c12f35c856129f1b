"""misfuse, a fuzzer for deep-learning compilers. What `__all__` lists is its whole public Python API."""

from misfuse.api import Graph, InputError, graphs, parse, replay, to_text

__all__ = ["Graph", "InputError", "graphs", "parse", "replay", "to_text"]
