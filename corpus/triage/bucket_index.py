"""A corpus as users see it: ranked buckets, and ids that always resolve. It holds only a few fields of each finding."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corpus.store.bisections import ANSWERED, Bisection
from corpus.store.corpus import Corpus, Regrouping
from corpus.store.finding import Finding
from corpus.store.history import Observation
from corpus.store.marks import CLOSED, Mark, standing
from corpus.triage.bucket import Bucket, Summary, bucket_of, ticks
from corpus.triage.bucket_history import Histories
from corpus.triage.format_1 import OldIds
from corpus.triage.known_issues import KnownIssue
from corpus.triage.listed import listed_bug_of, listed_bugs
from fuzzer.errors import InputError, suggest
from oracles.investigate.records import KnownBug
from oracles.verdicts import RANKED

_SHORTEST_PREFIX = 4
# The findings of one bucket by which it is recognised. More would mostly repeat their patterns.
_KNOWN_FOR_BUCKET = 5
_MOST_SIMILAR = 5
_MAY_HAVE_SIGNATURE = ("error", "crash", "name-dependent")


class BucketIndex:
    """Groups the findings of a corpus into buckets, and resolves ids."""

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
        errors = [name for name in self._first_in.values() if self._latest[name].verdict in _MAY_HAVE_SIGNATURE]
        self._old_ids = OldIds(self.load, errors)
        # Buckets that have one cause are joined to the first of them. Each keeps its id, which goes on resolving.
        self._joined_to: dict[str, str] = {}
        self._first_with_cause: dict[str, str] = {}
        for summary in self._latest.values():
            self._note_cause(summary)
        self._join()
        self._sizes = Counter(one.bucket for one in self._latest.values())
        self._observations: list[Observation] = []
        self._adopted: set[str] = set()
        self._answers = [search for search in corpus.bisections() if search.state == ANSWERED]
        for observation in corpus.history():
            self.observe(observation)

    def observe(self, observation: Observation) -> None:
        """Adds a row of `history/` to this index only. Its alias, and any findings with that id, join its bucket."""
        self._observations.append(observation)
        # If a release gives two bugs one wording, the first gets the alias. They stay two buckets.
        if not observation.alias or observation.alias in self._adopted:
            return
        bucket, alias = self.current(observation.bucket), self.joined(observation.alias)
        if bucket == alias or bucket not in self._first_in:
            return
        self._adopted.add(observation.alias)
        self._joined_to[alias] = bucket
        self._first_in.setdefault(observation.alias, self._first_in[bucket])
        if self._sizes[alias]:
            self._join()
            self._sizes[bucket] += self._sizes.pop(alias)

    def _note_cause(self, summary: Summary) -> None:
        """The first shrunk finding of a bucket that has a cause says which bucket it is joined to."""
        if summary.stage != "shrunk" or summary.bucket in self._joined_to:
            return
        listed = listed_bug_of(summary)
        if cause := listed.id if listed else summary.cause:
            self._joined_to[summary.bucket] = self.joined(self._first_with_cause.setdefault(cause, summary.bucket))

    def joined(self, bucket: str) -> str:
        """Gives the bucket that holds the findings with this id of their own."""
        while (other := self._joined_to.get(bucket, bucket)) != bucket:
            bucket = other
        return bucket

    def _join(self) -> None:
        moved = {name: self.joined(other) for name, other in self._joined_to.items() if name != other}
        for summary in [one for one in self._latest.values() if one.bucket in moved]:
            self._latest[summary.id] = summary._replace(bucket=moved[summary.bucket])

    def add(self, finding: Finding) -> None:
        if finding.stage == "shrunk" or finding.id not in self._latest:
            if earlier := self._latest.get(finding.id):
                self._sizes[earlier.bucket] -= 1
            fields = (*attrgetter(*Summary._fields[:-1])(finding), ticks(finding.found_at))
            summary = Summary._make(fields)
            self._note_cause(summary)
            self._latest[finding.id] = summary._replace(bucket=self.joined(finding.bucket))
            self._sizes[self.joined(finding.bucket)] += 1
            if self.joined(finding.bucket) != finding.bucket and self._sizes[finding.bucket]:
                self._join()
                self._sizes[self.joined(finding.bucket)] += self._sizes.pop(finding.bucket)
        if self._first_in.setdefault(finding.bucket, finding.id) == finding.id and finding.signature:
            self._old_ids.add(finding)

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

    def mark(self, mark: Mark) -> None:
        self.corpus.add_mark(mark)
        self._marks.append(mark)

    def current(self, name: str) -> str:
        """The bucket that a whole id, of a finding or of any bucket there ever was, stands for now."""
        finding = None if self._sizes[name] else self._latest.get(self._first_in.get(name, name))
        return finding.bucket if finding else name

    def aliases(self) -> dict[str, list[str]]:
        """Gives, for each bucket, the other ids that stand for it."""
        aliases = defaultdict(list)
        for name in {**self._latest, **self._first_in}:
            aliases[self.current(name)].append(name)
        for name, findings in self._old_ids.findings().items():
            if name not in self._first_in:
                aliases[self.current(next(iter(findings)))].append(name)
        return aliases

    def buckets_of(self, issue: KnownIssue) -> set[str]:
        """Gives the buckets that a known issue silences. An entry from format 1 may silence several."""
        names = [issue.bucket, *self._old_ids.silenced_by(issue)]
        if (listed := listed_bugs().get(issue.bucket)) and listed.id in self._first_with_cause:
            names.append(self._first_with_cause[listed.id])
        return set(map(self.current, names))

    def silenced_by(self, issues: Iterable[KnownIssue]) -> dict[str, KnownIssue]:
        return {bucket: issue for issue in issues for bucket in self.buckets_of(issue)}

    def has(self, finding: Finding) -> bool:
        return finding.id in self._latest and self._latest[finding.id].stage in (finding.stage, "shrunk")

    def buckets(self) -> list[Bucket]:
        """Gives the buckets by rank: silent wrong values first, then those with caveats, the known and the closed."""
        members, marks = self._members(), self._standing_marks()
        hits: Counter[str] = Counter()
        for bucket, count in self.hits.items():
            hits[self.current(bucket)] += count
        similar, histories = _similar(members), Histories(members, self._observations, marks, self.current)
        buckets = [
            bucket_of(name, found, len(found) + hits[name], marks.get(name, []), similar[name], histories.of(name))
            for name, found in members.items()
        ]
        answers: dict[str, list[Bisection]] = {}
        for answer in self._answers:
            answers.setdefault(self.current(answer.bucket), []).append(answer)
        return sorted((bucket.narrowed_by(answers.get(bucket.id, ())) for bucket in buckets), key=_rank)

    def histories(self) -> Histories:
        return Histories(self._members(), self._observations, self._standing_marks(), self.current)

    def _members(self) -> dict[str, list[Summary]]:
        members: dict[str, list[Summary]] = {}
        for finding in self._latest.values():
            members.setdefault(finding.bucket, []).append(finding)
        for found in members.values():
            found.sort(key=lambda one: (not one.minimal, one.stage != "shrunk", one.is_flaky, one.ops))
        return members

    def _standing_marks(self) -> dict[str, list[Mark]]:
        marks: dict[str, list[Mark]] = {}
        for mark in self._marks:
            name = self.current(mark.bucket)
            # Two buckets may have been joined since one was marked as the other's duplicate. That must not close both.
            if not mark.duplicate_of or self.current(mark.duplicate_of) != name:
                marks.setdefault(name, []).append(mark)
        return {name: standing(its_marks) for name, its_marks in marks.items()}

    def met_by(self, campaign: str) -> set[str]:
        """Gives the buckets that a campaign found, hit again, or brought back by its retest."""
        names = [one.id for one in self._latest.values() if one.campaign == campaign]
        back = [one.id for one in self.buckets() if one.history.comeback and one.history.comeback.campaign == campaign]
        return set(map(self.current, [*names, *back, *self.corpus.hits(campaign)]))

    def known(self) -> list[KnownBug]:
        """Gives the bugs for workers to recognise. A fixed bug is left out, so that its return is stored."""
        known, buckets = [], [bucket for bucket in self.buckets() if bucket.status != "fixed"]
        ids = [name for bucket in buckets for name in (*bucket.findings[:_KNOWN_FOR_BUCKET], *bucket.example_ids())]
        for finding in self.load(ids):
            with suppress(InputError):  # a graph that does not parse is merely not recognised again
                known.append(finding.known())
        return list(dict.fromkeys(known))

    def unshrunk(self, campaign: str | None = None) -> list[Finding]:
        """The findings, of one campaign or of all, in buckets that have no shrunk one. The gravest come first."""
        waiting = [one for bucket in self.buckets() if not bucket.is_shrunk for one in bucket.summaries]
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
        """Pairs each bucket with its best finding. A bucket is left out if that finding is in a damaged file."""
        wanted = {bucket.best.id: bucket for bucket in buckets}
        found = {finding.id: finding for finding in self.load(wanted)}
        return [(bucket, bucket.titled(found[name])) for name, bucket in wanted.items() if name in found]

    def bucket(self, given: str) -> Bucket:
        """Finds a bucket by its id or by the id of one of its findings. The start of an id will do."""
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
        """Gives the whole id that `given` is the start of. For an id from format 1, it gives a finding's."""
        given = given.strip().lower()
        if given in self._latest or given in self._first_in:
            return given
        ids = {name: next(iter(findings)) for name, findings in self._old_ids.findings().items()}
        ids.update((name, name) for name in [*self._latest, *self._first_in])
        matches = [name for name in ids if len(given) >= _SHORTEST_PREFIX and name.startswith(given)]
        if not matches:
            hint = suggest(given, list(ids)[-10_000:], list_up_to=0) or "; `misfuse list` shows the ids"
            raise InputError(f"no finding or bucket has the id {given!r}{hint}")
        if len(matches) > 1:
            raise InputError(f"{given!r} is the start of several ids: {', '.join(matches[:10])}; give more of it")
        return ids[matches[0]]


