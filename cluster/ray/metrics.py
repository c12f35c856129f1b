"""A campaign's counters in Ray's metrics. Import this only once Ray is set up."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from ray.util.metrics import Counter, Gauge

from cluster.messages import BatchStats, Event, InternalError
from cluster.progress import Progress
from cluster.roster import LIVE_STATES, SlotRecord
from corpus.store.finding import Finding

_WORKERS_EVERY_SECONDS = 5
_LONGEST_LABEL = 120
_PLACE = ("campaign", "slot", "node", "gpu")
# By the end of its name: each gauge's description, and the labels that it has besides the worker's place.
_WORKER_GAUGES = {
    "up": ("1 while the slot has a worker", ()),
    "heartbeat_seconds": ("Seconds since the worker last reported", ()),
    "restarts": ("Workers that were replaced in this slot", ()),
    "runs": ("Verdicts that this slot's workers have given", ()),
    "task": ("1 for what the worker is doing", ("task",)),
    "last_error": ("When the slot's last error happened, in Unix time", ("error",)),
}
Labels = tuple[tuple[str, str], ...]


class Metrics:
    def __init__(self, campaign: str, progress: Progress) -> None:
        self._progress, self._tags = progress, {"campaign": campaign}
        self._verdicts = Counter("misfuse_verdicts", "Graphs judged", ("campaign", "target", "mode", "verdict"))
        self._findings = Counter("misfuse_findings", "Findings stored", ("campaign", "target", "stage"))
        self._troubles = Counter("misfuse_troubles", "Faults that were no framework's", ("campaign",))
        self._graphs = Gauge("misfuse_graphs", "Distinct graphs judged in this run", ("campaign",))
        self._workers = Gauge("misfuse_workers", "Workers that are ready", ("campaign",))
        self._worker_gauges = {
            name: Gauge(f"misfuse_worker_{name}", description, (*_PLACE, *labels))
            for name, (description, labels) in _WORKER_GAUGES.items()
        }
        self._worker_series: set[tuple[str, Labels]] = set()
        self._workers_set_at = -float("inf")

    def watch(self, event: Event | None) -> None:
        match event:
            case BatchStats():
                for (target, mode, verdict), count in event.verdicts.items():
                    self._verdicts.inc(count, {**self._tags, "target": target, "mode": mode, "verdict": verdict})
            case Finding():
                self._findings.inc(1, {**self._tags, "target": event.target, "stage": event.stage})
            case InternalError():
                self._troubles.inc(1, self._tags)
            case None:
                self._graphs.set(self._progress.done, self._tags)
                self._workers.set(self._progress.workers, self._tags)
                if time.monotonic() - self._workers_set_at > _WORKERS_EVERY_SECONDS:
                    self._set_worker_gauges()

    def _set_worker_gauges(self) -> None:
        """A series that no longer holds, such as a worker's earlier task, is set to 0."""
        values = {
            (name, (*_place_of(record), *labels)): value
            for record in self._progress.roster.records
            for name, labels, value in _values_of(record)
        }
        for (name, labels), value in (dict.fromkeys(self._worker_series, 0.0) | values).items():
            self._worker_gauges[name].set(value, {**self._tags, **dict(labels)})
        self._worker_series, self._workers_set_at = set(values), time.monotonic()


def _place_of(record: SlotRecord) -> Labels:
    return ("slot", str(record.number)), ("node", record.node or "local"), ("gpu", record.gpu or "none")


def _values_of(record: SlotRecord) -> Iterator[tuple[str, Labels, float]]:
    yield "up", (), float(record.state in LIVE_STATES)
    yield "restarts", (), record.restarts
    yield "runs", (), record.runs
    yield "task", (("task", record.activity.verb if record.activity else record.state),), 1
    if record.heartbeat:
        yield "heartbeat_seconds", (), (datetime.now(UTC) - record.heartbeat).total_seconds()
    if record.last_error_at:
        yield "last_error", (("error", record.last_error[:_LONGEST_LABEL]),), record.last_error_at.timestamp()
