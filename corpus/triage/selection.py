"""Which buckets to list, and in what order."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from corpus.store.marks import STATUSES
from corpus.triage.bucket_index import Bucket, Summary
from corpus.triage.titles import name_in
from fuzzer.errors import InputError, suggest
from fuzzer.targets.frameworks import BUILT_IN
from oracles.verdicts import REPORTED

# Buckets come ranked, and ties keep that order.
ORDERS: Mapping[str, Callable[[Bucket], Any]] = {
    "rank": lambda _: 0,
    "hits": lambda one: -one.hits,
    "ops": lambda one: one.best.ops,
    "newest": lambda one: -one.first_found.timestamp(),
    "reliability": lambda one: -one.best.hits / max(one.best.reruns, 1),
    "framework": lambda one: one.best.framework,
}


@dataclass(frozen=True)
class Selection:
    """A bucket must have one of the values of each filter that has any."""

    frameworks: Collection[str] = ()
    verdicts: Collection[str] = ()
    modes: Collection[str] = ()
    statuses: Collection[str] = ()
    search: str = ""  # words in the title or the verdict, whatever their case
    order: str = "rank"

    def of(self, buckets: Collection[Bucket]) -> list[Bucket]:
        _check("framework", self.frameworks, {*BUILT_IN, *(bucket.best.framework for bucket in buckets)})
        _check("verdict", self.verdicts, REPORTED)
        _check("status", self.statuses, STATUSES)
        _check("order", [self.order], ORDERS)
        return sorted(filter(self._admits, buckets), key=ORDERS[self.order])

    def _admits(self, bucket: Bucket) -> bool:
        best = bucket.best
        pairs = ((self.frameworks, best.framework), (self.verdicts, best.verdict), (self.statuses, bucket.status))
        return (
            all(value in wanted for wanted, value in pairs if wanted)
            and (not self.modes or any(mode in self.modes for mode in bucket.modes))
            and self._is_found_in(best)
        )

    def _is_found_in(self, best: Summary) -> bool:
        """A title has the framework's name for an op, and misfuse's finds it too."""
        text = f"{best.verdict} in {best.title}".lower()
        words = re.findall(r"[^\s:,]+", self.search.lower())
        return all(word in text or name_in(best.framework, word).lower() in text for word in words)


def _check(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for value in (one for one in given if one not in known):
        raise InputError(f"unknown {what} {value!r}{suggest(value, sorted(known))}")
