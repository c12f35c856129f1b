"""The migration of error ids from corpus format 1, which known-issues files and people's notes still hold.

Format 1 blanked more of an error's text than today's signature does. It gave "log1p failed" and "log2 failed" one
signature, "N failed", and so one bucket. A campaign knows nothing of that, and files each error under today's id.
This module works out which of today's buckets an old id stands for, and does so only when somebody asks.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from corpus.store.finding import Finding
from corpus.triage.keys import bucket_id
from corpus.triage.known_issues import KnownIssue
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.text.parser import parse
from fuzzer.targets.run.signature import blanked, headline


def old_signature(message: str, trace: str) -> str:
    return blanked(headline(message), trace, lambda _word: "N")


def old_bucket(finding: Finding) -> str:
    if not finding.signature:
        return finding.bucket
    return bucket_id(finding, old_signature(finding.error_message, finding.log))


class OldIds:
    """Maps the ids that format 1 would have given to findings that have another id today."""

    def __init__(self, load: Callable[[Iterable[str]], list[Finding]], stored_ids: list[str]) -> None:
        """`stored_ids` names a finding of each bucket of errors. They are read when an old id is first asked for."""
        self._load, self._unread = load, stored_ids
        self._added: list[Finding] = []
        self._by_old_id: dict[str, dict[str, Finding]] = {}

    def add(self, finding: Finding) -> None:
        self._added.append(finding)

    def findings(self) -> Mapping[str, Mapping[str, Finding]]:
        """Gives the findings that each old id would have held, by their ids."""
        stored = self._load(self._unread) if self._unread else []
        for finding in [*stored, *self._added]:
            if (old_id := old_bucket(finding)) != finding.bucket:
                self._by_old_id.setdefault(old_id, {})[finding.id] = finding
        self._unread, self._added = [], []
        return self._by_old_id

    def silenced_by(self, issue: KnownIssue) -> list[str]:
        """Gives the ids of the findings that have the entry's id by format 1's rules, and are its bug too."""
        if issue.graph and not issue.signature:
            return []  # only the ids of errors have changed
        return [name for name, finding in self.findings().get(issue.bucket, {}).items() if _is_bug_of(issue, finding)]


def _is_bug_of(issue: KnownIssue, finding: Finding) -> bool:
    """Tells apart the bugs that shared an old id, by the op whose name the old signature may have blanked."""
    wanted = _ops_with_digits(parse(issue.graph)) if issue.graph else set()
    if not wanted or any(op in finding.signature for op in wanted):
        return True
    try:
        present = _ops_with_digits(finding.parsed)
    except InputError:
        return False
    # The error may have the framework's own name for the op. But if it names another op, it is that op's bug.
    return bool(wanted & present) and not any(op in finding.signature for op in present)


def _ops_with_digits(graph: Graph) -> set[str]:
    return {node.op for node in graph.ops if re.search(r"\d", node.op)}
