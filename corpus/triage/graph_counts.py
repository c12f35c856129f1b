"""What "graphs" means, wherever misfuse counts them."""

from collections.abc import Mapping
from dataclasses import dataclass

from corpus.store.tested import Tested
from fuzzer.targets.frameworks import frameworks
from oracles.verdicts import ABORTED


@dataclass(frozen=True)
class Graphs:
    """Distinct graphs, by how far each got. A bare count of "graphs" is always the first of these."""

    judged: int = 0  # a whole optimised mode ran it, and it got a verdict there
    screened: int = 0  # it went only through a part of such a mode
    baseline_only: int = 0

    def __add__(self, other: "Graphs") -> "Graphs":
        return Graphs(
            self.judged + other.judged, self.screened + other.screened, self.baseline_only + other.baseline_only
        )

    def row(self) -> dict[str, int]:
        """What JSON gives of it."""
        return {"graphs": self.judged, "screened": self.screened, "baseline_only": self.baseline_only}

    @property
    def text(self) -> str:
        others = {"only screened": self.screened, "in a baseline only": self.baseline_only}
        more = "".join(f", {count:,} more {what}" for what, count in others.items() if count)
        return f"{self.judged:,} graph{'' if self.judged == 1 else 's'} tested{more}"


def is_judged(verdict: str) -> bool:
    """Whether a run with this verdict counts among its mode's graphs."""
    return verdict not in ("unsupported", ABORTED)


def judged(verdicts: Mapping[str, int]) -> int:
    return sum(count for verdict, count in verdicts.items() if is_judged(verdict))


def screens_of(framework: str) -> set[str]:
    found = frameworks().get(framework)
    return {mode.name for mode in found.modes if mode.screening.screens_for} if found else set()


def graphs_of(run: Tested) -> Graphs:
    """Gives the graphs of one run on one target.

    A row of an earlier format has only the graphs of all the campaign's targets, and the runs of each mode. The
    smaller of those is exact for a campaign with one target, and otherwise an upper bound.
    """
    if run.judged or run.screened or run.baseline_only:
        return Graphs(run.judged, run.screened, run.baseline_only)
    screens, whole, screened = screens_of(run.framework), 0, 0
    for row in run.verdicts:
        if row["mode"] in run.modes and is_judged(row["verdict"]):
            screened += row["count"] * (row["mode"] in screens)
            whole += row["count"] * (row["mode"] not in screens)
    return Graphs(min(whole, run.history[-1]["graphs"]) if run.history else whole, screened)
