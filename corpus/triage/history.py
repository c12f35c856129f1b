"""A bug through time: the builds on which it was first and last seen, was fixed, and came back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from corpus.store.builds import Build, BuildOrder, version_number
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, RETEST, Observation
from corpus.store.marks import DISMISSED, OPEN, Mark
from corpus.triage.listed import all_listed

_TIME = attrgetter("at")


@dataclass(frozen=True)
class Change:
    """A bug was fixed, or came back. `build` is the oldest to show that, and `at` is when the corpus learnt of it."""

    build: Build
    at: datetime
    campaign: str


@dataclass(frozen=True)
class History:
    observations: tuple[Observation, ...]  # the oldest build first, and those of one build by time
    first_seen: Build
    last_seen: Build
    fix: Change | None  # only while it is fixed
    comeback: Change | None  # only while it is back
    newest: Build  # the newest build that the corpus has tried
    on_newest: Observation | None  # None if the bug has no result there

    @property
    def fails_on_newest(self) -> bool | None:
        """None if that is not known."""
        if self.on_newest and self.on_newest.state != NOT_CHECKED:
            return self.on_newest.state == FAILS
        return False if self.fix else None

    def rows(self) -> list[dict[str, Any]]:
        """Gives the observations as JSON does."""
        return [
            {
                **{name: getattr(one.build, name) for name in ("version", "commit", "device", "hardware")},
                "build": one.build.name,
                **{name: getattr(one, name) for name in ("state", "source", "campaign", "reason", "alias")},
                "at": one.at.isoformat(),
            }
            for one in self.observations
        ]

    def stretches(self) -> list[tuple[Observation, Observation]]:
        """Gives the first and the last of each stretch of equal results. Each release has a stretch of its own."""

        def key(one: Observation) -> tuple[object, ...]:
            return one.state, one.build.is_release and one.build.version, one.build.name, one.build.device

        stretches = (list(stretch) for _, stretch in groupby(self.observations, key))
        return [(stretch[0], stretch[-1]) for stretch in stretches]


def history_of(observations: Iterable[Observation], marks: Sequence[Mark], order: BuildOrder, newest: Build) -> History:
    """At least one of the observations must be a failure. `marks` are those that stand, the oldest first."""
    ordered = sorted(observations, key=lambda one: (order.rank(one.build), one.at))
    failures = [one for one in ordered if one.state == FAILS]
    # A pass on a CPU says nothing of a bug that a GPU showed, so each device has to show the fix.
    devices = dict.fromkeys(one.build.device for one in failures)
    latest = [_last_change([one for one in ordered if one.build.device == device], order) for device in devices]
    fixes, comebacks = ([change for change in changes if change] for changes in zip(*latest, strict=True))
    fix = max(fixes, key=_TIME) if len(fixes) == len(devices) else None
    if fix and (rollback := _rollback(ordered, fix.build.name)):
        fix, comebacks = None, [rollback]
    comebacks += _comebacks_after_marks(failures, marks, order)
    comeback = max(comebacks, key=_TIME, default=None)
    if comeback and (fix or any(mark.status == "fixed" and mark.at > comeback.at for mark in marks)):
        comeback = None
    newest = max(newest, failures[-1].build, key=order.rank)
    there = [one for one in ordered if one.build.code == newest.code]
    # A failure there outranks a pass, unless the build was mended since. Either outranks what could not be checked.
    on_newest = max(
        there, key=lambda one: (one.state == FAILS and not fix, one.state != NOT_CHECKED, one.at), default=None
    )
    return History(tuple(ordered), failures[0].build, failures[-1].build, fix, comeback, newest, on_newest)


def _last_change(ordered: Sequence[Observation], order: BuildOrder) -> tuple[Change | None, Change | None]:
    """Gives the fix that stands, or else the comeback, for one device."""
    fixes: list[Observation] = []  # since the last failure
    failures: list[Observation] = []  # since the last fix
    was_fixed = False
    for one in ordered:
        if one.state == FAILS:
            if fixes:
                fixes, failures, was_fixed = [], [], True
            failures.append(one)
        elif one.state == FIXED and failures and could_fix(one.build, failures[-1].build, order):
            fixes.append(one)
    if fixes:
        return _change(fixes), None
    return None, _change(failures) if was_fixed else None


def _rollback(observations: Iterable[Observation], name: str) -> Change | None:
    """The build of this name showed the fix. If it has failed since, the bug is back, even if its version went down."""
    own = [one for one in observations if name and one.build.name == name]
    fixed_at = max((one.at for one in own if one.state == FIXED), default=None)
    failures = [one for one in own if fixed_at and one.state == FAILS and one.at > fixed_at]
    # To retest a commit that is known to have had the bug is no rollback.
    had_it = {one.build.code for one in own if fixed_at and one.state == FAILS and one.at < fixed_at}
    failures = [one for one in failures if one.build.code not in had_it]
    return _change(failures) if failures else None


def could_fix(build: Build, last_failing: Build, order: BuildOrder) -> bool:
    """Whether this build is the later of the two. A user's own build may be mended and keep its name and commit."""
    return order.rank(build) > order.rank(last_failing) or (bool(build.name) and build.code == last_failing.code)


def _change(ordered: Sequence[Observation]) -> Change:
    earliest = min(ordered, key=_TIME)
    return Change(ordered[0].build, earliest.at, earliest.campaign)


def _comebacks_after_marks(failures: Sequence[Observation], marks: Sequence[Mark], order: BuildOrder) -> list[Change]:
    """A mark names no build. It is wrong once the bug shows again, on a build no older than the last that had it."""
    comebacks, statuses = [], [mark for mark in marks if mark.status]
    for mark, following in zip(statuses, [*statuses[1:], None], strict=False):
        if mark.status != "fixed":
            continue
        ranks = [order.rank(one.build) for one in failures if one.at <= mark.at]
        since = [one for one in failures if one.at > mark.at and (not ranks or order.rank(one.build) >= ranks[-1])]
        if since and (following is None or _change(since).at < following.at):
            comebacks.append(_change(since))
    return comebacks


def status_of(history: History, marks: Sequence[Mark]) -> str:
    """Gives a bucket's status. A user's mark holds, unless a fix or a comeback is later and contradicts it."""
    last = next((mark for mark in reversed(marks) if mark.status), None)
    if last is None:
        return "fixed" if history.fix else OPEN
    if last.status == "fixed":
        return OPEN if history.comeback else "fixed"
    if last.status not in DISMISSED and history.fix and history.fix.at > last.at:
        return "fixed"
    return last.status


def newest_builds(observations: Iterable[Observation], order: BuildOrder) -> dict[str, Build]:
    """Gives each framework's newest build. A user's own counts once it is retested, so a gate's patch does not."""
    builds = dict.fromkeys(one.build for one in observations if one.source == RETEST or not one.build.name)
    return {build.framework: build for build in sorted(builds, key=order.rank)}


@cache
def newest_listed() -> Mapping[str, str]:
    """Gives, for each framework, the newest release that the bugs which ship with misfuse were tried on."""
    releases = [(bug.framework, release) for bug in all_listed() for release in bug.releases]
    return dict(sorted(releases, key=lambda pair: version_number(pair[1])))
