"""Starts workers, watches them, and replaces or retires them. A transport carries their messages."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cluster.jobs import Job
from cluster.messages import BatchStats, Event, Gone, InternalError, Order, Ready, Report, WorkerDied
from cluster.placement import Machine, Slot, slots_for
from cluster.roster import Roster
from cluster.settings.model import Settings
from fuzzer.errors import DeviceError, MisfuseError
from fuzzer.log import log
from oracles.investigate.records import KnownBug

CHECK_EVERY_SECONDS = 2
# A worker reports at least this often, from a thread that does nothing else.
REPORT_SECONDS = 5
# A worker that sends no report for this long has been suspended.
SILENT_SECONDS = 60
# A worker that spends this long in misfuse's own code, with no result and no request to a framework, is stuck.
STUCK_SECONDS = 600
# A slot is given up once this many workers in a row have died there before they were ready.
MOST_FAILED_STARTS = 5


class Transport(Protocol):
    """Runs each worker's `Service` in a process somewhere. It knows workers by their numbers."""

    def nodes(self) -> Sequence[Machine]:
        """Gives the machines that are there now."""

    def start(self, worker: int, slot: Slot, arguments: tuple[Any, ...]) -> None:
        """Starts a `Service` with these arguments."""

    def gpu_of(self, worker: int) -> str | None:
        """Gives the id of the worker's GPU, which is empty if it has none. None means that it has no place yet."""

    def send(self, worker: int, order: Order) -> None:
        """Does not wait for the worker, which may be dead or suspended."""

    def receive(self, timeout: float) -> Iterable[tuple[int, Report]]:
        """Gives the reports that have come. The last report of a worker that has died holds `WorkerDied`."""

    def end(self, workers: Sequence[int]) -> None:
        """Gives the workers a moment to remove their scratch folders, and then kills them."""


@dataclass
class _Member:
    slot: Slot
    gpu: str | None = None
    has_reported: bool = False
    is_ready: bool = False
    silent_seconds: float = 0
    stuck_seconds: float = 0


