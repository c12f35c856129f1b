"""The known bugs that ship with misfuse. Each framework has a file in bugs/, and docs/bugs.md lists them all."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Protocol

from fuzzer.graph.calls import changed_arguments
from fuzzer.graph.extremes import has_extreme_value
from fuzzer.graph.graph import Graph
from fuzzer.graph.patterns import pattern_of
from fuzzer.graph.text.parser import parse
from oracles.investigate.records import Blame, KnownBug


@dataclass(frozen=True, kw_only=True)
class ListedBug:
    """One `[[bug]]` of those files. docs/development.md describes each field."""

    framework: str
    id: str
    name: str
    cause: str = ""
    verdict: str
    mode: str
    in_baseline: bool = False
    releases: tuple[str, ...]
    upstream: str = ""
    other_ids: tuple[str, ...] = ()
    signature: str = ""
    place: str = ""
    needs_op: str = ""
    mend: str = ""
    other_verdicts: tuple[str, ...] = ()
    switch: str = ""
    switch_suffices: bool = False
    parts: tuple[str, ...] = ()
    incidental: tuple[str, ...] = ()
    graph: str

    @property
    def ids(self) -> tuple[str, ...]:
        return self.id, *self.other_ids

    @cached_property
    def parsed(self) -> Graph:
        return parse(self.graph, f"the known bug {self.id}")

    @property
    def has_proof(self) -> bool:
        """Whether a failure can be proved to be this bug. If not, it is shrunk as usual, and named by its id."""
        return bool(self.signature or self.mend or self.switch)

    @cached_property
    def known(self) -> KnownBug:
        changes = changed_arguments(self.parsed) if Blame(switch_id=self.switch).is_on_cache else frozenset()
        needs_pattern = not (self.signature or self.mend or self.switch_suffices or changes)
        return KnownBug(
            self.id,
            self.framework,
            self.verdict,
            self.signature,
            self.in_baseline,
            (self.mode,),
            pattern_of(self.parsed, self.incidental) if needs_pattern else (),
            switch_id=self.switch,
            part=next(iter(self.parts), ""),
            mend=f"mend {self.mend}" if self.mend else "",
            place=self.place,
            needs_op=self.needs_op,
            needs_extreme=needs_pattern and has_extreme_value(self.parsed),
            changed_arguments=changes,
            other_verdicts=self.other_verdicts,
            switch_suffices=self.switch_suffices or bool(changes),
        )

    def is_known_on(self, version: str, target: str, device: str) -> bool:
        """Only a stock release that was seen to have it, on a CPU. Anywhere else it may be a regression."""
        return version.partition("+")[0] in self.releases and "@" not in target and device == "cpu"


@cache
def listed_bugs() -> Mapping[str, ListedBug]:
    """Gives each bug under each of the bucket ids that it is known to get."""
    bugs = []
    for file in sorted((files(__package__) / "bugs").iterdir(), key=lambda file: file.name):
        for entry in tomllib.loads(file.read_text(encoding="utf-8"))["bug"]:
            values = {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
            bugs.append(ListedBug(framework=file.name.removesuffix(".toml"), **values))  # type: ignore[arg-type]
    return {name: bug for bug in bugs for name in bug.ids}


def all_listed() -> list[ListedBug]:
    return [bug for name, bug in listed_bugs().items() if name == bug.id]


class _Filed(Protocol):
    """A finding, or its summary."""

    @property
    def bucket(self) -> str: ...
    @property
    def framework_version(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def device(self) -> str: ...


def listed_bug_of(finding: _Filed) -> ListedBug | None:
    """Gives the bug that a finding's bucket stands for, if the finding's release is known to have it."""
    bug = listed_bugs().get(finding.bucket)
    return bug if bug and bug.is_known_on(finding.framework_version, finding.target, finding.device) else None
