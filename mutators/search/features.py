"""What a graph asks of a compiler, as a set of short texts. A graph that has a new one reaches something new."""

from collections.abc import Iterator
from typing import Any

from fuzzer.graph.graph import Graph, Node

_VECTOR_ELEMENTS, _LONG_ELEMENTS = 16, 4096


def features(graph: Graph) -> set[str]:
    """Each op by dtype and by class of attribute or operand, and each pair of ops by kind of dtype."""
    found: set[str] = set()
    for node in graph.ops:
        sources = [graph.by_name[name] for name in node.reads]
        classes = ("", *_attribute_classes(node), *_operand_classes(node, sources))
        found.update(f"{node.op} {node.dtype} {one}".rstrip() for one in classes)
        found.update(
            f"{one.dialect.bug_group(one)}>{node.dialect.bug_group(node)} {one.type.dtype.kind}"
            for one in sources
            if not one.is_leaf
        )
    return found


def _attribute_classes(node: Node) -> Iterator[str]:
    for param in node.dialect.attribute_params(node):
        value = node.attrs[param.name]
        for entry in (value or ["empty"]) if isinstance(value, tuple) else [value]:
            if kind := _class_of(entry):
                yield f"{param.name}={kind}"


def _class_of(value: Any) -> str:
    """Empty for what is plain."""
    if isinstance(value, slice):
        step = value.step or 1
        is_from_end = min(value.start or 0, value.stop or 0) < 0
        if step < 0:
            return "reversed"
        if step > 1:
            return "stepped"
        return "negative" if is_from_end else ""
    if isinstance(value, bool | str):
        return str(value or "")
    return "negative" if isinstance(value, int | float) and value < 0 else ""


def _operand_classes(node: Node, sources: list[Node]) -> list[str]:
    size = max(one.type.size for one in (node, *sources))
    classes = {
        "in place": node.is_write,
        "scalar": bool(node.numbers),
        "several results": len(node.results) > 1,
        "constant": any(source.op == "constant" for source in sources),
        "strided": any(source.op == "argument" for source in sources),
        "twice": len(set(sources)) < len(sources),
        "broadcast": node.family == "binary" and any(source.type.shape != node.type.shape for source in sources),
        "rank 0": any(source.type.rank == 0 for source in sources),
        "empty": any(one.type.size == 0 for one in (node, *sources)),
        "vector": _VECTOR_ELEMENTS <= size < _LONG_ELEMENTS,
        "long": size >= _LONG_ELEMENTS,
    }
    return [name for name, holds in classes.items() if holds]
