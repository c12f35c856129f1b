"""A campaign's counters in Ray's metrics. Import this only once Ray is set up."""

from ray.util.metrics import Counter, Gauge

from cluster.messages import BatchStats, Event, InternalError
from cluster.progress import Progress
from corpus.store.finding import Finding


class Metrics:
    def __init__(self, campaign: str, progress: Progress) -> None:
        self._progress, self._tags = progress, {"campaign": campaign}
        self._verdicts = Counter("misfuse_verdicts", "Graphs judged", ("campaign", "target", "mode", "verdict"))
        self._findings = Counter("misfuse_findings", "Findings stored", ("campaign", "target", "stage"))
        self._troubles = Counter("misfuse_troubles", "Faults that were no framework's", ("campaign",))
        self._graphs = Gauge("misfuse_graphs", "Distinct graphs judged in this run", ("campaign",))
        self._workers = Gauge("misfuse_workers", "Workers that are ready", ("campaign",))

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
