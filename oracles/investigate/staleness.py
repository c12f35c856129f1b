"""Tells how a compiler got a program with objects wrong: by missing a change, by losing a write, or by misreading."""

from fuzzer.graph.objects.editing import restarting
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import LOST_WRITE, MISREAD, UNSEEN_CHANGE, Blame


def find_staleness(examiner: Examiner, failure: JudgedRun, found: Blame) -> None:
    """A change went unseen if the program is right once it is compiled afresh for each call.

    Compiling afresh also keeps a compiler from making numbers symbolic, so a switch that is blamed says more.
    """
    graph, place = failure.baseline_run.graph, failure.judgement.place
    if place is None:
        return
    if place.call and not found.switch_id and examiner.examine(restarting(graph), failure.mode).judgement.passed:
        found.staleness = UNSEEN_CHANGE
    else:
        found.staleness = MISREAD if place.position < len(graph.outputs) else LOST_WRITE
