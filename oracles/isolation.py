"""Finds the graphs that keep a pack from running, with as few compiles as it can."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fuzzer.targets.run.outcome import Outcome

T = TypeVar("T")
Run = Callable[[Sequence[T]], Outcome]
Part = tuple[Sequence[T], Outcome]


def isolate_failures(members: Sequence[T], run: Run[T]) -> list[Part[T]]:
    """Packs that ran and single members that did not, which together hold each member once.

    If some members fail together though they run apart, their pack is one more entry.
    """
    if not members:
        return []
    outcome = run(members)
    if len(members) == 1:
        return [(members, outcome)]
    outcome = outcome.logged or outcome
    if outcome.status == "ran":
        return [(members, outcome)]
    parts = _by_halves(members, run)
    return [*parts, (members, outcome)] if _all_ran(parts) else parts


def _by_halves(members: Sequence[T], run: Run[T]) -> list[Part[T]]:
    """If the first half runs, the failure is in the second, which is split without being compiled whole."""
    half = len(members) // 2
    first, second = isolate_failures(members[:half], run), members[half:]
    return first + (_by_halves(second, run) if _all_ran(first) and len(second) > 1 else isolate_failures(second, run))


def _all_ran(parts: Sequence[Part[T]]) -> bool:
    return all(outcome.status == "ran" and not outcome.logged for _, outcome in parts)
