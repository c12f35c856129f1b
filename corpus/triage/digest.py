"""What has changed in a corpus since some time, and what needs a person."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from corpus.store.bisections import ANSWERED, Bisection
from corpus.store.history import NOT_CHECKED
from corpus.store.marks import CLOSED
from corpus.store.nights import unfinished
from corpus.store.tested import Tested
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.changes import ReleaseChange, release_changes
from corpus.triage.counts import bugs_among
from corpus.triage.coverage_drops import CoverageDrop, coverage_drops
from corpus.triage.graph_counts import graphs_of
from corpus.triage.known_issues import KnownIssue
from corpus.triage.since import BEGINNING, start_of_last_night

SECTIONS = ("new", "returned", "fixed", "to_file", "not_checked")


@dataclass(frozen=True)
class Fuzzed:
    """What the campaigns since some time ran on one version of a framework."""

    framework: str
    build: str  # the name of a user's own build
    version: str
    previous_version: str  # that of the last campaign before them, if there was one
    graphs: int


@dataclass(frozen=True)
class Digest:
    """Each list of buckets is ranked. `to_file` and `not_checked` are the state now, and do not depend on `since`."""

    since: datetime | None  # None if it covers the whole corpus
    new: list[Bucket]
    returned: list[Bucket]
    fixed: list[Bucket]
    to_file: list[Bucket]
    not_checked: list[Bucket]  # open, and without a result on the newest build; `why_not_checked` says why
    coverage_drops: list[CoverageDrop]
    bisections: dict[str, Bisection]  # by bucket, the latest search that was answered since then
    changes: list[ReleaseChange]  # all that the corpus has, whether they are bisected or not
    fuzzed: list[Fuzzed]
    is_unfinished: bool  # whether the last night was cut short, or is still running
    last_run_at: datetime | None  # when the corpus's last campaign ended

    def row(self) -> dict[str, Any]:
        """Gives it as JSON does. It holds nothing private."""
        return {
            "since": self.since and self.since.isoformat(),
            **{name: [bucket.row() for bucket in getattr(self, name)] for name in SECTIONS},
            "unchecked": [{"what": bucket.id, "why": why_not_checked(bucket)} for bucket in self.not_checked],
            "unfinished": self.is_unfinished,
            "fuzzed": list(map(asdict, self.fuzzed)),
            "also_in": {one.bucket.id: one.good for one in self.changes if one.is_in_both},
            "to_bisect": [
                {"bucket": one.bucket.id, "good": one.good, "bad": one.bad} for one in self.changes if one.is_waiting
            ],
            "coverage_drops": list(map(asdict, self.coverage_drops)),
            "bisections": {
                bucket: {name: getattr(one, name) for name in ("over", "change", "last", "first", "skipped", "assumed")}
                for bucket, one in self.bisections.items()
            },
        }


def digest_of(
    bucket_index: BucketIndex,
    since: datetime | None = None,
    issues: Sequence[KnownIssue] = (),
    *,
    is_unfinished: bool | None = None,
) -> Digest:
    """Without `since`, it covers the last night. Drift is left out, and a known issue appears only when it is fixed.

    A night that is still running gives `is_unfinished` itself, since the corpus does not yet know how it ends.
    """
    since = since or start_of_last_night(bucket_index.corpus)
    if is_unfinished is None:
        is_unfinished = any(night.at >= since for night in unfinished(bucket_index.corpus.nights()))
    silenced = bucket_index.silenced_by(issues)
    bugs = bugs_among(bucket_index.buckets())
    still_open = [bug for bug in bugs if bug.status not in CLOSED and bug.id not in silenced]
    answered = [one for one in bucket_index.corpus.bisections() if one.state == ANSWERED and one.at >= since]
    runs = bucket_index.corpus.tested_briefly("modes", "history")
    return Digest(
        since=None if since == BEGINNING else since,
        new=[bug for bug in still_open if bug.is_new_since(since)],
        returned=[bug for bug in still_open if bug.came_back_since(since)],
        fixed=[bug for bug in bugs if bug.status == "fixed" and bug.history.fix and bug.history.fix.at >= since],
        to_file=list(filter(is_worth_filing, still_open)),
        not_checked=[bug for bug in still_open if bug.history.fails_on_newest is None],
        coverage_drops=[] if is_unfinished else coverage_drops(bucket_index.corpus, runs, since),
        bisections={bucket_index.current(one.bucket): one for one in answered},
        changes=release_changes(bucket_index, [bug for bug in bugs if bug.id not in silenced], runs),
        fuzzed=list(_fuzzed(runs, since)),
        is_unfinished=is_unfinished,
        last_run_at=max((run.at for run in runs), default=None),
    )


def _fuzzed(runs: Sequence[Tested], since: datetime) -> Iterator[Fuzzed]:
    previous: dict[tuple[str, str], str] = {}
    graphs: dict[tuple[str, str, str], int] = {}
    for run in runs:
        build = run.framework, run.target.partition("@")[2]
        if run.version and run.at <= since:
            previous[build] = run.version
        elif run.version:
            key = *build, run.version
            counted = graphs_of(run)
            graphs[key] = graphs.get(key, 0) + (counted.judged if run.modes else counted.baseline_only)
    for (framework, name, version), count in graphs.items():
        yield Fuzzed(framework, name, version, previous.get((framework, name), ""), count)


def is_worth_filing(bucket: Bucket) -> bool:
    """Whether it is open, shrunk and steady, nobody is known to have reported it, and the newest build has it."""
    is_reported = bool(bucket.upstream or bucket.url) or bucket.status == "reported"
    is_live = bool(bucket.history.fails_on_newest) and bucket.in_newest is not False
    return bucket.status not in CLOSED and bucket.is_shrunk and is_live and not (bucket.flaky or is_reported)


def why_not_checked(bucket: Bucket) -> str:
    history = bucket.history
    if history.on_newest and history.on_newest.state == NOT_CHECKED:
        return f"on {history.newest.label}, {history.on_newest.reason}"
    return f"it was not retested on {history.newest.label}"
