"""The record of one bug. The commands and the public API share it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from corpus.store.bisections import COMMITS, Bisection
from corpus.store.builds import Build, version_number
from corpus.store.finding import Finding
from corpus.store.marks import Mark
from corpus.triage.history import History, newest_listed, status_of
from corpus.triage.listed import ListedBug, listed_bug_of, listed_bugs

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
    commit: str
    hardware: str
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
    def found_on(self) -> Build:
        name = self.target.partition("@")[2]
        return Build(self.framework, self.framework_version, self.commit, self.device, self.hardware, name)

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
    first_seen: str  # the oldest version that has had it
    last_seen: str  # the newest such version
    fixed_in: str | None  # only while it is fixed, and only if a retest has shown that
    came_back_in: str | None  # only while it is back
    newest: str  # the newest version that the corpus, or misfuse's own list of bugs, knows of
    in_newest: bool | None  # whether that version has it; None if it was not checked there
    first_found_at: str  # as ISO 8601
    # These are internal.
    history: History = field(repr=False)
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

    @property
    def fix_label(self) -> str:
        """The build that fixed it, which may be a release that only a bisection has tried. It is empty if none has."""
        fix = self.history.fix
        return fix.build.label if fix and fix.build.version == self.fixed_in else self.fixed_in or ""

    def narrowed_by(self, answers: Iterable[Bisection]) -> "Bucket":
        """Moves the fix to the release that a bisection has found, between the last failure and the first pass."""
        for answer in answers:
            is_sure = answer.change == "fixed" and not (answer.over == COMMITS or answer.skipped or answer.assumed)
            if is_sure and self.fixed_in:
                seen, first, fixed = map(version_number, (self.last_seen, answer.first, self.fixed_in))
                if seen < first < fixed:
                    return replace(self, fixed_in=answer.first, last_seen=answer.last)
        return self

    @property
    def other_signatures(self) -> list[str]:
        """The wordings that other releases have given its error."""
        return list(dict.fromkeys(one.signature for one in self.history.observations if one.signature))

    def is_new_since(self, moment: datetime) -> bool:
        return self.first_found >= moment

    def came_back_since(self, moment: datetime) -> bool:
        return self.history.comeback is not None and self.history.comeback.at >= moment

    def example_ids(self, device: str | None = None) -> list[str]:
        """Gives its best finding on the newest build that has one, and its best of all. A shrunk one comes first."""
        findings = [one for one in self.summaries if device in (None, one.device)]
        places = {one.build: place for place, one in enumerate(self.history.observations)}
        newest = max(findings, key=lambda one: places[one.found_on])
        chosen = sorted([newest, findings[0]], key=lambda one: one.stage != "shrunk")
        return list(dict.fromkeys(one.id for one in chosen))

    def titled(self, finding: Finding) -> Finding:
        """Gives the finding the bucket's title, if a person has chosen that."""
        return replace(finding, title=self.title) if any(mark.title for mark in self.marks) else finding

    def row(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.repr}


def bucket_of(
    name: str, summaries: list[Summary], hits: int, marks: list[Mark], similar: list[str], history: History
) -> Bucket:
    best, newest_first = summaries[0], marks[::-1]
    modes = " ".join(dict.fromkeys(finding.failing_modes for finding in summaries)).split()
    ids = [name, *(one.alias for one in history.observations if one.alias)]
    listed = next(filter(None, map(listed_bugs().get, ids)), None)
    newest, in_newest = _on_newest(history, listed)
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
        status=status_of(history, marks),
        url=next((mark.url for mark in newest_first if mark.url), ""),
        duplicate_of=next((mark.duplicate_of for mark in newest_first if mark.status), ""),
        reproduced=best.hits,
        reruns=best.reruns,
        flaky=best.is_flaky,
        findings=[finding.id for finding in summaries],
        first_seen=history.first_seen.version,
        last_seen=history.last_seen.version,
        fixed_in=history.fix.build.version if history.fix else None,
        came_back_in=history.comeback.build.version if history.comeback else None,
        newest=newest,
        in_newest=in_newest,
        first_found_at=min(summaries, key=attrgetter("found_at")).time.isoformat(),
        history=history,
        summaries=summaries,
        marks=marks,
    )


def _on_newest(history: History, listed: ListedBug | None) -> tuple[str, bool | None]:
    """Gives the newest version, and whether it has the bug. misfuse's list may know a newer one than the corpus."""
    release = newest_listed().get(history.newest.framework, "")
    if not release or version_number(release) <= version_number(history.newest.version):
        return history.newest.version, history.fails_on_newest
    if history.fix:
        return release, False
    # Each listed bug was tried on that release, but on a CPU, and a user's patch may have the same symptom.
    seen = history.last_seen
    if listed and not seen.name and listed.is_known_on(seen.version, seen.framework, seen.device):
        return release, release in listed.releases
    return release, None


def ticks(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
