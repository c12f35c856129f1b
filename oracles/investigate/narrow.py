"""Finds the stretch of a model that a failure needs."""

from collections.abc import Iterator

from fuzzer.graph.graph import Graph
from fuzzer.graph.regions import is_straight
from mutators.shrink.halving import halved
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import is_same_failure
from oracles.names import suited_to

# The shrinker's own passes try each op in turn, which is quick enough below this.
_MANY_OPS = 12


def is_long(graph: Graph) -> bool:
    return not graph.is_portable and len(graph.ops) > _MANY_OPS and not graph.steps and is_straight(graph)


def narrowed(examiner: Examiner, failure: JudgedRun) -> Iterator[JudgedRun]:
    """Yields the same failure in ever shorter stretches. It raises OutOfTime as the session does."""
    latest = failure

    def fails(graph: Graph) -> bool:
        nonlocal latest
        examiner.check_interruption()
        latest = suited_to(examiner, failure).examine(graph, failure.mode)
        return is_same_failure(latest, failure)

    for _ in halved(failure.baseline_run.graph, fails):
        yield latest
