"""Reads `tested/` in one pass without its lists of lines, so that neither time nor memory goes to those."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.store.tested import COUNTS, Build, Rows, RunKey, Tested, from_row, with_last_point_only

COLUMNS = (*COUNTS, "modes", "verdicts", "unsupported", "history", "ops")
_OP_COUNTS = ("checked", "inconclusive")


@dataclass
class Sums:
    runs: list[Tested]  # the oldest first, without ops, files or changes, and with the last point of their history
    _builds: dict[Build, int]
    _ops: pa.Table | None

    def ops_on(self, build: Build) -> Rows:
        """Gives the `ops` of all runs on one target and version, added up."""
        if self._ops is None or build not in self._builds:
            return []
        return list(self._ops.filter(pc.equal(self._ops["build"], self._builds[build])).to_pylist())


def sums_of(scan: Callable[[Sequence[str]], Iterable[pa.Table]]) -> Sums:
    """Counts the latest row of each run and target once."""
    latest: dict[RunKey, datetime] = {}
    while True:
        sums, counted = Sums([], {}, None), dict[RunKey, Tested]()
        for table in scan(COLUMNS):
            places, builds = [], []
            for place, run in enumerate(map(from_row, with_last_point_only(table.drop_columns("ops")).to_pylist())):
                latest[run.key] = max(latest.get(run.key, run.at), run.at)
                if run.key not in counted and run.at == latest[run.key]:
                    counted[run.key] = run
                    places.append(place)
                    builds.append(sums._builds.setdefault(run.build, len(sums._builds)))
            if places:
                sums._ops = _added(sums._ops, table["ops"].take(places).combine_chunks(), builds)
        # Only a merge leaves two rows of one run. If the earlier was met first, a second pass knows to leave it out.
        if all(run.at == latest[key] for key, run in counted.items()):
            sums.runs = sorted(counted.values(), key=lambda run: run.at)
            return sums


def _added(totals: pa.Table | None, ops: pa.ListArray, builds: Sequence[int]) -> pa.Table:
    table = pa.Table.from_struct_array(ops.flatten())
    table = table.append_column("build", pa.array(np.repeat(builds, ops.value_lengths().to_numpy())))
    names, keys = table.column_names, ["build", "op", "dtype"]
    table = table if totals is None else pa.concat_tables([totals, table])
    table = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in _OP_COUNTS])
    return table.rename_columns({f"{name}_sum": name for name in _OP_COUNTS}).select(names)
