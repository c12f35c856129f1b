"""A running campaign on the screen: live in a terminal, and plain lines when piped."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from cluster.messages import Event, InternalError
from cluster.progress import Progress
from corpus.export.text import printable
from corpus.store.finding import Finding
from corpus.triage.bucket import Bucket
from misfuse.cli.output import counted, note, say_json
from misfuse.cli.summary import mode_lines, verdict_counts

PLAIN_EVERY_SECONDS = 15
_BUCKETS_SHOWN, _WORKERS_SHOWN = 10, 6


def _bucket_counts(buckets: Sequence[Bucket], new: Sequence[Bucket]) -> str:
    """A bucket that is not shrunk may yet prove to be a duplicate, and then the count falls."""
    remarks = [f"{len(new):,} new"] if len(new) < len(buckets) else []
    if waiting := sum(not bucket.is_shrunk for bucket in buckets):
        remarks.append(f"{waiting:,} not shrunk")
    return counted(len(buckets), "bucket") + (f" ({', '.join(remarks)})" if remarks else "")


class Display:
    def __init__(self, progress: Progress, *, as_json: bool) -> None:
        self._progress = progress
        self._as_json = as_json
        self._console = Console(stderr=True)
        self._live = None
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._shown_at = 0.0
        self._troubles: set[str] = set()
        self._announced: set[str] = set()

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def watch(self, event: Event | None) -> None:
        if isinstance(event, Finding):
            self._announce(event)
        elif isinstance(event, logging.LogRecord):
            note(event.getMessage())
        elif isinstance(event, InternalError) and event.cause not in self._troubles:
            self._troubles.add(event.cause)
            note(f"warning: some graphs were not checked, because misfuse or the machine failed: {event.message}")
        if time.monotonic() - self._shown_at > (0.25 if self._live else PLAIN_EVERY_SECONDS):
            self._refresh()

    def _announce(self, finding: Finding) -> None:
        if self._as_json:
            names = ("id", "stage", "bucket", "framework", "mode", "verdict", "ops", "title")
            say_json({"event": "finding", **{name: getattr(finding, name) for name in names}})
        elif not self._live and finding.stage == "shrunk" and finding.bucket not in self._announced:
            self._announced.add(finding.bucket)
            note(f"found {finding.bucket} {finding.framework}: {finding.title} ({counted(finding.ops, 'op')})")

    def _refresh(self) -> None:
        is_first, self._shown_at = not self._shown_at, time.monotonic()
        if self._live:
            self._live.start()
            self._live.update(
                Text(printable("\n".join(self._lines())), no_wrap=True, overflow="ellipsis"), refresh=True
            )
        elif not is_first:
            note("; ".join(self._lines()[:2]))

    def _lines(self) -> list[str]:
        progress, buckets = self._progress, self._progress.buckets()
        graphs = progress.graphs_run
        rate = graphs / progress.seconds if progress.seconds else 0
        new = list(filter(progress.is_new, buckets))
        head = f"{counted(graphs, 'graph')} ({rate:.1f}/s), {_bucket_counts(buckets, new)}"
        head += f", {counted(progress.workers, 'worker')}, {self._clock()}"
        if (seconds := progress.seconds_since_newest(new)) is not None:
            head += f", last new bucket {seconds:.0f} s ago"
        rows = [f"  {one.id}  {one.framework}: {one.title}" for one in buckets[:_BUCKETS_SHOWN]]
        return [head, verdict_counts(progress), *mode_lines(progress), *self._worker_lines(), *rows]

    def _worker_lines(self) -> list[str]:
        """One for each of a few workers. Of many, how many do what."""
        activities = self._progress.activities
        if len(activities) > _WORKERS_SHOWN:
            verbs = Counter(activity.verb for activity in activities.values())
            return ["  workers: " + ", ".join(f"{count} {verb}" for verb, count in verbs.most_common())]
        return [f"  worker {at + 1}: {doing.verb} {doing.subject}" for at, doing in sorted(activities.items())]

    def _clock(self) -> str:
        left = self._progress.seconds_left
        if self._progress.started is None:
            done, waiting = len(self._progress.retests), self._progress.retests_left
            is_retesting = waiting or any(one.verb == "retesting" for one in self._progress.activities.values())
            return f"retesting ({done:,} done, {waiting:,} waiting)" if is_retesting else "starting"
        if left <= 0:
            return "finishing"
        minutes, seconds = divmod(round(self._progress.seconds if math.isinf(left) else left), 60)
        return f"{minutes}:{seconds:02} {'so far' if math.isinf(left) else 'left'}"
