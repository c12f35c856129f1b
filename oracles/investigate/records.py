"""What an investigation leaves behind. The corpus stores these, so this module imports nothing that runs a graph."""

from dataclasses import dataclass, field
from typing import Any

from fuzzer.graph.patterns import Pattern
from fuzzer.targets.framework import Mode

# How a program with objects went wrong. Bucket ids depend on these words.
UNSEEN_CHANGE, LOST_WRITE, MISREAD = "unseen change", "lost write", "misread"


@dataclass
class Blame:
    """docs/reference/buckets.md describes each field. What there was no time for stays empty."""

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
    staleness: str = ""

    @property
    def is_on_cache(self) -> bool:
        """Whether a cache is blamed. Such a bug shows through any op, so its ops do not tell it from another."""
        return self.switch_id.startswith("caches.")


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
    switch_id: str = ""  # the switch without which it vanishes
    part: str = ""  # a pattern, pass, decomposition or lowering without which it vanishes
    mend: str = ""  # a cure that corrects this bug and no other
    place: str = ""  # for an error, where it is raised
    needs_op: str = ""  # for an error whose words could be any op's, the op that it needs
    needs_extreme: bool = False  # it needs a NaN, an infinity or an extreme number
    changed_arguments: frozenset[str] = frozenset()  # for a bug of a cache, what it needs in place of a pattern
    other_verdicts: tuple[str, ...] = ()  # those that it also shows as, beyond what its own verdict leads to
    switch_suffices: bool = False  # its switch turns off nothing but this bug, so it needs no pattern

    def shows_in(self, mode: Mode) -> bool:
        return (mode.screening.screens_for or mode.name) in self.modes or mode.variant_of in self.modes
