"""Runs graph files and stored findings again."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from corpus.catalog import Catalog
from corpus.finding import Finding
from corpus.store import Corpus
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.parser import read_graph
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.session import Session
from fuzzer.targets.target import Installed, Target, parse_target
from oracles.drift import DriftRule
from oracles.examiner import Examiner, Result


@dataclass(frozen=True)
class Entry:
    name: str  # as the user gave it
    graph: Graph
    finding: Finding | None = None


class Loader:
    """Reads files and ids. The corpus is opened only if an id needs it."""

    def __init__(self, location: str) -> None:
        self._location = location
        self.corpus: Corpus | None = None

    @cached_property
    def catalog(self) -> Catalog:
        self.corpus = Corpus.for_reading(self._location)
        return Catalog(self.corpus)

    def load(self, name: str) -> Entry:
        if os.path.exists(name) or not name.isalnum():
            return Entry(name, read_graph(name))
        if self.corpus is None and not Corpus(self._location).exists:
            raise InputError(f"{name} is no file, and there is no corpus at {self._location} to look it up in")
        finding = self.catalog.find(name)[1]
        return Entry(name, finding.parsed, finding)


def check_mode(finding: Finding, custom: tuple[CustomMode, ...]) -> None:
    """A mode of a user's own sets variables, so it is never taken from a corpus."""
    if finding.mode not in (mode.name for mode in with_custom_modes(finding.framework, custom).modes):
        raise InputError(f"finding {finding.id} is in the mode {finding.mode!r}; give the --config that defines it")


def recorded_target(finding: Finding, builds: Mapping[str, str], custom: tuple[CustomMode, ...] = ()) -> Target:
    """A corpus may be a stranger's: it can name a known framework and a version, and only a build that the user has."""
    framework = find_framework(finding.framework)
    check_mode(finding, custom)
    target = replace(parse_target(finding.target), name=framework.name, mode_names=(), custom=custom)
    return target if target.build is None or target.build in builds else replace(target, build=None)


def replay(
    target: Installed, entries: Sequence[Entry], drift: DriftRule, *, rename: bool = False
) -> Iterator[tuple[Entry, Result]]:
    with Session(target) as session:
        session.check_device()
        examiner = Examiner(session, drift)
        for entry in entries:
            needs_names = entry.finding is not None and entry.finding.verdict == "name-dependent"
            for result in examiner.in_every_mode(entry.graph, rename=rename or needs_names):
                yield entry, result
