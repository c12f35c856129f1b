"""The shrinker. It knows a predicate and one total order of "simpler", and nothing of frameworks or verdicts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice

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
        batches = _batches(_candidates(graph, first_pass, tried), batch)
        while trial := next(batches, None):
            tried.update(candidate.digest for candidate in trial)
            if still_failing := failing(list(trial)):
                break
        else:
            return
        graph = min(still_failing, key=complexity)
        # The pass that just worked is the likeliest to work again.
        first_pass = trial[graph]
        tried -= {one.digest for one in still_failing}
        yield graph


def _batches(candidates: Iterator[tuple[Graph, int]], size: int) -> Iterator[dict[Graph, int]]:
    """Up to `size` candidates of one pass. A pass is likely to succeed early, and then the rest would be wasted."""
    for _, of_one_pass in groupby(candidates, key=lambda candidate: candidate[1]):
        while batch := dict(islice(of_one_pass, size)):
            yield batch


def _candidates(graph: Graph, first_pass: int, tried: set[str]) -> Iterator[tuple[Graph, int]]:
    """Every pass's new and simpler graphs, each with the number of its pass."""
    limit, seen = complexity(graph), set()
    for step in range(len(PASSES)):
        number = (first_pass + step) % len(PASSES)
        for candidate in PASSES[number](graph):
            if candidate.digest not in tried and candidate.digest not in seen and complexity(candidate) < limit:
                seen.add(candidate.digest)
                yield candidate, number
