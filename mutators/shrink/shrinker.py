"""The shrinker. It knows a predicate and one total order of "simpler", and nothing of frameworks or verdicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from fuzzer.graph.graph import Graph
from mutators.shrink import passes_for
from mutators.shrink.order import complexity

# Gives those of the candidates that still fail. It gets several at once so that they can share a compile.
Predicate = Callable[[Sequence[Graph]], Sequence[Graph]]

# The cost of a batch is counted in ops. Tracing a program costs as much as this many more.
_OPS_FOR_A_PROGRAM = 3
# A batch starts at about the cost of the compile that it shares, since a success makes the rest of it useless.
# Each batch in which nothing fails is followed by one of twice the cost.
_FIRST_BATCH_OPS, _MOST_BATCH_OPS = 16, 128


class _Origin(NamedTuple):
    """Which pass made a candidate, and how many it had made before."""

    pass_number: int = 0
    position: int = 0


_Candidate = tuple[Graph, _Origin]


def shrink(
    graph: Graph, failing: Predicate, *, in_batches: bool = False, guesses: Iterable[Graph] = ()
) -> Iterator[Graph]:
    """Yields ever simpler failing graphs, until no pass finds one. The caller may stop at any time.

    `guesses` are tried before any pass. Without `in_batches`, the predicate gets one candidate at a time.
    """
    tried: set[str] = set()
    candidates: Iterator[_Candidate] = chain(((guess, _Origin()) for guess in guesses), _candidates(graph, _Origin()))
    while True:
        wanted = _new_and_simpler(candidates, graph, tried)
        for trial in _batches(wanted) if in_batches else (dict([one]) for one in wanted):
            if still_failing := failing(list(trial)):
                break
        else:
            return
        graph = min(still_failing, key=complexity)
        tried -= {one.digest for one in still_failing}
        yield graph
        candidates = _candidates(graph, trial[graph])


def _candidates(graph: Graph, last_success: _Origin) -> Iterator[_Candidate]:
    """Yields the candidates of every pass, from the place of the last success on.

    The pass that has just worked is the likeliest to work again. Its earlier candidates have just been refused on a
    graph much like this one, so they come after its later ones.
    """
    passes = passes_for(graph)

    def of_pass(number: int) -> Iterator[_Candidate]:
        return ((candidate, _Origin(number, at)) for at, candidate in enumerate(passes[number](graph)))

    same_pass = of_pass(last_success.pass_number)
    earlier = list(islice(same_pass, last_success.position))
    yield from same_pass
    yield from earlier
    for step in range(1, len(passes)):
        yield from of_pass((last_success.pass_number + step) % len(passes))


def _new_and_simpler(candidates: Iterable[_Candidate], graph: Graph, tried: set[str]) -> Iterator[_Candidate]:
    limit = complexity(graph)
    for candidate, origin in candidates:
        if candidate.digest not in tried and complexity(candidate) < limit:
            tried.add(candidate.digest)
            yield candidate, origin


def _batches(candidates: Iterable[_Candidate]) -> Iterator[dict[Graph, _Origin]]:
    """Groups candidates into batches that grow. Candidates that differ only in their values are traced once."""
    batch: dict[Graph, _Origin] = {}
    most = _FIRST_BATCH_OPS
    for candidate, origin in candidates:
        batch[candidate] = origin
        programs = {graph.structure_digest: len(graph.ops) + _OPS_FOR_A_PROGRAM for graph in batch}
        if sum(programs.values()) + len(batch) >= most:
            yield batch
            batch, most = {}, min(2 * most, _MOST_BATCH_OPS)
    if batch:
        yield batch
