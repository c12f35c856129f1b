"""A bucket as the report lists it: its words, and the values that the filters match."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from corpus.export.disclosure import Disclosure
from corpus.export.explain import marked_title
from corpus.export.report.campaigns import Campaign
from corpus.store.builds import version_number
from corpus.store.finding import Finding
from corpus.store.history import FAILS
from corpus.store.marks import CLOSED
from corpus.triage.bucket import Bucket
from corpus.triage.counts import Counts
from corpus.triage.digest import Digest
from corpus.triage.known_issues import KnownIssue
from corpus.triage.titles import PLAIN_WORDS, name_in
from fuzzer.graph.ops import OPS

# What the report calls each section of the digest, the news first.
STATES = {
    "returned": "came back",
    "new": "new",
    "fixed": "newly fixed",
    "to_file": "worth filing",
    "not_checked": "not checked",
}
# The label of each filter, by its name in the address.
_LABELS = {
    "state": "State",
    "status": "Status",
    "framework": "Framework",
    "version": "Version",
    "mode": "Mode",
    "verdict": "Verdict",
    "campaign": "Campaign",
    "added": "Added by",
}
_MOST_VERSIONS, _MOST_MARKS = 30, 20


@dataclass(frozen=True)
class Entry:
    bucket: Bucket  # this and the finding hold only what may be disclosed
    finding: Finding
    issue: KnownIssue | None
    facets: dict[str, list[str]]  # by filter

    @property
    def title(self) -> str:
        return f"PLANTED {self.finding.title}" if self.finding.planted else self.finding.title

    @property
    def remarks(self) -> str:
        return marked_title(self.finding, self.bucket).removeprefix(self.title).strip()

    @property
    def url(self) -> str:
        return self.bucket.url or (self.issue.url if self.issue else "")

    @property
    def marks(self) -> list[str]:
        return [f"{mark.at:%Y-%m-%d} {mark.text}" for mark in self.bucket.marks[-_MOST_MARKS:]]

    @property
    def life(self) -> str:
        """Sums up its history in a few words."""
        history = self.bucket.history
        if history.fix:
            return f"last seen in {self.bucket.last_seen}, fixed in {self.bucket.fix_label}"
        if history.comeback:
            return f"first seen in {history.first_seen.label}, came back in {history.comeback.build.label}"
        seen = "seen in " + " to ".join(dict.fromkeys([history.first_seen.label, history.last_seen.label]))
        if history.fails_on_newest is None:
            return f"{seen}, not checked on {history.newest.label}"
        if self.bucket.in_newest is None:
            return f"{seen}, though {self.bucket.newest} is newer"
        return seen if self.bucket.in_newest else f"{seen}, not in {self.bucket.newest}"

    @property
    def days(self) -> list[str]:
        """When it was first found, and when it came back. `list --since` goes by the same times."""
        comeback = self.bucket.history.comeback
        return [f"{at:%Y-%m-%d}" for at in (self.bucket.first_found, *([comeback.at] if comeback else []))]

    @property
    def words(self) -> str:
        """What a search looks in, beside the ids. It finds all that `list --search` does."""
        bucket, blame = self.bucket, self.finding.blame
        text = f"{bucket.verdict} in {self.title} {self.remarks}".lower()
        ops = [op for op, name in _op_names(bucket.framework).items() if name in text]
        others = [bucket.framework, blame.switch, *blame.parts, self.url, bucket.upstream, *self.marks]
        return " ".join([text, *ops, *others]).lower()


class Filter(NamedTuple):
    name: str
    label: str
    choices: dict[str, int]  # each value, with the number of its buckets


def entries_of(
    examples: Sequence[tuple[Bucket, Finding]],
    counts: Counts,
    digest: Digest,
    campaigns: Sequence[Campaign],
    known: Mapping[str, KnownIssue],
    disclosure: Disclosure,
) -> dict[str, Entry]:
    """Gives them by id and by rank, except that native findings follow their peers, as in the tables of `list`."""
    states = {state: {bucket.id for bucket in getattr(digest, name)} for name, state in STATES.items()}
    entries = {}
    for bucket, finding in sorted(examples, key=lambda pair: _group(pair[0])):
        versions = {one.build.version: None for one in bucket.history.observations if one.state == FAILS}
        facets = {
            "state": [state for state, ids in states.items() if bucket.id in ids],
            "status": [bucket.status],
            "framework": [bucket.framework],
            "version": [f"{bucket.framework} {version}" for version in versions][-_MOST_VERSIONS:],
            "mode": counts.modes_of(bucket),
            "verdict": [bucket.verdict],
            "campaign": [one.id for one in campaigns if bucket.id in one.met],
            "added": [one.id for one in campaigns if bucket.id in one.added],
        }
        entries[bucket.id] = Entry(disclosure.bucket(bucket), disclosure.finding(finding), known.get(bucket.id), facets)
    return entries


def filters_of(entries: Sequence[Entry], campaigns: Sequence[Campaign]) -> list[Filter]:
    counts = {name: Counter(value for entry in entries for value in entry.facets[name]) for name in _LABELS}
    orders = {name: sorted(its) for name, its in counts.items()}
    orders["state"] = list(STATES.values())
    orders["version"].sort(key=lambda value: (value.partition(" ")[0], version_number(value.partition(" ")[2])))
    orders["campaign"] = orders["added"] = [one.id for one in campaigns]
    return [Filter(name, label, {one: counts[name][one] for one in orders[name]}) for name, label in _LABELS.items()]


def _group(bucket: Bucket) -> tuple[bool, ...]:
    return bucket.status in CLOSED, bucket.in_newest is False, bool(bucket.known), bool(bucket.caveats), bucket.native


@cache
def _op_names(framework: str) -> dict[str, str]:
    """Gives the name that a title has for each of misfuse's ops."""
    return {op: name_in(framework, op).lower() for op in [*OPS, *PLAIN_WORDS]}
