"""The known-issues file, which a team keeps in git. An entry holds enough to recognise its bug without a corpus."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from corpus.store.finding import Finding
from fuzzer.errors import InputError, suggest
from fuzzer.graph.patterns import pattern_of
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.toml import TomlModel, read_toml, validated
from mutators.generate.pieces import with_drawn_values
from oracles.investigate.records import KnownBug
from oracles.verdicts import REPORTED


class KnownIssue(TomlModel):
    """docs/triage.md describes each field."""

    bucket: str = Field(pattern=r"^b[0-9a-f]{8}$")
    title: str = ""
    url: str = ""
    note: str = ""
    framework: str = ""
    verdict: str = ""
    modes: tuple[str, ...] = ()
    in_baseline: bool = False
    signature: str = ""
    incidental: tuple[str, ...] = ()
    graph: str = ""

    def known(self) -> list[KnownBug]:
        """Nothing for an entry without a graph, which is known by its bucket alone."""
        if not self.graph:
            return []
        if self.verdict not in REPORTED:
            raise InputError(f"unknown verdict {self.verdict!r}{suggest(self.verdict, REPORTED)}")
        if not (self.framework and self.modes):
            raise InputError("an entry with a graph needs its framework and modes")
        graph = parse(self.graph, "graph")
        pattern = pattern_of(graph, self.incidental)
        blanked = frozenset(node.op for node in graph.ops if re.search(r"\d", node.op))
        return [
            KnownBug(
                self.bucket,
                self.framework,
                self.verdict,
                self.signature,
                self.in_baseline,
                self.modes,
                pattern,
                blanked,
            )
        ]

    def covers(self, finding: Finding) -> bool:
        """For a finding that format 1 would have put into this entry's bucket: whether it is this entry's bug."""
        ops = [node.op for node in finding.parsed.ops]
        return all(bug.has_signature(finding.signature, finding.format_1_signature, ops) for bug in self.known())


def _check_is_list(entries: object) -> object:
    if not isinstance(entries, list):
        raise ValueError("each entry starts with a line [[issue]]")
    return entries


class _File(TomlModel):
    issue: Annotated[list[dict[str, object]], BeforeValidator(_check_is_list)] = []


def read_known_issues(path: Path) -> tuple[KnownIssue, ...]:
    entries = validated(_File, read_toml(path), str(path)).issue
    return tuple(_issue(entry, f"{path}: issue {number}") for number, entry in enumerate(entries, 1))


def _issue(entry: dict[str, object], where: str) -> KnownIssue:
    issue = validated(KnownIssue, entry, where, prefix="issue.")
    try:
        issue.known()
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return issue


def entry_text(finding: Finding, url: str = "", note: str = "") -> str:
    copied = ("bucket", "title", "framework", "verdict", "in_baseline", "signature", "incidental", "graph")
    values = {name: getattr(finding, name) for name in copied}
    if finding.parsed.stored:  # an entry is known by its ops, and has nowhere to keep values
        values["graph"] = to_text(with_drawn_values(finding.parsed))
    issue = KnownIssue(**values, url=url, note=note, modes=tuple(finding.failing_modes.split()))
    # The blank line lets it be appended to a file whose last line has no end.
    import tomli_w  # here, since a campaign runs without it

    fields = issue.model_dump(exclude_defaults=True).items()
    # A string of several lines would lose its carriage returns, so only the graph is one.
    return "\n[[issue]]\n" + "".join(tomli_w.dumps({key: one}, multiline_strings=key == "graph") for key, one in fields)
