"""A corpus as users see it: ranked buckets, and ids that always resolve. It holds only a few fields of each finding."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corpus.store.corpus import Corpus, Regrouping
from corpus.store.finding import Finding
from corpus.store.marks import CLOSED, OPEN, Mark, standing
from corpus.triage.known_issues import KnownIssue
from corpus.triage.upstream import reported_upstream
from fuzzer.errors import InputError, suggest
from oracles.investigate.records import KnownBug
from oracles.verdicts import RANKED

_SHORTEST_PREFIX = 4
# The findings of one bucket by which it is recognised. More would mostly repeat their patterns.
_KNOWN_FOR_BUCKET = 5
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Summary(NamedTuple):
    id: str
    stage: str
    bucket: str
    verdict: str
    framework: str
    title: str
    failing_modes: str
    campaign: str
    format_1_bucket: str
    caveats: str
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


@dataclass(frozen=True)
class Bucket:
    id: str
    findings: list[Summary]  # each at its latest stage, the best reproducer first
    hits: int  # its findings, and the failures that were recognised as it
    marks: list[Mark]  # those that stand, the oldest first

    @property
    def best(self) -> Summary:
        return self.findings[0]._replace(title=self.own_title) if self.own_title else self.findings[0]

    @property
    def own_title(self) -> str:
        """The one that a person gave it."""
        return next((mark.title for mark in reversed(self.marks) if mark.title), "")

    def titled(self, finding: Finding) -> Finding:
        return replace(finding, title=self.own_title) if self.own_title else finding

    @property
    def upstream(self) -> str:
        """Where others have reported it, as far as misfuse knows."""
        return reported_upstream().get(self.id, "")

    @property
    def is_shrunk(self) -> bool:
        return any(finding.stage == "shrunk" for finding in self.findings)

    @property
    def first_found(self) -> datetime:
        return min(self.findings, key=attrgetter("found_at")).time

    @property
    def status(self) -> str:
        """A bug that was marked fixed is open again once it has a later finding."""
        last = next((mark for mark in reversed(self.marks) if mark.status), None)
        if last is None or (
            last.status == "fixed" and any(finding.found_at > _ticks(last.at) for finding in self.findings)
        ):
            return OPEN
        return last.status

    @property
    def url(self) -> str:
        return next((mark.url for mark in reversed(self.marks) if mark.url), "")

    @property
    def duplicate_of(self) -> str:
        return next((mark.duplicate_of for mark in reversed(self.marks) if mark.status), "")

    @property
    def modes(self) -> list[str]:
        return list(dict.fromkeys(" ".join(dict.fromkeys(finding.failing_modes for finding in self.findings)).split()))

    def row(self) -> dict[str, Any]:
        """What JSON and the API give of it."""
        best = self.best
        return {
            "id": self.id,
            **{name: getattr(best, name) for name in ("framework", "verdict", "title", "ops", "minimal", "planted")},
            "native": best.native,
            "caveats": best.caveats.split(),
            "upstream": self.upstream,
            **{name: getattr(self, name) for name in ("modes", "hits", "status", "url", "duplicate_of")},
            "reproduced": best.hits,
            "reruns": best.reruns,
            "flaky": best.is_flaky,
            "findings": [finding.id for finding in self.findings],
        }


class BucketIndex:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.hits = corpus.hits()
        self._marks = corpus.marks()
        table = corpus.columns(*Summary._fields)
        table = table.take(pc.sort_indices(table["found_at"]))
        # For every bucket id ever given, the first finding that had it.
        self._first_in = dict(zip(_values(table, "bucket")[::-1], _values(table, "id")[::-1], strict=True))
        is_shrunk = pc.equal(table["stage"], "shrunk")
        table = table.filter(pc.or_(is_shrunk, pc.invert(pc.is_in(table["id"], table["id"].filter(is_shrunk)))))
        # None of this can be garbage, and the collector would go through it again and again as it grows.
        gc.disable()
        try:
            columns = [_values(table, name) for name in Summary._fields]
            self._latest = dict(zip(columns[0], map(Summary._make, zip(*columns, strict=True)), strict=True))
        finally:
            gc.enable()
        for name, bucket, title, caveats in corpus.regroupings():
            if name in self._latest:
                self._latest[name] = self._latest[name]._replace(bucket=bucket, title=title, caveats=caveats)
                self._first_in.setdefault(bucket, name)
        # For a bucket id that format 1 would have given in place of today's, the findings that it would have held.
        self._by_format_1_id: dict[str, list[str]] = {}
        self._is_covered: dict[tuple[KnownIssue, str], bool] = {}
        for summary in self._latest.values():
            self._note_format_1_id(summary)
        self._sizes = Counter(one.bucket for one in self._latest.values())

    def add(self, finding: Finding) -> None:
        if finding.stage == "shrunk" or finding.id not in self._latest:
            if earlier := self._latest.get(finding.id):
                self._sizes[earlier.bucket] -= 1
            fields = (*attrgetter(*Summary._fields[:-1])(finding), _ticks(finding.found_at))
            self._latest[finding.id] = Summary._make(fields)
            self._sizes[finding.bucket] += 1
            self._note_format_1_id(self._latest[finding.id])
        self._first_in.setdefault(finding.bucket, finding.id)

    def move(self, finding: str, bucket: str) -> None:
        """Files a finding that is not shrunk under the bucket whose bug it has turned out to be."""
        self.corpus.regroup([self.refile(finding, bucket)])

    def refile(self, finding: str, bucket: str) -> Regrouping:
        """Moves a finding in this index only, and gives the row that stores the move."""
        summary, bucket = self._latest[finding], self.current(bucket)
        self._latest[finding] = summary._replace(bucket=bucket)
        self._first_in.setdefault(bucket, finding)
        self._sizes[summary.bucket] -= 1
        self._sizes[bucket] += 1
        return finding, bucket, summary.title, summary.caveats

    def _note_format_1_id(self, summary: Summary) -> None:
        if summary.format_1_bucket:
            self._by_format_1_id.setdefault(summary.format_1_bucket, []).append(summary.id)

    def mark(self, mark: Mark) -> None:
        self.corpus.add_mark(mark)
        self._marks.append(mark)

    def current(self, name: str) -> str:
        """The bucket that a whole id, of a finding or of any bucket there ever was, stands for now."""
        finding = None if self._sizes[name] else self._latest.get(self._first_in.get(name, name))
        return finding.bucket if finding else name

    def aliases(self) -> dict[str, list[str]]:
        """By bucket, the other ids that stand for it."""
        aliases = defaultdict(list)
        for name in {**self._latest, **self._first_in}:
            aliases[self.current(name)].append(name)
        for name in self._by_format_1_id.keys() - self._first_in.keys():
            aliases[self.current(self._by_format_1_id[name][0])].append(name)
        return aliases

    def buckets_of(self, issue: KnownIssue) -> set[str]:
        """The ids that a known issue silences. A bucket of format 1 may be several today, and not all its bug."""
        names = self._by_format_1_id.get(issue.bucket, [])
        if unchecked := [name for name in names if (issue, name) not in self._is_covered]:
            self._is_covered.update(((issue, finding.id), issue.covers(finding)) for finding in self.load(unchecked))
        return set(map(self.current, [issue.bucket, *(name for name in names if self._is_covered.get((issue, name)))]))

    def silenced_by(self, issues: Iterable[KnownIssue]) -> dict[str, KnownIssue]:
        return {bucket: issue for issue in issues for bucket in self.buckets_of(issue)}

    def has(self, finding: Finding) -> bool:
        return finding.id in self._latest and self._latest[finding.id].stage in (finding.stage, "shrunk")

    def buckets(self) -> list[Bucket]:
        """Ranked: silent wrong values first, then those with caveats, and what is closed last."""
        members: dict[str, list[Summary]] = {}
        for finding in self._latest.values():
            members.setdefault(finding.bucket, []).append(finding)
        for found in members.values():
            found.sort(key=lambda one: (not one.minimal, one.stage != "shrunk", one.is_flaky, one.ops))
        hits: Counter[str] = Counter()
        for bucket, count in self.hits.items():
            hits[self.current(bucket)] += count
        marks: dict[str, list[Mark]] = {}
        for mark in self._marks:
            marks.setdefault(self.current(mark.bucket), []).append(mark)
        buckets = [
            Bucket(name, found, len(found) + hits[name], standing(marks.get(name, ())))
            for name, found in members.items()
        ]
        return sorted(buckets, key=_rank)

    def known(self) -> list[KnownBug]:
        """Not those that are marked fixed, since one that is back deserves a new finding."""
        known, buckets = [], [bucket for bucket in self.buckets() if bucket.status != "fixed"]
        for finding in self.load(one.id for bucket in buckets for one in bucket.findings[:_KNOWN_FOR_BUCKET]):
            with suppress(InputError):  # a graph that does not parse is merely not recognised again
                known.append(finding.known())
        return list(dict.fromkeys(known))

    def unshrunk(self, campaign: str | None = None) -> list[Finding]:
        """The findings, of one campaign or of all, in buckets that have no shrunk one. The gravest come first."""
        waiting = [one for bucket in self.buckets() if not bucket.is_shrunk for one in bucket.findings]
        places = {one.id: place for place, one in enumerate(waiting) if campaign in (None, one.campaign)}
        return sorted(self.load(places), key=lambda finding: places[finding.id])

    def load(self, ids: Iterable[str]) -> list[Finding]:
        """Gives each finding whole, at its latest stage. A finding with a row that is not valid is left out."""
        found = sorted(self.corpus.findings(ids), key=lambda one: one.stage == "shrunk")
        found = [finding for finding in found if finding.id not in self.corpus.refused_findings]
        return list(map(self._as_filed_now, self.corpus.with_real_values({one.id: one for one in found}.values())))

    def _as_filed_now(self, finding: Finding) -> Finding:
        finding, summary = finding.with_todays_signature(), self._latest.get(finding.id)
        is_current = summary is not None and summary.stage == finding.stage
        if not (summary and is_current):
            return finding
        return replace(finding, bucket=summary.bucket, title=summary.title, caveats=summary.caveats)

    def examples(self, buckets: Iterable[Bucket]) -> list[tuple[Bucket, Finding]]:
        """Each with its best finding, unless that is in a damaged file."""
        wanted = {bucket.best.id: bucket for bucket in buckets}
        found = {finding.id: finding for finding in self.load(wanted)}
        return [(bucket, bucket.titled(found[name])) for name, bucket in wanted.items() if name in found]

    def bucket(self, given: str) -> Bucket:
        """Takes a finding's id or a bucket's, or the start of one."""
        name = self.current(self._completed(given))
        return next(bucket for bucket in self.buckets() if bucket.id == name)

    def find(self, given: str) -> tuple[Bucket, Finding]:
        """The finding that is named, or else the bucket's best."""
        name = self._completed(given)
        bucket = self.bucket(name)
        summary = bucket.best if name == bucket.id else self._latest[self._first_in.get(name, name)]
        if not (found := self.load([summary.id])):
            damaged = f"it is in {', '.join(self.corpus.damaged)}, which is damaged"
            reason = self.corpus.refused_findings.get(summary.id, damaged)
            raise InputError(f"finding {summary.id} cannot be read: {reason}")
        return bucket, bucket.titled(found[0])

    def _completed(self, given: str) -> str:
        given = given.strip().lower()
        ids = list(dict.fromkeys([*self._latest, *self._first_in, *self._by_format_1_id]))
        matches = [one for one in ids if one == given or (len(given) >= _SHORTEST_PREFIX and one.startswith(given))]
        if not matches:
            hint = suggest(given, ids[-10_000:], list_up_to=0) or "; `misfuse list` shows the ids"
            raise InputError(f"no finding or bucket has the id {given!r}{hint}")
        if len(matches) > 1 and given not in matches:
            raise InputError(f"{given!r} is the start of several ids: {', '.join(matches[:10])}")
        name = given if given in matches else matches[0]
        return name if name in self._latest or name in self._first_in else self._by_format_1_id[name][0]


def _values(table: pa.Table, column: str) -> list[Any]:
    values = table[column].cast(pa.int64()) if column == "found_at" else table[column]
    return list(values.to_numpy().tolist())


def _ticks(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def _rank(bucket: Bucket) -> tuple[Any, ...]:
    best = bucket.best
    gravity = RANKED.index(best.verdict) if best.verdict in RANKED else len(RANKED)
    is_closed, has_caveats = bucket.status in CLOSED, bool(best.caveats)
    return is_closed, has_caveats, gravity, best.is_flaky, best.in_baseline, best.framework, best.ops, bucket.id
