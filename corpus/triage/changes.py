"""The bugs that came or went between two releases which the corpus has tried, and how far each is bisected."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from corpus.store.bisections import ANSWERED, RELEASES, RUNNING, Bisection
from corpus.store.builds import Build, version_number
from corpus.store.history import FAILS
from corpus.store.marks import CLOSED
from corpus.store.tested import Tested
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from oracles.verdicts import FAILED_TO_RUN

# A release that could not be installed tonight may install tomorrow. But no search is repeated for ever.
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class ReleaseChange:
    """`bad` has the bug. `good` is the later release that fixed it, or else the earlier one that was tried last.

    A bug that is newly found need not be newly made, so an earlier `good` may turn out to have it too.
    """

    bucket: Bucket
    good: str
    bad: str
    attempts: Sequence[Bisection]  # the searches between those two that have ended, the oldest first

    @property
    def is_fix(self) -> bool:
        return version_number(self.good) > version_number(self.bad)

    @property
    def is_in_both(self) -> bool:
        return any(one.good_has_it_too for one in self.attempts)

    @property
    def answer(self) -> Bisection | None:
        """The search that found where it changed, and could try both ends."""
        return next((one for one in self.attempts if one.state == ANSWERED and not one.assumed), None)

    @property
    def is_waiting(self) -> bool:
        return not (self.answer or self.is_in_both) and len(self.attempts) < _MOST_ATTEMPTS


def release_changes(bucket_index: BucketIndex, bugs: Iterable[Bucket], runs: Iterable[Tested]) -> list[ReleaseChange]:
    """Gives the most urgent first: open bugs before fixed ones, and silent before loud. `runs` are all campaigns'."""
    tried: dict[str, set[str]] = defaultdict(set)
    builds = {
        Build(run.framework, run.version, "", "", "", run.target.partition("@")[2]) for run in runs if run.version
    }
    builds |= {one.build for bucket in bucket_index.buckets() for one in bucket.history.observations}
    for build in builds:
        if build.is_release:
            tried[build.framework].add(_release(build))
    ended = defaultdict(list)
    for row in bucket_index.corpus.bisections():
        if row.over == RELEASES and row.state != RUNNING:
            ended[bucket_index.current(row.bucket), row.good, row.bad].append(row)
    changes = [
        ReleaseChange(bug, *ends, ended[bug.id, *ends]) for bug in bugs if (ends := _ends(bug, tried[bug.framework]))
    ]
    return sorted(changes, key=lambda one: (bool(one.attempts), one.is_fix, one.bucket.verdict in FAILED_TO_RUN))


def _ends(bug: Bucket, tried: Iterable[str]) -> tuple[str, str] | None:
    """Gives the good and the bad release. A user's own builds have no releases between them, so they give None."""
    history = bug.history
    if bug.status == "fixed" and history.fix:
        good, bad = history.fix.build, history.last_seen
        return (_release(good), _release(bad)) if good.is_release and bad.is_release else None
    bad = history.comeback.build if history.comeback else history.first_seen
    if bug.status in CLOSED or not bad.is_release:
        return None
    earlier = [version for version in tried if version_number(version) < version_number(bad.version)]
    previous = max(earlier, key=version_number, default=None)
    if previous is None or any(one.state == FAILS and _release(one.build) == previous for one in history.observations):
        return None
    return previous, _release(bad)


def _release(build: Build) -> str:
    return build.version.partition("+")[0]
