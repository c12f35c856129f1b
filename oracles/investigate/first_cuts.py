"""Smaller graphs that the wrong value and the data flow point to. Finding them takes no compile."""

from fuzzer.graph.calls import with_calls
from fuzzer.graph.graph import Graph
from mutators.shrink.structure import tried, with_outputs
from oracles.examiner import JudgedRun


def wrong_output_alone(failure: JudgedRun) -> Graph:
    """Gives the graph without all that the wrong output does not depend on, or as it is if no output is wrong."""
    graph, place = failure.baseline_run.graph, failure.judgement.place
    if place is None or place.position >= len(graph.outputs):
        return graph
    return next(iter(tried(with_outputs, graph, [graph.outputs[place.position]])), graph)


def first_cuts(failure: JudgedRun) -> list[Graph]:
    """Gives the wrong output alone, first in the wrong call alone and then in all calls."""
    graph, place = wrong_output_alone(failure), failure.judgement.place
    if place is None or graph.states or place.call >= len(graph.calls):
        return [graph]
    return [*tried(with_calls, graph, [graph.calls[place.call]]), graph]
