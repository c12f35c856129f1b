"""Says in plain words what a replay checked, how sharply, and what it amounts to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from corpus.replay.run import Replayed
from oracles.resolution import percentage
from oracles.verdicts import ABORTED, RESULT_OF, Compared, Result

_MOST_LINES_OF_A_KIND = 8
_MOST_NAMED = 3


def sharpness_text(resolution: float | None) -> str:
    """Such as "checked to 0.003%". It is empty if no values were compared."""
    if resolution is None:
        return ""
    return f"checked to {percentage(resolution)}" if resolution else "checked exactly"


def state_of(compared: Compared) -> str:
    return "not checked" if RESULT_OF[compared.verdict] is Result.NOT_CHECKED else compared.verdict


def comment_on(compared: Compared) -> str:
    sharpness = sharpness_text(compared.resolution) if compared.verdict == "ok" else ""
    return "; ".join(filter(None, [sharpness, compared.remark]))


def by_kind(compared: Iterable[Compared]) -> dict[str, list[Compared]]:
    kinds: dict[str, list[Compared]] = {}
    for one in compared:
        kinds.setdefault(one.kind, []).append(one)
    return kinds


def folded(same_kind: Sequence[Compared]) -> Compared:
    """One record that stands for several that passed."""
    coarsest = max(same_kind, key=lambda one: one.resolution or 0)
    remark = f"the least sharp is {coarsest.what}" if coarsest.resolution else ""
    return Compared(f"{len(same_kind):,} {coarsest.kind}s", coarsest.kind, "ok", coarsest.resolution, remark)


def lines_of_compared(compared: Sequence[Compared]) -> list[str]:
    """A line for each thing that passed or failed. Many of one kind that passed, such as gradients, share a line."""
    shown: list[Compared] = []
    for same_kind in by_kind(one for one in compared if one.verdict == "ok").values():
        shown += [folded(same_kind)] if len(same_kind) > _MOST_LINES_OF_A_KIND else same_kind
    shown += [one for one in compared if RESULT_OF[one.verdict] is Result.FAILED]
    return [f"{one.verdict}: {', '.join(filter(None, [one.what, comment_on(one)]))}" for one in shown]


@dataclass(frozen=True)
class Overall:
    """The one verdict on a whole replay."""

    word: str  # "passed", "failed" or "could not tell"
    reason: str

    def __str__(self) -> str:
        return f"Overall: {self.word}. {self.reason}"


def overall(
    results: Sequence[Replayed], fails: Callable[[Replayed], bool], refused: Iterable[str], gap: str | None
) -> Overall:
    """`gap` says what was not checked. A failure outranks that, since it is certain."""
    if failures := [result for result in results if fails(result)]:
        places = [f"{_place(result)} gives {result.judgement.verdict}" for result in failures]
        return Overall("failed", f"{_some_of(places)}.")
    if aborted := [_place(result) for result in results if result.judgement.verdict == ABORTED]:
        return Overall("could not tell", f"misfuse or this machine failed while checking {_some_of(aborted)}.")
    if refused := list(refused):
        return Overall("could not tell", f"misfuse could not run {_some_of(refused)}.")
    if gap:
        return Overall("could not tell", gap)
    if known := [_place(result) for result in results if result.judgement.is_finding]:
        return Overall("passed", f"Nothing fails anew, but the corpus has already recorded {_some_of(known)}.")
    passed = [result for result in results if result.judgement.passed]
    passed = [result for result in passed if not result.is_baseline] or passed
    modes = dict.fromkeys(f"{result.target.label}:{result.mode}" for result in passed)
    coarsest = max((result.resolution for result in passed if result.resolution is not None), default=None)
    reason = f"Every result was {sharpness_text(coarsest) or 'checked'} in {_some_of(list(modes))}."
    if sharpness_text(coarsest):
        reason += " That figure holds for at least nine in ten elements of each result."
    if declined := [_place(result) for result in results if result.judgement.verdict == "unsupported"]:
        reason += f" Not supported, and so not checked: {_some_of(declined)}."
    return Overall("passed", reason)


def _place(result: Replayed) -> str:
    return f"{result.entry.name} in {result.target.label}:{result.mode}"


def _some_of(texts: Sequence[str]) -> str:
    more = f"; and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return "; ".join(texts[:_MOST_NAMED]) + more
