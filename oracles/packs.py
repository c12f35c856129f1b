"""Runs several graphs with as few compiles as their errors allow, and gives each graph its own outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import is_of_member, pack, unpack
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.verdicts import FAILED_TO_RUN

_Run = Callable[[range], Outcome]
_Tried = tuple[range, Outcome]  # the places of some graphs, and what they gave as one pack


@dataclass(frozen=True)
class PackedOutcome:
    place: int | None  # of its graph; None means that all of `company` failed together, though each half of it runs
    outcome: Outcome
    company: Sequence[int] = ()  # the places of the graphs in its pack, if it did not run alone


def runs_apart(session: Session, mode: Mode) -> bool:
    """Whether the graphs of a pack stay programs of their own, so that an error in one costs the others nothing.

    Short cuts can compile the C++ kernels of many programs together, but not their kernels for a GPU.
    """
    if session.is_on_gpu(mode) and not mode.screening.screens_for:
        return False
    return mode.screening.defers and session.screens(mode)


def run_packed(session: Session, graphs: Sequence[Graph], mode: Mode) -> list[PackedOutcome]:
    if any(graph.objects for graph in graphs):  # such a program resets its compiler, so it is sent alone
        alone = [place for place, graph in enumerate(graphs) if graph.objects]
        others = [place for place in range(len(graphs)) if place not in alone]
        results = [PackedOutcome(place, session.run(graphs[place], mode)) for place in alone]
        return results + [_among(others, one) for one in run_packed(session, [graphs[at] for at in others], mode)]
    if runs_apart(session, mode) or any(graph.refused_call for graph in graphs):
        return [PackedOutcome(place, outcome) for place, outcome in enumerate(session.run_each(graphs, mode))]

    def run(places: range) -> Outcome:
        return session.run(pack([graphs[place] for place in places]), mode)

    results = []
    for places, outcome in _isolate_failures(range(len(graphs)), run):
        if len(places) == 1:
            results.append(PackedOutcome(places[0], outcome))
        elif outcome.status == "ran":
            for number, calls in enumerate(unpack([graphs[place] for place in places], outcome.calls)):
                # The compiler's lines cannot be traced to one graph, and a runner reports each only once. So every
                # graph gets them all, and the search keeps the most novel of the graphs as their seed.
                activity = [note for note in outcome.activity if is_of_member(note[1], number)]
                results.append(PackedOutcome(places[number], replace(outcome, calls=calls, activity=activity), places))
        elif outcome.status in FAILED_TO_RUN:
            results.append(PackedOutcome(None, outcome, places))
    return results


def _among(places: Sequence[int], packed: PackedOutcome) -> PackedOutcome:
    """Gives an outcome of some of the graphs the places that those have among all."""
    place = None if packed.place is None else places[packed.place]
    return PackedOutcome(place, packed.outcome, [places[at] for at in packed.company])


def _isolate_failures(places: range, run: _Run) -> list[_Tried]:
    """Gives packs that ran and single graphs that did not, which together hold each graph once.

    If some graphs fail together though they run apart, their pack is one more entry.
    """
    if not places:
        return []
    outcome = run(places)
    if len(places) == 1:
        return [(places, outcome)]
    outcome = outcome.logged or outcome
    if outcome.status == "ran":
        return [(places, outcome)]
    parts = _by_halves(places, run)
    return [*parts, (places, outcome)] if _all_ran(parts) else parts


def _by_halves(places: range, run: _Run) -> list[_Tried]:
    """Splits a pack that fails. If its first half runs, the second must fail, and is split without being compiled."""
    half = len(places) // 2
    first, second = _isolate_failures(places[:half], run), places[half:]
    if _all_ran(first) and len(second) > 1:
        return first + _by_halves(second, run)
    return first + _isolate_failures(second, run)


def _all_ran(parts: Sequence[_Tried]) -> bool:
    return all(outcome.status == "ran" and not outcome.logged for _, outcome in parts)
