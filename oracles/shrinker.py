"""The shrinker. It knows a predicate and one total order of "simpler", and nothing of frameworks or verdicts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from fuzzer.graph.graph import Graph
from mutators.shrink import PASSES
from mutators.shrink.order import complexity

# Gives those of the candidates that still fail. It gets several at once so that they can share a compile.
Predicate = Callable[[Sequence[Graph]], Sequence[Graph]]


def shrink(graph: Graph, failing: Predicate, batch: int = 1) -> Iterator[Graph]:
    """Yields ever simpler failing graphs, until no pass finds one. The caller may stop at any time."""
    tried: set[str] = set()
    first_pass = 0
    while True:
        candidates = _candidates(graph, first_pass, tried)
        while trial := dict(islice(candidates, batch)):
            if still_failing := failing(list(trial)):
                break
        else:
            return
        graph = min(still_failing, key=complexity)
        # The pass that just worked is the likeliest to work again.
        first_pass = trial[graph]
        tried -= {one.digest for one in still_failing}
        yield graph


def _candidates(graph: Graph, first_pass: int, tried: set[str]) -> Iterator[tuple[Graph, int]]:
    """Every pass's new and simpler graphs, each with the number of its pass."""
    limit = complexity(graph)
    for step in range(len(PASSES)):
        number = (first_pass + step) % len(PASSES)
        for candidate in PASSES[number](graph):
            if candidate.digest not in tried and complexity(candidate) < limit:
                tried.add(candidate.digest)
                yield candidate, number
