"""Narrows a long graph to the few consecutive ops that fail. It takes a few compiles, each half as dear as the last."""

from collections.abc import Callable, Iterator

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.subgraphs import stretch
from mutators.shrink.structure import tried


def halved(graph: Graph, fails: Callable[[Graph], bool]) -> Iterator[Graph]:
    """Yields ever shorter stretches that fail. The last of them passes without its first op, and without its last."""
    start, stop = 0, len(graph.ops) - len(graph.gradients)
    step, passed = stop // 2, set()
    while step:
        # The earliest is tried first. The middle one has what the cut between the others would split.
        for begin in dict.fromkeys((start, start + step, start + step // 2)):
            span = (begin, begin + stop - start - step)
            if span not in passed and (pieces := list(filter(fails, tried(stretch, graph, *span)))):
                yield pieces[0]
                start, stop = span
                step = min(step, (stop - start) // 2)
                break
            passed.add(span)
        else:
            step //= 2
