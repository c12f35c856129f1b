"""One row of `tested/`: what one run of a campaign has tested on one target."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.store.columns import schema_of

RAN, NEVER_RAN, UNSEEN = "ran", "never ran", "unseen"
_TEXT, _COUNT, _LINES = pa.string(), pa.int64(), pa.list_(pa.int32())
_LISTS = {
    "verdicts": {"mode": _TEXT, "verdict": _TEXT, "count": _COUNT},
    "ops": {"op": _TEXT, "dtype": _TEXT, "checked": _COUNT, "inconclusive": _COUNT},
    "unsupported": {"what": _TEXT, "count": _COUNT},
    "files": {"file": _TEXT, "ran": _LINES, "statements": _LINES},
    "changes": {"file": _TEXT, "line": _COUNT, "text": _TEXT, "state": _TEXT, "reason": _TEXT, "hunk": _TEXT},
    "history": {"seconds": pa.float64(), "graphs": _COUNT, "lines": _COUNT},
    "sweeps": {"plan": _TEXT, "digest": _TEXT, "done": _COUNT, "steps": _COUNT},
}
Rows = list[dict[str, Any]]
Build = tuple[str, str]  # a target's label and its version
RunKey = tuple[str, int, str]
RUN_KEY = ("campaign", "run", "target")
# The columns that are no lists, and so cost little to read.
COUNTS = (*RUN_KEY, "framework", "version", "at", "checked", "judged", "screened", "baseline_only")
# Lines are nearly all of a row. They are read, and survive a fold, only for so many of the latest builds of each
# framework, and for so many of the latest campaigns on each of those.
LATEST_BUILDS, CAMPAIGNS_WITH_LINES = 6, 5


@dataclass(frozen=True, kw_only=True)
class Tested:
    """docs/reference/corpus.md describes each field."""

    campaign: str
    target: str
    framework: str
    version: str
    run: int
    modes: list[str]
    verdicts: Rows
    ops: Rows
    unsupported: Rows
    files: Rows
    changes: Rows
    history: Rows
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    checked: int = 0
    doubts: list[str] = field(default_factory=list)
    sweeps: Rows = field(default_factory=list)
    judged: int = 0
    screened: int = 0
    baseline_only: int = 0

    @property
    def key(self) -> RunKey:
        return self.campaign, self.run, self.target

    @property
    def build(self) -> Build:
        return self.target, self.version


SCHEMA = schema_of(Tested, **{name: pa.list_(pa.struct(fields)) for name, fields in _LISTS.items()})


def from_row(row: Mapping[str, Any]) -> Tested:
    """The lists that were not read are left empty."""
    empty: dict[str, Any] = {name: [] for name in ("modes", *_LISTS)}
    return Tested(**{**empty, **row})


def latest_of(runs: Iterable[Tested]) -> list[Tested]:
    """Gives the latest row of each run and target, the oldest first."""
    latest = {run.key: run for run in sorted(runs, key=lambda run: run.at)}
    return sorted(latest.values(), key=lambda run: run.at)


def latest_builds(runs: Sequence[Tested]) -> list[Build]:
    """Gives the builds that each framework was last tested on. `runs` has the oldest first."""
    by_framework: dict[str, dict[Build, None]] = defaultdict(dict)
    for run in reversed(runs):
        by_framework[run.framework][run.build] = None
    return [build for builds in by_framework.values() for build in list(builds)[:LATEST_BUILDS]]


def with_lines(runs: Sequence[Tested]) -> list[Tested]:
    """Gives the runs whose lines count. `runs` has the oldest first."""
    campaigns: dict[Build, set[str]] = {build: set() for build in latest_builds(runs)}
    for run in reversed(runs):
        if run.build in campaigns and len(campaigns[run.build]) < CAMPAIGNS_WITH_LINES:
            campaigns[run.build].add(run.campaign)
    return [run for run in runs if run.campaign in campaigns.get(run.build, ())]


def with_last_point_only(table: pa.Table) -> pa.Table:
    """Cuts each row's history down to its last point, which has the run's seconds and its number of lines."""
    history = table["history"].combine_chunks()
    lengths = history.value_lengths().to_numpy()
    last = history.flatten().take(np.cumsum(lengths)[lengths > 0] - 1)
    offsets = pa.array([0, *np.cumsum(lengths > 0)], pa.int32())
    return _with_column(table, "history", pa.ListArray.from_arrays(offsets, last))


def without_lines(table: pa.Table) -> pa.Table:
    """Gives rows as a fold leaves them: with all their counts, but without the numbers of lines."""
    for name in ("files", "changes"):
        table = _with_column(table, name, pa.array([[]] * len(table), SCHEMA.field(name).type))
    return with_last_point_only(table)


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    column = table.schema.field(name)
    return table.set_column(table.schema.get_field_index(name), column, values.cast(column.type))
