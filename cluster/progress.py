"""What a campaign has done so far. The live display and the closing summary both read it."""

import time
from collections import Counter
from dataclasses import dataclass, field

from cluster.messages import Judged
from corpus.catalog import Bucket, Catalog


@dataclass
class Progress:
    catalog: Catalog
    time_limit: float
    total: Judged = field(default_factory=Judged)
    findings: set[str] = field(default_factory=set)  # the ids of this campaign's
    hit_buckets: set[str] = field(default_factory=set)
    unconfirmed: int = 0
    troubles: Counter[str] = field(default_factory=Counter)
    interrupted: bool = False
    started: float | None = None  # on time.monotonic(), at the first graph
    ended: float | None = None

    def __post_init__(self) -> None:
        self._old_buckets = {bucket.id for bucket in self.catalog.buckets()}

    def add(self, judged: Judged) -> None:
        self.total.verdicts += judged.verdicts
        self.total.unsupported += judged.unsupported
        self.total.graphs |= judged.graphs
        self.total.baseline_graphs |= judged.baseline_graphs
        self.total.baseline_graphs -= judged.graphs | (judged.baseline_graphs & self.total.graphs)

    @property
    def graphs(self) -> int:
        return len(self.total.graphs)

    @property
    def baseline_only(self) -> int:
        return len(self.total.baseline_graphs)

    @property
    def seconds(self) -> float:
        return 0.0 if self.started is None else (self.ended or time.monotonic()) - self.started

    @property
    def seconds_left(self) -> float:
        return self.time_limit - self.seconds

    @property
    def verdicts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (_, _, verdict), count in self.total.verdicts.items():
            counts[verdict] += count
        return counts

    def buckets(self) -> list[Bucket]:
        """Those that this campaign found or hit again."""
        return [
            bucket
            for bucket in self.catalog.buckets()
            if bucket.id in self.hit_buckets or any(one.id in self.findings for one in bucket.findings)
        ]

    def is_new(self, bucket: Bucket) -> bool:
        return bucket.id not in self._old_buckets
