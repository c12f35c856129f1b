"""The table `history/`: what became of a bucket on a build. Rows that say nothing new are folded away."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import pyarrow as pa

from corpus.store.builds import Build, BuildOrder
from corpus.store.columns import TIME
from corpus.store.files import Files
from corpus.store.marks import Mark
from corpus.store.tables import Table

# FIXED is a pass that a control vouches for. PASSES is one that needed no control, since it cannot close the bucket.
FAILS, FIXED, PASSES, NOT_CHECKED = "fails", "fixed", "passes", "not checked"
RETEST, CAMPAIGN = "retest", "campaign"
_FILES_BEFORE_FOLDING = 16


@dataclass(frozen=True)
class Observation:
    """What one bucket's bug did on one build. docs/reference/corpus.md describes each field."""

    bucket: str
    build: Build
    state: str
    source: str
    campaign: str = ""
    reason: str = ""
    alias: str = ""
    signature: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


_BUILD_COLUMNS = ("framework", "version", "commit", "device", "hardware", "build")
_OTHER_COLUMNS = ("state", "source", "campaign", "reason", "alias", "signature")
_SCHEMA = pa.schema({**dict.fromkeys(("bucket", *_BUILD_COLUMNS, *_OTHER_COLUMNS), pa.string()), "at": TIME})


def _row_of(observation: Observation) -> dict[str, Any]:
    return vars(observation) | dict(zip(_BUILD_COLUMNS, observation.build, strict=True))


def _observation_of(row: Mapping[str, Any]) -> Observation:
    build = Build._make(row[name] for name in _BUILD_COLUMNS)
    return Observation(row["bucket"], build, **{name: row[name] for name in (*_OTHER_COLUMNS, "at")})


class HistoryTable(Table):
    """It stays small, so all of it is folded into one file whenever a few files have piled up."""

    def __init__(
        self, files: Files, location: str, damaged: dict[str, str], marks: Callable[[], Sequence[Mark]]
    ) -> None:
        super().__init__(files, location, "history", _SCHEMA, ("bucket", *_BUILD_COLUMNS, "source", "at"), damaged)
        self._read_marks = marks

    def observations(self) -> list[Observation]:
        """Gives them all, the oldest first."""
        return sorted(map(_observation_of, self.rows()), key=lambda one: one.at)

    def observe(self, observations: Iterable[Observation]) -> None:
        self.add(list(map(_row_of, observations)))

    def tidy(self) -> None:
        if self.undeleted or self._damaged:
            super().tidy()  # a fold could not get rid of those files, and would be tried again at every call
        elif self.count_files() > _FILES_BEFORE_FOLDING:
            self.fold()

    def fold(self) -> None:
        """A row that is added meanwhile is kept."""
        observations = self.observations()
        needless = set(observations).difference(folded(observations, self._read_marks()))

        def without_needless(table: pa.Table) -> pa.Table:
            is_kept = [_observation_of(row) not in needless for row in table.to_pylist()]
            return table.filter(pa.array(is_kept, pa.bool_()))

        self.compact(without_needless if needless else None)


def folded(observations: Sequence[Observation], marks: Sequence[Mark]) -> list[Observation]:
    """Keeps the first and the last of each stretch of equal results, which give a bucket the same history as all do.

    Each release has a stretch of its own. Also kept are the rows that give an alias, and one row for each build,
    which says when the corpus first met that build.
    """
    observations = sorted(observations, key=lambda one: one.at)
    order = BuildOrder((one.build, one.at) for one in observations)
    kept = {one.build.code: one for one in reversed(observations)}.values()
    with_alias = {(one.bucket, one.alias): one for one in reversed(observations) if one.alias}.values()
    marked_fixed: dict[str, list[datetime]] = defaultdict(list)
    for mark in marks:
        if mark.status == "fixed":
            marked_fixed[mark.bucket].append(mark.at)

    def stretch_of(one: Observation) -> tuple[object, ...]:
        # The first failure after such a mark is when the bug came back, so the mark starts a new stretch.
        marks_before = sum(at < one.at for at in marked_fixed[one.bucket])
        return one.state, one.build.is_release and one.build.version, marks_before

    lines: dict[tuple[str, ...], list[Observation]] = defaultdict(list)
    for one in sorted(observations, key=lambda one: order.rank(one.build)):
        lines[one.bucket, one.build.name, one.build.device, one.build.hardware].append(one)
    ends = [end for line in lines.values() for _, stretch in groupby(line, stretch_of) for end in _ends(list(stretch))]
    return sorted({*kept, *with_alias, *ends}, key=lambda one: one.at)


def _ends(stretch: Sequence[Observation]) -> Iterator[Observation]:
    """Its last retest is kept too, so that it need not be repeated."""
    yield from (stretch[0], stretch[-1], min(stretch, key=lambda one: one.at))
    yield from [one for one in stretch if one.source == RETEST][-1:]
