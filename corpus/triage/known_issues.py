"""The known-issues file, which a team keeps in git. An entry holds enough to recognise its bug without a corpus."""

from collections.abc import Sequence
from dataclasses import replace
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
    """docs/reference/triage.md describes each field."""

    bucket: str = Field(pattern=r"^b[0-9a-f]{8}$")
    title: str = ""
    url: str = ""
    note: str = ""
    framework: str = ""
    verdict: str = ""
    modes: tuple[str, ...] = ()
    in_baseline: bool = False
    signature: str = ""
    other_signatures: tuple[str, ...] = ()
    incidental: tuple[str, ...] = ()
    graph: str = ""

    def known(self) -> list[KnownBug]:
        """Gives the bug for workers to recognise. An entry without a graph has none, and is known by its id alone."""
        if not self.graph:
            return []
        if self.verdict not in REPORTED:
            raise InputError(f"unknown verdict {self.verdict!r}{suggest(self.verdict, REPORTED)}")
        if not (self.framework and self.modes):
            raise InputError("an entry with a graph needs its framework and modes")
        pattern = pattern_of(parse(self.graph, "graph"), self.incidental)
        bug = KnownBug(self.bucket, self.framework, self.verdict, self.signature, self.in_baseline, self.modes, pattern)
        return [bug, *(replace(bug, signature=signature) for signature in self.other_signatures)]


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


def entry_text(finding: Finding, url: str = "", note: str = "", signatures: Sequence[str] = ()) -> str:
    import tomli_w  # here, since a campaign runs without it

    copied = ("bucket", "title", "framework", "verdict", "in_baseline", "signature", "incidental", "graph")
    values = {name: getattr(finding, name) for name in copied}
    if finding.parsed.stored:  # an entry is known by its ops, and has nowhere to keep values
        values["graph"] = to_text(with_drawn_values(finding.parsed))
    values["other_signatures"] = tuple(one for one in signatures if one != finding.signature)
    issue = KnownIssue(**values, url=url, note=note, modes=tuple(finding.failing_modes.split()))
    fields = issue.model_dump(exclude_defaults=True).items()
    # A string of several lines would lose its carriage returns, so only the graph is one.
    lines = [tomli_w.dumps({key: value}, multiline_strings=key == "graph") for key, value in fields]
    # The blank line lets the entry be appended to a file whose last line has no end.
    return "\n[[issue]]\n" + "".join(lines)
