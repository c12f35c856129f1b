"""The same graph under other variable names. Nothing that a compiler does may depend on them, or on the hash seed."""

import hashlib

from fuzzer.graph.graph import Graph

OTHER_HASH_SEED = 1
_TO_LETTERS = str.maketrans("0123456789", "ghjkmpqrwz")


def other_name(name: str) -> str:
    """It follows from the name alone, so a node keeps it while the graph around it is shrunk."""
    return hashlib.sha256(name.encode()).hexdigest()[:10].translate(_TO_LETTERS)


def under_other_names(graph: Graph) -> Graph:
    return graph.renamed({name: other_name(name) for name in graph.by_name})


def with_plain_names(graph: Graph) -> Graph:
    """Inputs become x0, x1, ..., constants c0, objects o0 and results v0, so that equal graphs have equal text."""
    counts = dict.fromkeys("xcovw", 0)
    names = {}
    for node in graph.by_name.values():
        stem = {"input": "x", "constant": "c"}.get(node.op, "w" if node.is_write else "v")
        stem = "o" if node.name in graph.objects else stem
        names[node.name] = f"{stem}{counts[stem]}"
        counts[stem] += 1
    return graph.renamed(names)
