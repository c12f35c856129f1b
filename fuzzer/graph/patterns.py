"""A minimal graph as a pattern, and where that pattern occurs in another graph."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from fuzzer.graph.graph import Graph, Node


@dataclass(frozen=True)
class PatternOp:
    traits: frozenset[str]  # what a matching op must have
    reads: tuple[int, ...]  # the earlier steps whose results it must read


Pattern = tuple[PatternOp, ...]
# Matching backtracks, so a pattern has a limit. The longest that compilers look for, such as attention, fit in it.
_MOST_OPS = 14


def _traits(graph: Graph, node: Node) -> dict[str, str]:
    family = "write" if node.is_write else node.family
    traits = {"group": node.dialect.bug_group(node), "family": family, "kind": node.dtype.kind}
    if not node.is_write and (node.numbers or any(_is_compile_time(graph.by_name[name]) for name in node.reads)):
        traits["operand"] = "number"
    # The shrinker takes each of these away if it can, so one that is left in a minimal graph is part of the bug.
    traits.update({f"variant {name}": "yes" for name in node.dialect.variants(node)})
    if any(value.type.size == 0 for value in (*node.results, *node.tensors)):
        traits["size"] = "empty"
    if node.dtype != "bool" and node.dtype.numpy.itemsize != 4:
        traits["width"] = "narrow" if node.dtype.numpy.itemsize < 4 else "wide"
    return traits


def _is_compile_time(node: Node) -> bool:
    return node.op == "constant" or (not node.is_leaf and node.family == "creation")


def _tags(traits: dict[str, str]) -> frozenset[str]:
    return frozenset(f"{name}={value}" for name, value in traits.items())


def pattern_of(graph: Graph, incidental: Collection[str]) -> Pattern:
    """`incidental` names the ops that others of their family can stand in for."""
    # A gradient passes through the faulty op from however far away, so it is no part of the pattern.
    ops = [node for node in graph.ops if not node.is_gradient]
    if len(ops) > _MOST_OPS:
        return ()
    places = {name: at for at, node in enumerate(ops) for name in node.names}
    # The shrinker makes every dtype float32 if it can, so only another one is part of the bug.
    indices = {node.args[1] for node in ops if node.family in ("gather", "scatter")}
    any_dtype = all(node.dtype == "float32" for node in graph.nodes if node.is_leaf and node.name not in indices)
    if len(incidental) >= len(ops):  # a pattern of nothing but families would claim every failure
        incidental = [node.name for node in ops[1:]]
    steps = []
    for node in ops:
        traits = _traits(graph, node)
        if node.name in incidental:
            del traits["group"]
        if any_dtype:
            del traits["kind"]
            traits.pop("width", None)
        steps.append(PatternOp(_tags(traits), tuple(places[name] for name in node.reads if name in places)))
    return tuple(steps)


@lru_cache(1)  # one graph is matched against many patterns in a row
def _tags_by_op(graph: Graph) -> dict[Node, frozenset[str]]:
    return {node: _tags(_traits(graph, node)) for node in graph.ops}


def ends_of(pattern: Pattern, graph: Graph) -> list[Node]:
    """The ops at which an occurrence of the pattern ends."""
    tags = _tags_by_op(graph)
    options = [[node for node in graph.ops if step.traits <= tags[node]] for step in pattern]

    def occurrences(matched: tuple[Node, ...]) -> Iterator[Node]:
        if len(matched) == len(pattern):
            yield matched[-1]
            return
        for node in options[len(matched)]:
            sources = (matched[at] for at in pattern[len(matched)].reads)
            if node not in matched and all(set(source.names) & set(node.reads) for source in sources):
                yield from occurrences((*matched, node))

    return list(dict.fromkeys(occurrences(()))) if pattern and all(options) else []
