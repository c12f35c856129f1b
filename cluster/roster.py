"""What an operator needs to know of each worker: where it is, what it does, and what has gone wrong there."""

import itertools
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cluster.messages import Activity, BatchStats, Done, Event, InternalError, Ready
from cluster.placement import Slot
from corpus.store.finding import Finding
from corpus.store.private_text import shareable_message
from corpus.store.workers import WorkerStatus

# These keep the logs of a long campaign small. The nodes of a spot market come and go all night.
MOST_LOG_ENTRIES = 40
MOST_VACANT_SLOTS = 200
LIVE_STATES = ("starting", "idle", "working")


@dataclass
class LogEntry:
    at: datetime
    worker: int
    text: str
    count: int = 1  # how often this text came in a row


@dataclass
class SlotRecord:
    """What is known of a slot. It outlives each worker there, so that restarts and errors add up."""

    number: int
    node: str
    worker: int  # the latest one there, counted from 1 as in messages
    gpu: str = ""
    state: str = "starting"  # one of LIVE_STATES, or else lost or retired
    activity: Activity | None = None
    heartbeat: datetime | None = None
    restarts: int = 0
    runs: int = 0
    last_error: str = ""
    last_error_at: datetime | None = None
    log: deque[LogEntry] = field(default_factory=lambda: deque(maxlen=MOST_LOG_ENTRIES))

    @property
    def task(self) -> str:
        return f"{self.activity.verb} {self.activity.subject}" if self.activity else ""


class Roster:
    """The supervisor keeps this up to date. Its text goes into the corpus, so what is private is taken out first."""

    def __init__(self, private_words: Sequence[str] = ()) -> None:
        self._private_words = private_words
        self._by_slot: dict[Slot, SlotRecord] = {}
        self._by_worker: dict[int, SlotRecord] = {}  # only those that are alive
        self._slot_numbers = itertools.count(1)

    @property
    def records(self) -> list[SlotRecord]:
        return list(self._by_slot.values())

    @property
    def has_gpus(self) -> bool:
        return any(slot.gpu_share for slot in self._by_slot)

    def note_start(self, worker: int, slot: Slot) -> None:
        if record := self._by_slot.get(slot):
            record.worker, record.state, record.heartbeat = worker + 1, "starting", None
            record.restarts += 1
        else:
            record = self._by_slot[slot] = SlotRecord(next(self._slot_numbers), slot.node.name, worker + 1)
        self._by_worker[worker] = record
        self._log(record, "Starting.")
        vacant = [slot for slot, record in self._by_slot.items() if record.state not in LIVE_STATES]
        for oldest in vacant[:-MOST_VACANT_SLOTS]:
            del self._by_slot[oldest]

    def note_heartbeat(self, worker: int, gpu: str) -> None:
        record = self._by_worker[worker]
        record.heartbeat, record.gpu = datetime.now(UTC), gpu

    def note_event(self, worker: int, event: Event) -> None:
        record = self._by_worker[worker]
        match event:
            case Ready() if record.state == "starting":
                record.state = "idle"
                self._log(record, "Ready.")
            case Activity():
                record.state, record.activity = "working", event
            case Done():
                record.state, record.activity = "idle", None
            case BatchStats():
                record.runs += event.verdicts.total()
            case Finding():
                self._log(record, f"Finding {event.id} in {event.target}:{event.mode} is {event.stage}.")
            case InternalError():
                self._note_error(record, event.message)
            case logging.LogRecord():
                self._log(record, event.getMessage())

    def note_end(self, worker: int, state: str, cause: str) -> None:
        record = self._by_worker.pop(worker)
        if record.activity:
            self._log(record, f"Its last task was {record.task}.")
        record.state, record.activity = state, None
        self._note_error(record, cause)

    def rows(self, campaign: str, run: int) -> list[WorkerStatus]:
        now = datetime.now(UTC)
        return [
            WorkerStatus(
                campaign=campaign,
                run=run,
                slot=record.number,
                worker=record.worker,
                node=record.node,
                gpu=record.gpu,
                state=record.state,
                task=record.task,
                heartbeat=record.heartbeat,
                restarts=record.restarts,
                runs=record.runs,
                last_error=record.last_error,
                log=list(map(vars, record.log)),
                at=now,
            )
            for record in self._by_slot.values()
        ]

    def _note_error(self, record: SlotRecord, message: str) -> None:
        self._log(record, message)
        record.last_error, record.last_error_at = InternalError(record.log[-1].text).cause, record.log[-1].at

    def _log(self, record: SlotRecord, message: str) -> None:
        entry = LogEntry(datetime.now(UTC), record.worker, shareable_message(message, self._private_words))
        if record.log and (record.log[-1].worker, record.log[-1].text) == (entry.worker, entry.text):
            entry.count += record.log.pop().count
        record.log.append(entry)
