"""A corpus as users see it: ranked buckets, and ids that always resolve. It holds only a few fields of each finding."""

import gc
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corpus.finding import Finding
from corpus.store import Corpus
from fuzzer.errors import InputError, suggest
from oracles.known import Known
from oracles.verdicts import REPORTED

_SHORTEST_PREFIX = 4
# The findings of one bucket by which it is recognised. More would mostly repeat their patterns.
_KNOWN_FOR_BUCKET = 5


class Summary(NamedTuple):
    id: str
    stage: str
    bucket: str
    verdict: str
    framework: str
    title: str
    failing_modes: str
    campaign: str
    ops: int
    minimal: bool
    planted: bool


@dataclass(frozen=True)
class Bucket:
    id: str
    findings: list[Summary]  # each at its latest stage, the best reproducer first
    hits: int  # its findings, and the failures that were recognised as it

    @property
    def best(self) -> Summary:
        return self.findings[0]

    @property
    def modes(self) -> list[str]:
        return list(dict.fromkeys(" ".join(dict.fromkeys(one.failing_modes for one in self.findings)).split()))


class Catalog:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.hits = corpus.hits()
        table = corpus.columns(*Summary._fields, "found_at")
        table = table.take(pc.sort_indices(table["found_at"]))
        # For every bucket id ever given, the first finding that had it.
        self._first_in = dict(zip(_values(table, "bucket")[::-1], _values(table, "id")[::-1], strict=True))
        is_shrunk = pc.equal(table["stage"], "shrunk")
        table = table.filter(pc.or_(is_shrunk, pc.invert(pc.is_in(table["id"], table["id"].filter(is_shrunk)))))
        # None of this can be garbage, and the collector would go through it again and again as it grows.
        gc.disable()
        try:
            columns = [_values(table, name) for name in Summary._fields]
            self._latest = dict(zip(columns[0], map(Summary._make, zip(*columns, strict=True)), strict=True))
        finally:
            gc.enable()

    def add(self, finding: Finding) -> None:
        if finding.stage == "shrunk" or finding.id not in self._latest:
            self._latest[finding.id] = Summary(*attrgetter(*Summary._fields)(finding))
        self._first_in.setdefault(finding.bucket, finding.id)

    def has(self, finding: Finding) -> bool:
        return finding.id in self._latest and self._latest[finding.id].stage in (finding.stage, "shrunk")

    def buckets(self) -> list[Bucket]:
        """The gravest verdict first, and drift last."""
        members: dict[str, list[Summary]] = {}
        for finding in self._latest.values():
            members.setdefault(finding.bucket, []).append(finding)
        for found in members.values():
            found.sort(key=lambda one: (not one.minimal, one.ops))
        hits: Counter[str] = Counter()
        for bucket, count in self.hits.items():
            if bucket in self._first_in:
                hits[bucket if bucket in members else self._latest[self._first_in[bucket]].bucket] += count
        buckets = [Bucket(name, found, len(found) + hits[name]) for name, found in members.items()]
        return sorted(buckets, key=lambda one: (_rank(one.best.verdict), one.best.framework, one.best.ops, one.id))

    def known(self) -> list[Known]:
        known = []
        for finding in self.load(one.id for bucket in self.buckets() for one in bucket.findings[:_KNOWN_FOR_BUCKET]):
            with suppress(InputError):  # a graph that does not parse is merely not recognised again
                known.append(finding.known())
        return list(dict.fromkeys(known))

    def unshrunk(self, campaign: str) -> list[Finding]:
        return self.load(
            one.id for one in self._latest.values() if (one.campaign, one.stage) == (campaign, "confirmed")
        )

    def load(self, ids: Iterable[str]) -> list[Finding]:
        """Each whole, at its latest stage."""
        found = sorted(self.corpus.findings(ids), key=lambda one: one.stage == "shrunk")
        return list({one.id: one for one in found}.values())

    def find(self, given: str) -> tuple[Bucket, Finding]:
        """Takes a finding's id or a bucket's, or the start of one."""
        name = self._completed(given)
        buckets = {bucket.id: bucket for bucket in self.buckets()}
        summary = buckets[name].best if name in buckets else self._latest[self._first_in.get(name, name)]
        if not (found := self.load([summary.id])):
            raise InputError(f"finding {summary.id} is in a damaged file: {', '.join(self.corpus.damaged)}")
        return buckets[summary.bucket], found[0]

    def _completed(self, given: str) -> str:
        ids = [*self._latest, *self._first_in]
        matches = [one for one in ids if one == given or (len(given) >= _SHORTEST_PREFIX and one.startswith(given))]
        if not matches:
            hint = suggest(given, ids[-10_000:], list_up_to=0) or "; `misfuse list` shows the ids"
            raise InputError(f"no finding or bucket has the id {given!r}{hint}")
        if len(matches) > 1 and given not in matches:
            raise InputError(f"{given!r} is the start of several ids: {', '.join(matches[:10])}")
        return given if given in matches else matches[0]


def _values(table: pa.Table, column: str) -> list[Any]:
    return list(table[column].to_numpy().tolist())


def _rank(verdict: str) -> int:
    return REPORTED.index(verdict) if verdict in REPORTED else len(REPORTED)
