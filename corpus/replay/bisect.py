"""The release in which a finding came, or went."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import InvalidVersion, Version

from corpus.replay.control import Controls, tried_again
from corpus.replay.plan import device_of, recorded_target
from corpus.store.finding import Finding
from fuzzer.errors import CouldNotTell, InputError, MisfuseError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.install.releases import releases
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, check_targets, install, parse_target
from oracles.examiner import Examiner
from oracles.verdicts import ABORTED


@dataclass(frozen=True)
class Trial:
    version: str
    state: Literal["good", "bad", "skipped"]
    detail: str


@dataclass(frozen=True)
class Boundary:
    """The change lies after `last`, and no later than `first`."""

    change: Literal["bad", "fixed"]
    last: str
    first: str
    skipped: tuple[str, ...]  # the releases between those two, any of which may be the true first
    assumed: tuple[str, ...] = ()  # those of the two that could not be tried, and rest on the user's word


def bisect(
    finding: Finding,
    good: str,
    bad: str,
    named: Iterable[str],
    device: str,
    custom: tuple[CustomMode, ...],
    watch: Callable[[Trial], None],
) -> Boundary:
    """Searches the `named` releases, or else those of the index."""
    device = device_of(finding, device)
    base = replace(recorded_target(finding, {}, custom), build=None, mode_names=(finding.mode,))
    good, bad, *named = (parse_target(f"{base.name}=={one}").version or "" for one in (good, bad, *named))
    if _number(good) == _number(bad):
        raise InputError("--good and --bad name the same release")
    [planned] = check_targets([base], {}, device)

    def probe(version: str) -> Trial:
        trial = _tried(finding, replace(base, version=version), device)
        if trial.state == "skipped" and version == bad:
            # The user's word for this end is not enough. Unless the bug shows somewhere, every release would be good.
            with Controls({}, custom) as controls:
                problem = controls.problem(finding, finding.mode, planned.device)
            if problem:
                raise CouldNotTell(f"--bad {bad} could not be tried ({trial.detail}), and {problem}")
        watch(trial)
        return trial

    return search(named or releases(base.framework, planned.device), good, bad, probe)


def try_newest(finding: Finding, builds: Mapping[str, str], custom: tuple[CustomMode, ...]) -> Trial:
    """Tries the newest release of pip's index. It is `good` only if it is newer, and the recorded build still fails."""
    base = replace(recorded_target(finding, {}, custom), build=None, mode_names=(finding.mode,))
    if base.framework.tested_version is None:
        raise InputError(f"{base.name} has no releases")
    newest = max(releases(base.framework, finding.device), key=_number)
    trial = _tried(finding, replace(base, version=newest), finding.device)
    if trial.state != "good":
        return trial
    if _number(newest) <= _number(finding.framework_version.partition("+")[0]):
        return Trial(newest, "skipped", f"it passes, but it is no newer than {finding.release}, which had the bug")
    with Controls(builds, custom) as controls:
        problem = controls.problem(finding, finding.mode, finding.device)
    return Trial(newest, "skipped", f"it passes, but {problem}") if problem else trial


def _tried(finding: Finding, target: Target, device: str) -> Trial:
    version = str(target.version)
    try:
        with Session(install([target], {}, device)[0]) as session:
            session.check_device()
            return _judged(version, Examiner(session), finding)
    except InputError as error:
        return Trial(version, "skipped", str(error))


def _judged(version: str, examiner: Examiner, finding: Finding) -> Trial:
    """Another failure hides whether this one is there."""
    judgement = tried_again(examiner, finding, finding.mode).judgement
    if judgement.verdict == ABORTED:
        raise MisfuseError(f"{finding.framework} {version} could not be tried: {judgement.detail}")
    detail = ": ".join(filter(None, [judgement.verdict, judgement.detail]))
    if (judgement.verdict, judgement.signature) == (finding.verdict, finding.signature):
        return Trial(version, "bad", detail)
    return Trial(version, "good" if judgement.is_right else "skipped", detail)


def search(versions: Iterable[str], good: str, bad: str, probe: Callable[[str], Trial]) -> Boundary:
    """An end that cannot be tried is taken at the user's word."""
    skipped: set[str] = set()
    for version, state in ((bad, "bad"), (good, "good")):
        if (trial := probe(version)).state not in (state, "skipped"):
            raise InputError(f"--{state} {version} is {trial.state}, so there is nothing to search ({trial.detail})")
        if trial.state == "skipped":
            skipped.add(version)
    oldest, newest = sorted((good, bad), key=_number)
    inside = {_number(version): version for version in versions if _number(oldest) < _number(version) < _number(newest)}
    left = [oldest, *(inside[number] for number in sorted(inside)), newest]
    while untried := [one for one in left[1:-1] if one not in skipped]:
        trial = probe(untried[len(untried) // 2])
        at = left.index(trial.version)
        if trial.state == "skipped":
            skipped.add(trial.version)
        else:
            left = left[at:] if (trial.state == "good") == (oldest == good) else left[: at + 1]
    assumed = tuple(one for one in (left[0], left[-1]) if one in skipped)
    return Boundary("bad" if oldest == good else "fixed", left[0], left[-1], tuple(left[1:-1]), assumed)


def _number(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise InputError(f"{version!r} is no version number") from None
