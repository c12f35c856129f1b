"""What an investigation leaves behind. The corpus stores these, so this module imports nothing that runs a graph."""

from collections.abc import Collection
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


@dataclass(frozen=True)
class KnownBug:
    """One stored finding, as far as recognising it again needs."""

    bucket: str
    framework: str
    verdict: str
    signature: str
    in_baseline: bool
    modes: tuple[str, ...]  # in which it shows
    pattern: Pattern  # empty if it was never shrunk
    # For a known issue, whose signature may be one of format 1: the ops of its graph whose names those rules blanked.
    blanked_ops: frozenset[str] | None = None

    def shows_in(self, mode: Mode) -> bool:
        return (mode.screens_for or mode.name) in self.modes

    def has_signature(self, signature: str, in_format_1: str, ops: Collection[str]) -> bool:
        """Whether an error is this bug, from its signature by today's rules and by format 1's, and its graph's ops."""
        if self.signature == signature:
            return True
        if self.blanked_ops is None or self.signature != in_format_1:
            return False
        # The blanked name is lost. But if this bug's graph has an op that it could be, another op means another bug.
        return not self.blanked_ops or any(op in ops or op in signature for op in self.blanked_ops)
