"""The record of one bug. The commands and the public API share it."""

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from corpus.store.finding import Finding
from corpus.store.marks import OPEN, Mark
from corpus.triage.listed import listed_bug_of, listed_bugs

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Summary(NamedTuple):
    """The few fields of a finding that are kept in memory."""

    id: str
    stage: str
    bucket: str
    verdict: str
    framework: str
    title: str
    failing_modes: str
    campaign: str
    caveats: str
    framework_version: str
    target: str
    device: str
    cause: str
    likeness: str
    ops: int
    in_baseline: bool
    minimal: bool
    planted: bool
    native: bool
    hits: int
    reruns: int
    found_at: int  # in microseconds, since a million datetimes would take seconds to make

    @property
    def time(self) -> datetime:
        return _EPOCH + _MICROSECOND * self.found_at

    @property
    def is_flaky(self) -> bool:
        return self.hits < self.reruns


@dataclass(frozen=True, kw_only=True)
class Bucket:
    """One bug. Its public fields are those of a line of `misfuse list --json`."""

    id: str
    framework: str
    verdict: str
    title: str
    ops: int
    minimal: bool
    planted: bool
    native: bool
    caveats: list[str]
    known: str  # the name of the known bug that it is, if each release that it was found on is known to have that
    similar: list[str]  # the buckets that may have the same cause
    upstream: str  # where others have reported it, as far as misfuse knows
    modes: list[str]
    hits: int  # its findings, and the failures that were recognised as it
    status: str
    url: str
    duplicate_of: str
    reproduced: int
    reruns: int
    flaky: bool
    findings: list[str]
    # These two are internal.
    summaries: list[Summary] = field(repr=False)  # each finding at its latest stage, the best reproducer first
    marks: list[Mark] = field(repr=False)  # those that stand, the oldest first

    @property
    def best(self) -> Summary:
        """The best reproducer, under the bucket's title."""
        return self.summaries[0]._replace(title=self.title)

    @property
    def is_shrunk(self) -> bool:
        return any(finding.stage == "shrunk" for finding in self.summaries)

    @property
    def first_found(self) -> datetime:
        return min(self.summaries, key=attrgetter("found_at")).time

    def titled(self, finding: Finding) -> Finding:
        """Gives the finding the bucket's title, if a person has chosen that."""
        return replace(finding, title=self.title) if any(mark.title for mark in self.marks) else finding

    def row(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.repr}


def bucket_of(name: str, summaries: list[Summary], hits: int, marks: list[Mark], similar: list[str]) -> Bucket:
    best, newest_first = summaries[0], marks[::-1]
    modes = " ".join(dict.fromkeys(finding.failing_modes for finding in summaries)).split()
    listed = listed_bugs().get(name)
    is_known = listed is not None and all(map(listed_bug_of, summaries))
    return Bucket(
        id=name,
        **{key: getattr(best, key) for key in ("framework", "verdict", "ops", "minimal", "planted", "native")},
        title=next((mark.title for mark in newest_first if mark.title), best.title),
        caveats=best.caveats.split(),
        known=listed.name if listed and is_known else "",
        similar=similar,
        upstream=listed.upstream if listed else "",
        modes=list(dict.fromkeys(modes)),
        hits=hits,
        status=status_of(summaries, marks),
        url=next((mark.url for mark in newest_first if mark.url), ""),
        duplicate_of=next((mark.duplicate_of for mark in newest_first if mark.status), ""),
        reproduced=best.hits,
        reruns=best.reruns,
        flaky=best.is_flaky,
        findings=[finding.id for finding in summaries],
        summaries=summaries,
        marks=marks,
    )


def status_of(summaries: list[Summary], marks: list[Mark]) -> str:
    last = next((mark for mark in reversed(marks) if mark.status), None)
    if last is None:
        return OPEN
    if last.status == "fixed" and any(finding.found_at > ticks(last.at) for finding in summaries):
        return OPEN  # the bug has been found again since
    return last.status


def ticks(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
