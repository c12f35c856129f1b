"""Finds the release in which a failure came, or went."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from corpus.replay.bisect_record import Boundary, Manner, StoredSearch, check_end
from corpus.replay.bisect_trials import BAD, GOOD, SKIPPED, Subject, Trial, find_subject, tried
from corpus.replay.control import Controls
from corpus.replay.plan import device_of
from corpus.store.bisections import RELEASES, Bisection
from corpus.store.corpus import Corpus
from corpus.store.finding import Finding
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import CouldNotTell, InputError
from fuzzer.log import log
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.install.releases import releases
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.target import check_targets, parse_target


class ReleaseSearch:
    """A bisection over the releases of a framework. Raises InputError if the two ends are no such releases."""

    def __init__(self, corpus: Corpus, subject: Subject, good: str, bad: str, manner: Manner) -> None:
        self._subject, self._target = subject, subject.target(manner.custom)
        self._good, self._bad = self._release(good), self._release(bad)
        if _number(self._good) == _number(self._bad):
            raise InputError("--good and --bad name the same release")
        [planned] = check_targets([self._target], {}, device_of(subject.record, manner.device))
        self._manner = replace(manner, device=planned.device)
        self.stored = StoredSearch(corpus, subject, RELEASES, self._good, self._bad, self._manner)

    def run(self, named: Iterable[str] = ()) -> Bisection:
        """Searches the `named` releases, or else those of the index."""
        versions = list(map(self._release, named)) or releases(self._target.framework, self._manner.device)
        return self.stored.run(lambda: search(versions, self._good, self._bad, self._probe))

    def run_unattended(self) -> Bisection:
        """Asks the index only once both ends are tried, since most new findings are in the good end too."""

        def listed() -> Iterator[str]:
            yield from releases(self._target.framework, self._manner.device)

        return self.stored.run(lambda: search(listed(), self._good, self._bad, self._probe))

    def _release(self, version: str) -> str:
        return parse_target(f"{self._target.name}=={version}").version or ""

    def _tried(self, version: str) -> Trial:
        return tried(self._subject, version, replace(self._target, version=version), {}, self._manner.device)

    def _probe(self, version: str) -> Trial:
        trial = self.stored.step(version, self._tried)
        # The user's word for the bad end is not enough. Unless the bug shows somewhere, every release would be good.
        if trial.state == SKIPPED and version == self._bad and (problem := self._why_not_shown()):
            raise CouldNotTell(f"--bad {version} could not be tried ({trial.detail}), and {problem}")
        return trial

    def _why_not_shown(self) -> str | None:
        record = self._subject.record
        if not isinstance(record, Finding):
            return "a passing graph has no recorded failure to look for"
        with Controls({}, self._manner.custom) as controls:
            return controls.problem(record, record.mode, self._manner.device)


def bisect_change(
    bucket_index: BucketIndex, name: str, *, good: str, bad: str, manner: Manner | None = None
) -> Bisection | None:
    """Bisects a bucket or a passing graph between two releases, for a caller that nobody watches.

    For a fix, `good` is the newer one. A search that has been settled already is not run again. The result's `state`
    is RUNNING if the deadline came first, and the same call then goes on with it. None means that no search could
    begin, as for a framework without releases, and the log says why. Only a fault of the machine is raised.
    """
    good, bad = good.partition("+")[0], bad.partition("+")[0]
    try:
        one = ReleaseSearch(bucket_index.corpus, find_subject(bucket_index, name), good, bad, manner or Manner())
    except InputError as error:
        log.info(f"{name} cannot be bisected: {error}")
        return None
    if (earlier := one.stored.earlier) and (earlier.good_has_it_too or (earlier.change and not earlier.assumed)):
        return earlier
    try:
        with suppress(OutOfTime):
            one.run_unattended()
    except InputError as error:
        if not one.stored.row.good_has_it_too:
            log.info(f"The bisection of {name} has no answer: {error}")
    return one.stored.row


def try_newest(finding: Finding, builds: Mapping[str, str], custom: tuple[CustomMode, ...]) -> Trial:
    """Tries the newest release of pip's index. It is `good` only if it is newer, and the recorded build still fails."""
    subject = Subject.of(finding)
    base = subject.target(custom)
    if base.framework.tested_version is None:
        raise InputError(f"{base.name} has no releases")
    newest = max(releases(base.framework, finding.device), key=_number)
    trial = tried(subject, newest, replace(base, version=newest), {}, finding.device)
    if trial.state != GOOD:
        return trial
    if _number(newest) <= _number(finding.framework_version.partition("+")[0]):
        return Trial(newest, SKIPPED, f"it passes, but it is no newer than {finding.release}, which had the bug")
    with Controls(builds, custom) as controls:
        problem = controls.problem(finding, finding.mode, finding.device)
    return Trial(newest, SKIPPED, f"it passes, but {problem}") if problem else trial


def search(versions: Iterable[str], good: str, bad: str, probe: Callable[[str], Trial]) -> Boundary:
    """An end that cannot be tried is taken at the user's word."""
    skipped: set[str] = set()
    for version, state in ((bad, BAD), (good, GOOD)):
        check_end(trial := probe(version), state)
        if trial.state == SKIPPED:
            skipped.add(version)
    oldest, newest = sorted((good, bad), key=_number)
    inside = {_number(version): version for version in versions if _number(oldest) < _number(version) < _number(newest)}
    left = [oldest, *(inside[number] for number in sorted(inside)), newest]
    while untried := [one for one in left[1:-1] if one not in skipped]:
        trial = probe(untried[len(untried) // 2])
        at = left.index(trial.version)
        if trial.state == SKIPPED:
            skipped.add(trial.version)
        else:
            left = left[at:] if (trial.state == GOOD) == (oldest == good) else left[: at + 1]
    assumed = tuple(one for one in (left[0], left[-1]) if one in skipped)
    return Boundary("bad" if oldest == good else "fixed", left[0], left[-1], tuple(left[1:-1]), assumed)


def _number(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise InputError(
            f"{version!r} is no version number; give one such as 2.13.0, or add --repo to search commits"
        ) from None