def _values(table: pa.Table, column: str) -> list[Any]:
    values = table[column].cast(pa.int64()) if column == "found_at" else table[column]
    return list(values.to_numpy().tolist())


def _similar(members: Mapping[str, Sequence[Summary]]) -> dict[str, list[str]]:
    """Gives, for each bucket, the others whose best findings share a key of likeness with its own."""
    by_key: dict[str, list[str]] = defaultdict(list)
    for name, found in members.items():
        for key in found[0].likeness.split():
            by_key[key].append(name)
    similar = {}
    for name, found in members.items():
        others = (other for key in found[0].likeness.split() for other in by_key[key][: _MOST_SIMILAR + 1])
        similar[name] = [other for other in dict.fromkeys(others) if other != name][:_MOST_SIMILAR]
    return similar


def _rank(bucket: Bucket) -> tuple[Any, ...]:
    gravity = RANKED.index(bucket.verdict) if bucket.verdict in RANKED else len(RANKED)
    is_closed, has_caveats, in_baseline = bucket.status in CLOSED, bool(bucket.caveats), bucket.best.in_baseline
    first = is_closed, bucket.in_newest is False, bool(bucket.known), has_caveats, gravity
    return *first, bucket.flaky, in_baseline, bucket.framework, bucket.ops, bucket.id
