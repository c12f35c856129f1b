"""misfuse, a fuzzer for deep-learning compilers. Its public Python API is `__all__` and `misfuse.plugin`."""

from misfuse.api import Graph, InputError, graphs, parse, replay, to_text
from misfuse.triage import Bucket, Corpus

__all__ = ["Bucket", "Corpus", "Graph", "InputError", "graphs", "parse", "replay", "to_text"]
