"""Folds what old campaigns left, so that a corpus grows only by its findings and a small row for each campaign.

Each step first works out which rows have become needless, and then rewrites its table without those. A file is deleted
only once the rest of its rows are in a whole new one, and a row that came after the plan is kept. So a fold may be
repeated, cut short, or run beside a campaign or another fold.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corpus.store import hits, passing, seeds, tested
from corpus.store.tables import Table

FOLDED = ("campaigns", "tested", "workers", "hits", "jobs", "passing", "kept", "nights")
CAMPAIGNS_WITH_WORKERS = 10
GOING = ("starting", "running")  # the states of a campaign that has not ended
# A driver that has not checked in for this long is dead. Should it go on after all, its later rows win.
_SILENCE = timedelta(days=1)
# On remote storage, a run's other rows may arrive after its last checkpoint, for as long as writes are retried.
_STRAGGLING = timedelta(hours=1)


@dataclass(frozen=True)
class _Runs:
    """What `campaigns/` says of each run, by its campaign and number."""

    checked_in_at: dict[tuple[str, int], datetime]
    ended: set[tuple[str, int]]
    now: datetime

    def last_campaigns(self, count: int) -> set[str]:
        newest_first = sorted(self.checked_in_at, key=self.checked_in_at.__getitem__, reverse=True)
        return set(list(dict.fromkeys(campaign for campaign, _ in newest_first))[:count])

    def may_be_replaced(self, table: pa.Table) -> bool:
        """Whether these rows may be those of a file that a running campaign still replaces."""
        rows = table.select(["campaign", "run", "at"]).to_pylist()
        return any((row["campaign"], row["run"]) not in self.ended and self.now - row["at"] < _SILENCE for row in rows)


def fold(tables: Mapping[str, Table], *, is_remote: bool) -> None:
    """Folds the tables in FOLDED. `tables` has all of a corpus's, by name."""
    checkpoints = tables["campaigns"].read(["campaign", "run", "at", "state", "job"]).sort_by("at").to_pylist()
    runs = _runs_of(checkpoints, _STRAGGLING if is_remote else timedelta(0))
    _fold_tested(tables["tested"], runs)
    _fold_workers(tables["workers"], runs)
    _fold_hits(tables["hits"], runs)
    _fold_seeds(tables["kept"], runs)
    samples = tables["passing"].read(passing.COLUMNS_TO_PRUNE_BY).to_pylist()
    bisected = tables["bisections"].read(["bucket"])["bucket"].to_pylist()  # those ids must go on resolving
    _drop(tables["passing"], "id", passing.needless(samples).difference(bisected))
    _drop(tables["jobs"], "job", {row["job"] for row in checkpoints})  # a campaign's row says all that its job's did
    tables["nights"].compact()
    tables["campaigns"].compact(
        lambda table: _latest(table, ("campaign", "run"), runs.checked_in_at), spare=runs.may_be_replaced
    )


def _runs_of(checkpoints: Iterable[Mapping[str, Any]], straggling: timedelta) -> _Runs:
    now, last = datetime.now(UTC), {(row["campaign"], row["run"]): row for row in checkpoints}
    ended = {run for run, row in last.items() if now - row["at"] >= (_SILENCE if row["state"] in GOING else straggling)}
    return _Runs({run: row["at"] for run, row in last.items()}, ended, now)


def _fold_tested(table: Table, runs: _Runs) -> None:
    latest = tested.latest_of(map(tested.from_row, table.read(tested.COUNTS).to_pylist()))
    times = {run.key: run.at for run in latest}
    # The last campaign may yet be resumed, and a gate then needs the lines of its earlier runs.
    whole, resumable = {run.key for run in tested.with_lines(latest)}, runs.last_campaigns(1)
    old = {run.key for run in latest if run.key not in whole and run.campaign not in resumable}

    def folded(rows: pa.Table) -> pa.Table:
        rows = _latest(rows, tested.RUN_KEY, times)
        is_old = pa.array([key in old for key in _keys(rows, tested.RUN_KEY)], pa.bool_())
        return pa.concat_tables([rows.filter(pc.invert(is_old)), tested.without_lines(rows.filter(is_old))])

    table.compact(folded, spare=runs.may_be_replaced)


def _fold_workers(table: Table, runs: _Runs) -> None:
    old = {campaign for campaign, _ in runs.ended} - runs.last_campaigns(CAMPAIGNS_WITH_WORKERS)
    table.compact(lambda rows: _without(rows, "campaign", old), spare=runs.may_be_replaced)


def _fold_hits(table: Table, runs: _Runs) -> None:
    table.add(hits.new_totals(table.read(), runs.ended))
    totals = hits.total_times(table.read())
    table.compact(lambda rows: hits.without_totalled(rows, totals))


def _fold_seeds(table: Table, runs: _Runs) -> None:
    stored = [seeds.Seed(**row) for row in table.rows()]
    # A campaign finds the graphs that it was given by its own id, when it starts and when it is resumed.
    over = {campaign for campaign, _ in runs.ended} - runs.last_campaigns(1)
    over -= {campaign for campaign, _ in runs.checked_in_at.keys() - runs.ended}
    _drop(table, "id", seeds.needless(stored, over))


def _drop(table: Table, column: str, values: Collection[str]) -> None:
    table.compact(lambda rows: _without(rows, column, values))


def _without(table: pa.Table, column: str, values: Collection[str]) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table[column], pa.array(list(values), pa.string()))))


def _latest(table: pa.Table, key: Iterable[str], times: Mapping[Any, datetime]) -> pa.Table:
    """Leaves out each row whose key is known to have a later one."""
    pairs = zip(_keys(table, key), table["at"].to_pylist(), strict=True)
    return table.filter(pa.array([at >= times.get(its, at) for its, at in pairs], pa.bool_()))


def _keys(table: pa.Table, key: Iterable[str]) -> Iterable[tuple[Any, ...]]:
    return zip(*(table[name].to_pylist() for name in key), strict=True)
