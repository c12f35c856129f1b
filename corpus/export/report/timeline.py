"""How many buckets there were at each time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from corpus.triage.bucket import Bucket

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
    times = sorted(one.time for bucket in buckets for one in bucket.summaries)
    length = max(times[-1] - times[0], timedelta(seconds=1))

    def steps(moments: Sequence[datetime]) -> str:
        # One step for each pixel, however many findings fall in it.
        counts = {round(WIDTH * ((moment - times[0]) / length)): count for count, moment in enumerate(moments, 1)}
        path = "".join(f"H{x}V{HEIGHT * (1 - count / len(times)):.1f}" for x, count in counts.items())
        return f"M0 {HEIGHT}{path}H{WIDTH}"

    firsts = sorted(bucket.first_found for bucket in buckets)
    return Timeline(steps(firsts), steps(times), len(firsts), len(times), times[0], times[-1])
