"""The parts of the report that say what was tested."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from corpus.export.report.entries import Entry
from corpus.export.report.timeline import HEIGHT, WIDTH
from corpus.triage.coverage import FAILED, NOT_RUN, Coverage
from fuzzer.graph.types import DTYPES
from fuzzer.targets.frameworks import frameworks


class Cell(NamedTuple):
    buckets: int
    state: str  # for one without buckets: whether it ran at all


class Growth(NamedTuple):
    path: str  # of SVG
    final: int
    seconds: float


def matrix_of(entries: Sequence[Entry], coverages: Sequence[Coverage]) -> dict[str, dict[str, Cell]]:
    """For each framework, how many buckets show in each of its modes."""
    shown = Counter((entry.bucket.framework, mode) for entry in entries for mode in entry.facets["mode"])
    matrix = {}
    for name in sorted({*(entry.bucket.framework for entry in entries), *(one.framework for one in coverages)}):
        its = [one for one in coverages if one.framework == name]
        modes = [mode.name for mode in frameworks()[name].modes] if name in frameworks() else []
        modes += [mode for framework, mode in shown if framework == name] + [
            mode for one in its for mode in one.verdicts
        ]
        matrix[name] = {mode: Cell(shown[name, mode], _state(mode, its)) for mode in modes}
    return matrix


def _state(mode: str, coverages: Sequence[Coverage]) -> str:
    """A mode can have failed without a bucket here, as on a known issue."""
    states = {coverage.state_of(mode) for coverage in coverages} - {NOT_RUN}
    return FAILED if FAILED in states else min(states, default=NOT_RUN if coverages else "no record")


def growth_of(coverage: Coverage) -> Growth | None:
    """Gives the compiler's lines that had run at each time of the last campaign."""
    last = coverage.history[-1] if coverage.history else None
    if not (last and last["lines"] and last["seconds"]):
        return None
    points = [
        f"L{WIDTH * point['seconds'] / last['seconds']:.0f} {HEIGHT * (1 - point['lines'] / last['lines']):.1f}"
        for point in coverage.history
    ]
    return Growth(f"M0 {HEIGHT}{''.join(points)}", last["lines"], last["seconds"])


def ops_table(coverage: Coverage) -> tuple[list[str], list[list[str]]]:
    dtypes = [dtype for dtype in DTYPES if any(dtype in counts for counts in coverage.checked.values())]
    rows = [
        [op, *(f"{counts[dtype]:,}" if counts[dtype] else "-" for dtype in dtypes)]
        for op, counts in sorted(coverage.checked.items())
    ]
    return ["op", *dtypes], rows
