"""What has changed in a corpus since some time, and what needs a person."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from corpus.store.bisections import ANSWERED, Bisection
from corpus.store.history import NOT_CHECKED
from corpus.store.marks import CLOSED
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import bugs_among
from corpus.triage.coverage_drops import CoverageDrop, coverage_drops
from corpus.triage.known_issues import KnownIssue
from corpus.triage.since import BEGINNING, start_of_last_night

SECTIONS = ("new", "returned", "fixed", "to_file", "not_checked")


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

    def row(self) -> dict[str, Any]:
        """Gives it as JSON does. It holds nothing private."""
        return {
            "since": self.since and self.since.isoformat(),
            **{name: [bucket.row() for bucket in getattr(self, name)] for name in SECTIONS},
            "unchecked": [{"what": bucket.id, "why": why_not_checked(bucket)} for bucket in self.not_checked],
            "coverage_drops": list(map(asdict, self.coverage_drops)),
            "bisections": {
                bucket: {name: getattr(one, name) for name in ("over", "change", "last", "first", "skipped", "assumed")}
                for bucket, one in self.bisections.items()
            },
        }


def digest_of(bucket_index: BucketIndex, since: datetime | None = None, issues: Sequence[KnownIssue] = ()) -> Digest:
    """Without `since`, it covers the last night. Drift is left out, and a known issue appears only when it is fixed."""
    since = since or start_of_last_night(bucket_index.corpus)
    silenced = bucket_index.silenced_by(issues)
    bugs = bugs_among(bucket_index.buckets())
    still_open = [bug for bug in bugs if bug.status not in CLOSED and bug.id not in silenced]
    answered = [one for one in bucket_index.corpus.bisections() if one.state == ANSWERED and one.at >= since]
    return Digest(
        since=None if since == BEGINNING else since,
        new=[bug for bug in still_open if bug.is_new_since(since)],
        returned=[bug for bug in still_open if bug.came_back_since(since)],
        fixed=[bug for bug in bugs if bug.status == "fixed" and bug.history.fix and bug.history.fix.at >= since],
        to_file=list(filter(is_worth_filing, still_open)),
        not_checked=[bug for bug in still_open if bug.history.fails_on_newest is None],
        coverage_drops=coverage_drops(bucket_index.corpus, since),
        bisections={bucket_index.current(one.bucket): one for one in answered},
    )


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
