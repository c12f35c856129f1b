"""A corpus as users see it: ranked buckets, and ids that always resolve."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from corpus.finding import Finding
from corpus.store import Corpus
from fuzzer.errors import InputError, suggest
from oracles.known import Known
from oracles.verdicts import REPORTED

_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class Bucket:
    id: str
    findings: list[Finding]  # each at its latest stage, the best reproducer first
    hits: int  # its findings, and the failures that were recognised as it

    @property
    def best(self) -> Finding:
        return self.findings[0]

    @property
    def modes(self) -> list[str]:
        failing = (mode for one in self.findings for mode, verdict in one.verdicts.items() if verdict in REPORTED)
        return list(dict.fromkeys(failing))


class Catalog:
    def __init__(self, findings: Iterable[Finding] = (), hits: Counter[str] | None = None) -> None:
        self._latest: dict[str, Finding] = {}
        self._first_in: dict[str, str] = {}  # for every bucket id ever given, a finding that had it
        self.hits: Counter[str] = hits or Counter()
        for finding in findings:
            self.add(finding)

    @staticmethod
    def of(corpus: Corpus) -> "Catalog":
        return Catalog(corpus.findings(), corpus.hits())

    def add(self, finding: Finding) -> None:
        if finding.stage == "shrunk" or finding.id not in self._latest:
            self._latest[finding.id] = finding
        self._first_in.setdefault(finding.bucket, finding.id)

    def buckets(self) -> list[Bucket]:
        """The gravest verdict first, and drift last."""
        members: dict[str, list[Finding]] = {}
        for finding in sorted(self._latest.values(), key=lambda one: (not one.minimal, one.ops, len(one.graph))):
            members.setdefault(finding.bucket, []).append(finding)
        hits: Counter[str] = Counter()
        for bucket, count in self.hits.items():
            if bucket in self._first_in:
                hits[bucket if bucket in members else self._latest[self._first_in[bucket]].bucket] += count
        buckets = [Bucket(name, found, len(found) + hits[name]) for name, found in members.items()]
        return sorted(buckets, key=lambda one: (_rank(one.best.verdict), one.best.framework, one.best.ops, one.id))

    def known(self) -> list[Known]:
        known = []
        for finding in self._latest.values():
            with suppress(InputError):  # a graph that does not parse is merely not recognised again
                known.append(finding.known())
        return list(dict.fromkeys(known))

    def find(self, given: str) -> tuple[Bucket, Finding]:
        """Takes a finding's id or a bucket's, or the start of one."""
        name = self._completed(given)
        buckets = {bucket.id: bucket for bucket in self.buckets()}
        if name in buckets:
            return buckets[name], buckets[name].best
        finding = self._latest[self._first_in.get(name, name)]
        return buckets[finding.bucket], finding

    def _completed(self, given: str) -> str:
        ids = [*self._latest, *self._first_in]
        matches = [one for one in ids if one == given or (len(given) >= _SHORTEST_PREFIX and one.startswith(given))]
        if not matches:
            hint = suggest(given, ids, list_up_to=0) or "; `misfuse list` shows the ids"
            raise InputError(f"no finding or bucket has the id {given!r}{hint}")
        if len(matches) > 1 and given not in matches:
            raise InputError(f"{given!r} is the start of several ids: {', '.join(matches)}")
        return given if given in matches else matches[0]


def _rank(verdict: str) -> int:
    return REPORTED.index(verdict) if verdict in REPORTED else len(REPORTED)
