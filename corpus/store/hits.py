"""The rows of `hits/`: failures that were recognised as a stored bucket's bug, and only counted.

A run of a campaign adds rows as it goes, in order. Folding adds a total, which stands for all earlier rows with the
same run, bucket and mode. So those count once, whether they are deleted, still there, or merged in again.
"""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa

from corpus.store.columns import TIME

SCHEMA = pa.schema(
    {
        "bucket": pa.string(),
        "mode": pa.string(),
        "count": pa.int64(),
        "campaign": pa.string(),
        "at": TIME,
        "run": pa.int64(),
        "is_total": pa.bool_(),
    }
)


class Hits(NamedTuple):
    """How often one run of a campaign met one bucket in one mode."""

    campaign: str
    run: int
    bucket: str
    mode: str
    times: int
    last_at: datetime
    rows: int  # how many stored rows add up to it


def summed(table: pa.Table) -> list[Hits]:
    totals = total_times(table)
    parts: dict[tuple[str, int, str, str], dict[int, int]] = {}
    for key, at, count in _rows(table):
        if at >= totals.get(key, 0):
            parts.setdefault(key, {})[at] = count
    last_times = pa.array(map(max, parts.values()), TIME).to_pylist()
    return [
        Hits(*key, sum(counts.values()), last_at, len(counts))
        for (key, counts), last_at in zip(parts.items(), last_times, strict=True)
    ]


def total_times(table: pa.Table) -> dict[tuple[str, int, str, str], int]:
    """Gives the time of the latest total of each run, bucket and mode, in microseconds."""
    return {key: at for key, at, _ in sorted(_rows(table.filter(table["is_total"])))}


def new_totals(table: pa.Table, ended_runs: Collection[tuple[str, int]]) -> list[dict[str, object]]:
    """Gives a total wherever an ended run has several rows. It is a little later than the last, so its key differs."""
    return [
        {**one._asdict(), "count": one.times, "at": one.last_at + timedelta(microseconds=1), "is_total": True}
        for one in summed(table)
        if one.rows > 1 and (one.campaign, one.run) in ended_runs
    ]


def without_totalled(table: pa.Table, totals: dict[tuple[str, int, str, str], int]) -> pa.Table:
    return table.filter(pa.array([at >= totals.get(key, 0) for key, at, _ in _rows(table)], pa.bool_()))


def _rows(table: pa.Table) -> Iterator[tuple[tuple[str, int, str, str], int, int]]:
    keys = zip(*(table[name].to_pylist() for name in ("campaign", "run", "bucket", "mode")), strict=True)
    return zip(keys, table["at"].cast(pa.int64()).to_pylist(), table["count"].to_pylist(), strict=True)
