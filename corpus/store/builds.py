"""A build of a framework, and which of two builds is the newer."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session


@cache
def version_number(version: str) -> Version:
    """Leaves out a suffix such as +cpu. What is no version number counts as older than any that is."""
    try:
        return Version(version.partition("+")[0])
    except InvalidVersion:
        return Version("0.dev0")


class Build(NamedTuple):
    """A framework's code, and the machine that ran it."""

    framework: str
    version: str
    commit: str
    device: str
    hardware: str  # the CPU or GPU model
    name: str = ""  # of a user's own build

    @property
    def is_release(self) -> bool:
        """Whether it is a final release, so that its version alone says what its code is."""
        return not (self.name or "git" in self.version or version_number(self.version).is_prerelease)

    @property
    def is_identified(self) -> bool:
        """A build of the user's that has no commit may have been rebuilt, and would look just the same."""
        return bool(self.commit or not self.name)

    @property
    def code(self) -> tuple[str, ...]:
        """What the builds of the same source share, whichever machine they ran on."""
        if self.is_release:
            return self.framework, self.version.partition("+")[0]
        return self.framework, self.version, self.commit, self.name

    @property
    def label(self) -> str:
        """Such as "2.13.0+cpu", or "2.17.0a0 (build mine, commit 1f2e3d4c5b)"."""
        remarks = [f"build {self.name}"] if self.name else []
        if self.commit and not self.is_release:
            remarks.append(f"commit {self.commit[:10]}")
        return f"{self.version} ({', '.join(remarks)})" if remarks else self.version


def build_of(session: Session) -> Build:
    target = session.target
    return Build(
        target.name, session.version(), session.commit(), target.device, hardware(target.device), target.build or ""
    )


class BuildOrder:
    """Orders builds by version. Within a version the release is first, and the others follow as the corpus met them."""

    def __init__(self, times: Iterable[tuple[Build, datetime]] = ()) -> None:
        self._first_met: dict[tuple[str, ...], float] = {}
        for build, at in times:
            self.note(build, at)

    def note(self, build: Build, at: datetime) -> None:
        if not build.is_release:
            self._first_met[build.code] = min(at.timestamp(), self._first_met.get(build.code, float("inf")))

    def rank(self, build: Build) -> tuple[Version, float]:
        """A newer build has a greater rank. One that the corpus has not met is the newest of its version."""
        met = 0.0 if build.is_release else self._first_met.get(build.code, float("inf"))
        return version_number(build.version), met
