"""The histories of all of a corpus's buckets, from its findings and from the rows of `history/`."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from corpus.store.builds import Build, BuildOrder, version_number
from corpus.store.history import CAMPAIGN, FAILS, FIXED, Observation
from corpus.store.marks import Mark
from corpus.triage.bucket import Summary, ticks
from corpus.triage.history import History, history_of, newest_builds, newest_listed

_BUILD_FIELDS = attrgetter("framework_version", "commit", "device", "hardware", "target")


class Histories:
    def __init__(
        self,
        members: Mapping[str, Sequence[Summary]],
        stored: Sequence[Observation],
        marks: Mapping[str, Sequence[Mark]],
        current: Callable[[str], str],
    ) -> None:
        """`members` and `marks` are by bucket. `current` gives the bucket that a stored id stands for now."""
        self._marks = marks
        self._observations: dict[str, list[Observation]] = {name: [] for name in members}
        for one in stored:
            self._observations.get(current(one.bucket), []).append(one)
        for name, findings in members.items():
            turns = [one.at for one in self._observations[name] if one.state == FIXED]
            turns += [mark.at for mark in marks.get(name, ()) if mark.status == "fixed"]
            self._observations[name] += _of_findings(findings, sorted(map(ticks, turns)))
        everything = [one for its in self._observations.values() for one in its]
        self.order = BuildOrder((one.build, one.at) for one in everything)
        self._newest = newest_builds(everything, self.order)

    def of(self, bucket: str) -> History:
        observations = self._observations[bucket]
        found_on: Build = observations[-1].build
        newest = self._newest.get(found_on.framework, found_on)
        return history_of(observations, self._marks.get(bucket, ()), self.order, newest)

    def newest_release(self, framework: str) -> str:
        """Gives the newest release that the corpus or misfuse's own list knows of, or "". No index is asked."""
        builds = {one.build for its in self._observations.values() for one in its}
        versions = [one.version.partition("+")[0] for one in builds if one.framework == framework and one.is_release]
        return max(filter(None, [*versions, newest_listed().get(framework)]), key=version_number, default="")


def _of_findings(findings: Sequence[Summary], turns: Sequence[int]) -> list[Observation]:
    """Gives the first and the last finding on each build, between any two of the times when the bucket was closed."""
    groups: dict[tuple[object, ...], list[Summary]] = {}
    for finding in findings:
        groups.setdefault((_BUILD_FIELDS(finding), bisect_left(turns, finding.found_at)), []).append(finding)
    time = attrgetter("found_at")
    ends = dict.fromkeys(end(group, key=time) for group in groups.values() for end in (min, max))
    return [Observation(one.bucket, one.found_on, FAILS, CAMPAIGN, one.campaign, at=one.time) for one in ends]
