"""Which buckets to list, and in what order."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from corpus.store.marks import STATUSES
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.since import campaign_named, moment_of
from corpus.triage.titles import name_in
from fuzzer.errors import InputError, suggest
from fuzzer.targets.frameworks import BUILT_IN
from oracles.verdicts import REPORTED

# Buckets come ranked, and ties keep that order.
ORDERS: Mapping[str, Callable[[Bucket], Any]] = {
    "rank": lambda _: 0,
    "hits": lambda one: -one.hits,
    "ops": lambda one: one.ops,
    "newest": lambda one: -one.first_found.timestamp(),
    "reliability": lambda one: -one.reproduced / max(one.reruns, 1),
    "framework": lambda one: one.framework,
}


@dataclass(frozen=True)
class Selection:
    """A bucket must have one of the values of each filter that has any."""

    frameworks: Collection[str] = ()
    verdicts: Collection[str] = ()
    modes: Collection[str] = ()
    statuses: Collection[str] = ()
    search: str = ""  # words in the title, the verdict or a known bug's name, whatever their case
    order: str = "rank"
    since: datetime | None = None  # only what was first found, or came back, since then
    among: Collection[str] | None = None  # only the buckets with these ids

    def in_time(self, bucket_index: BucketIndex, since: str | None, campaign: str | None) -> "Selection":
        """Adds the filters --since and --campaign, as the user wrote them."""
        corpus = bucket_index.corpus
        moment = None if since is None else moment_of(since, corpus)
        among = None if campaign is None else bucket_index.met_by(campaign_named(campaign, corpus))
        return replace(self, since=moment, among=among)

    def of(self, buckets: Collection[Bucket]) -> list[Bucket]:
        _check("framework", self.frameworks, {*BUILT_IN, *(bucket.framework for bucket in buckets)})
        _check("verdict", self.verdicts, REPORTED)
        _check("status", self.statuses, STATUSES)
        _check("order", [self.order], ORDERS)
        return sorted(filter(self._admits, buckets), key=ORDERS[self.order])

    def _admits(self, bucket: Bucket) -> bool:
        pairs = ((self.frameworks, bucket.framework), (self.verdicts, bucket.verdict), (self.statuses, bucket.status))
        return (
            all(value in wanted for wanted, value in pairs if wanted)
            and (not self.modes or any(mode in self.modes for mode in bucket.modes))
            and (self.since is None or bucket.is_new_since(self.since) or bucket.came_back_since(self.since))
            and (self.among is None or bucket.id in self.among)
            and self._matches_search(bucket)
        )

    def _matches_search(self, bucket: Bucket) -> bool:
        """A title has the framework's name for an op. A search for misfuse's name finds it too."""
        text = f"{bucket.verdict} in {bucket.title} {bucket.known or ''}".lower()
        words = re.findall(r"[^\s:,]+", self.search.lower())
        return all(word in text or name_in(bucket.framework, word).lower() in text for word in words)


def _check(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for value in given:
        if value not in known:
            raise InputError(f"unknown {what} {value!r}{suggest(value, sorted(known))}")
