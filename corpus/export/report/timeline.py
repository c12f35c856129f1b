"""How many buckets there were at each time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from corpus.triage.bucket import Bucket, ticks

WIDTH, HEIGHT = 400, 150


@dataclass(frozen=True)
class Timeline:
    buckets: str  # SVG paths
    findings: str
    bucket_count: int
    finding_count: int
    start: datetime
    end: datetime


def timeline_of(buckets: Sequence[Bucket]) -> Timeline | None:
    if not buckets:
        return None
    times = sorted(one.found_at for bucket in buckets for one in bucket.summaries)
    length = max(times[-1] - times[0], 1)

    def steps(moments: Sequence[int]) -> str:
        # One step for each pixel, however many findings fall in it.
        counts = {WIDTH * (moment - times[0]) // length: count for count, moment in enumerate(moments, 1)}
        path = "".join(f"H{x}V{HEIGHT * (1 - count / len(times)):.1f}" for x, count in counts.items())
        return f"M0 {HEIGHT}{path}H{WIDTH}"

    firsts = sorted(bucket.first_found for bucket in buckets)
    end = firsts[0] + timedelta(microseconds=times[-1] - times[0])
    return Timeline(steps(list(map(ticks, firsts))), steps(times), len(firsts), len(times), firsts[0], end)
