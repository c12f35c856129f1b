"""What an investigation leaves behind. The corpus stores these, so this module imports nothing that runs a graph."""

from dataclasses import dataclass, field
from typing import Any

from fuzzer.graph.patterns import Pattern
from fuzzer.targets.framework import Mode


@dataclass
class Blame:
    """docs/corpus.md describes each field. What there was no time for stays empty."""

    switch: str = ""
    switches_tried: list[str] = field(default_factory=list)
    first_node: str = ""
    survives_exposure: bool | None = None
    nodes: list[dict[str, Any]] = field(default_factory=list)
    under_other_names: str = ""
    on_cpu: str = ""
    other_frameworks: dict[str, str] = field(default_factory=dict)
    nearest_passing: str = ""
    kernel: str = ""
    switch_id: str = ""
    switches_broken: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    passes_on: str = ""
    lines: list[str] = field(default_factory=list)
    known_bug: str = ""
    ruled_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class KnownBug:
    """What a worker needs to know of a finding or a known issue, to recognise the same bug again."""

    bucket: str
    framework: str
    verdict: str
    signature: str
    in_baseline: bool
    modes: tuple[str, ...]  # in which it shows
    pattern: Pattern  # empty if it was never shrunk

    def shows_in(self, mode: Mode) -> bool:
        return (mode.screening.screens_for or mode.name) in self.modes or mode.variant_of in self.modes
