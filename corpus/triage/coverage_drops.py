"""Whether a campaign tested less than the one before it did. A new release can break a mode or a probe quietly."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from corpus.store.corpus import Corpus
from corpus.store.tested import Tested
from oracles.verdicts import RESULT_OF, Result

# Two campaigns draw other graphs, and a release moves code about, so a smaller loss of lines is no news.
_LEAST_SHARE_OF_LINES = 0.8


@dataclass(frozen=True)
class CoverageDrop:
    target: str
    campaign: str
    previous_campaign: str
    what: str  # completes a number, as in "120 graphs were checked in inductor"
    before: int
    now: int


def coverage_drops(corpus: Corpus, all_runs: Iterable[Tested], since: datetime) -> list[CoverageDrop]:
    """Compares each target's latest campaign, if it ran since then, with the one before on any version of it."""
    by_target: dict[tuple[str, str], list[Tested]] = {}
    for run in all_runs:
        by_target.setdefault(_without_version(run), []).append(run)
    drops: list[CoverageDrop] = []
    for target, runs in by_target.items():
        last_two = list(dict.fromkeys(run.campaign for run in reversed(runs)))[:2]
        if len(last_two) == 2 and runs[-1].at > since:
            whole = [run for run in corpus.tested(last_two) if _without_version(run) == target]
            now, before = ([run for run in whole if run.campaign == campaign] for campaign in last_two)
            drops += _drops(before, now) if before and now else ()
    return drops


def _without_version(run: Tested) -> tuple[str, str]:
    return run.framework, run.target.partition("@")[2]


def _drops(before: list[Tested], now: list[Tested]) -> Iterator[CoverageDrop]:
    names = now[-1].target, now[-1].campaign, before[-1].campaign
    for mode in dict.fromkeys(mode for run in before for mode in run.modes):
        if (graphs := _graphs_checked(before, mode)) and not _graphs_checked(now, mode):
            yield CoverageDrop(*names, f"graphs were checked in {mode}", graphs, 0)
    # A shorter campaign reaches fewer lines, so the two are compared after the same number of graphs.
    points = [point for run in now for point in run.history]
    graphs, lines = (max((point[name] for point in points), default=0) for name in ("graphs", "lines"))
    earlier = [point["lines"] for run in before for point in run.history if point["graphs"] <= graphs]
    if graphs and lines < _LEAST_SHARE_OF_LINES * max(earlier, default=0):
        yield CoverageDrop(*names, f"lines of the compiler ran in {graphs:,} graphs", max(earlier), lines)


def _graphs_checked(runs: list[Tested], mode: str) -> int:
    rows = [row for run in runs for row in run.verdicts if row["mode"] == mode]
    return sum(row["count"] for row in rows if RESULT_OF.get(row["verdict"]) in (Result.PASSED, Result.FAILED))
