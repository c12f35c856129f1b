"""The kinds of object that need no framework. A framework adds its own through `ObjectSupport`."""

from fuzzer.graph.objects.kinds import classes, functions, instances, iterators, mappings, sequences, values

KINDS = tuple(
    kind for module in (sequences, mappings, instances, classes, functions, iterators, values) for kind in module.KINDS
)
# All that the texts of any kind may use, besides their framework's own imports.
IMPORTS = "\n".join(
    f"import {module}"
    for module in (
        *("argparse", "collections", "contextlib", "contextvars", "copy", "dataclasses", "enum", "functools", "heapq"),
        *("itertools", "math", "operator", "os", "random", "threading", "types", "weakref"),
    )
)