class Supervisor:
    """Workers come and go. Each has a number that is never used again."""

    def __init__(self, settings: Settings, campaign: str, transport: Transport, roster: Roster) -> None:
        self._settings, self._campaign, self._transport, self._roster = settings, campaign, transport, roster
        self._members: dict[int, _Member] = {}
        # A retired worker keeps its slot and its share of a GPU, so that no other worker gets them.
        self._retired: dict[int, Slot] = {}
        self._lost: list[int] = []  # the workers that have yet to be ended
        self._numbers = itertools.count()
        self._known: dict[KnownBug, None] = {}
        self._failed_starts: Counter[Slot] = Counter()
        self._has_judged = False
        self._checked_at = -float("inf")

    @property
    def size(self) -> int:
        """The number of workers, with those that are still starting."""
        return max(len(self._members), 1)

    def submit(self, worker: int, job: Job, seconds_left: float) -> None:
        self._transport.send(worker, (job, seconds_left))

    def teach(self, known: Sequence[KnownBug]) -> None:
        """Adds to what every worker knows, even one that is busy or yet to come."""
        if news := [bug for bug in known if bug not in self._known]:
            self._known |= dict.fromkeys(news)
            for worker in self._members:
                self._transport.send(worker, news)

    def poll(self, timeout: float) -> Iterator[tuple[int, Event]]:
        if time.monotonic() - self._checked_at > CHECK_EVERY_SECONDS:
            self._checked_at = time.monotonic()
            yield from self._watch()
            yield from self._follow_nodes()
        for worker, report in self._transport.receive(timeout):
            yield from self._read(worker, report)

    def close(self) -> None:
        self._transport.end([*self._members, *self._retired, *self._lost])

    def _watch(self) -> Iterator[tuple[int, Event]]:
        """Replaces the workers that are suspended or stuck.

        This counts its own calls and not the clock's time, so a pause of the driver is not held against the workers.
        """
        for worker, member in list(self._members.items()):
            if member.has_reported:
                member.silent_seconds += CHECK_EVERY_SECONDS
            if member.has_reported or self._transport.gpu_of(worker) is not None:
                member.stuck_seconds += CHECK_EVERY_SECONDS
            name = f"worker {worker + 1}{member.slot.node.suffix}"
            if member.silent_seconds > SILENT_SECONDS:
                yield from self._lose(worker, f"{name} did not answer for {SILENT_SECONDS} seconds")
            elif member.stuck_seconds > STUCK_SECONDS:
                yield from self._lose(worker, f"{name} was stuck in misfuse's own code for {STUCK_SECONDS} seconds")

    def _follow_nodes(self) -> Iterator[tuple[int, Event]]:
        """Drops the workers of nodes that have gone, and starts a worker in each free slot."""
        nodes = self._transport.nodes()
        for worker, member in list(self._members.items()):
            if member.slot.node not in nodes:
                yield from self._lose(worker, "a worker was lost with its node", is_replaced=False)
        # Ending waits for workers that may never answer. So all that were lost together share one wait.
        self._transport.end(self._lost)
        self._lost = []
        given_up = [slot for slot, count in self._failed_starts.items() if count >= MOST_FAILED_STARTS]
        taken = [*(member.slot for member in self._members.values()), *self._retired.values(), *given_up]
        for slot in slots_for(nodes, self._settings, [slot for slot in taken if slot.node in nodes]):
            worker = next(self._numbers)
            self._transport.start(worker, slot, (self._settings, self._campaign, slot.gpu_share, REPORT_SECONDS))
            self._members[worker] = _Member(slot)
            self._roster.note_start(worker, slot)
            self._transport.send(worker, list(self._known))

    def _read(self, worker: int, report: Report) -> Iterator[tuple[int, Event]]:
        if (member := self._members.get(worker)) is None:
            return
        if member.gpu is None:
            member.gpu = self._transport.gpu_of(worker)
        self._roster.note_heartbeat(worker, member.gpu or "")
        member.has_reported, member.silent_seconds = True, 0
        if report.is_advancing:
            member.stuck_seconds = 0
        for message in report.messages:
            if isinstance(message, WorkerDied):
                yield from self._lose(worker, str(message))
                return
            if isinstance(message, Exception):
                yield from self._retire(worker, message)
                return
            if isinstance(message, Ready):
                member.is_ready = True
                del self._failed_starts[member.slot]
            if isinstance(message, BatchStats) and message.verdicts:
                self._has_judged = True
            self._roster.note_event(worker, message)
            yield worker, message

    def _lose(self, worker: int, cause: str, *, is_replaced: bool = True) -> Iterator[tuple[int, Event]]:
        """Gives a worker up. The next check ends it, and starts another in its slot if its node is still there."""
        member = self._members.pop(worker)
        self._lost.append(worker)
        self._roster.note_end(worker, "lost", cause)
        yield worker, InternalError(f"{cause}, and was replaced" if is_replaced else cause)
        yield worker, Gone()
        if not member.is_ready:
            self._failed_starts[member.slot] += 1
        if self._failed_starts[member.slot] >= MOST_FAILED_STARTS:
            self._raise_if_none_remain(MisfuseError(f"no worker can start: {cause}"))
            log.warning(
                f"Workers{member.slot.node.suffix} keep dying as they start, so the campaign goes on with fewer."
            )

    def _retire(self, worker: int, error: Exception) -> Iterator[tuple[int, Event]]:
        """Takes a worker out of the campaign for good, and with it all workers that share its faulty GPU.

        Any other error is the user's to mend, and ends the campaign unless a cluster is at work already.
        """
        node, leaving = self._members[worker].slot.node, [worker]
        if isinstance(error, DeviceError):
            gpu = self._transport.gpu_of(worker)
            neighbours = [number for number, member in self._members.items() if member.slot.node == node]
            leaving = [number for number in neighbours if self._transport.gpu_of(number) == gpu]
            log.warning(f"Retired GPU {gpu}{node.suffix}, which keeps failing its self-test: {error}")
        elif self._may_get_nodes:
            log.warning(f"Node {node.name} gets no work: {error}")
        else:
            self._roster.note_end(worker, "retired", str(error))
            raise type(error)(f"on node {node.name}: {error}") if self._settings.address else error
        for number in leaving:
            self._retired[number] = self._members.pop(number).slot
            self._roster.note_end(number, "retired", str(error))
            self._transport.send(number, None)
            yield number, Gone()
        self._raise_if_none_remain(error)

    @property
    def _may_get_nodes(self) -> bool:
        """A cluster that has judged a graph is set up rightly, so it is worth waiting for its next node."""
        return bool(self._settings.address) and self._has_judged

    def _raise_if_none_remain(self, error: Exception) -> None:
        if not self._members and not self._may_get_nodes:
            raise error
