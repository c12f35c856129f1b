"""Workers as plain processes on this machine, for a campaign without Ray."""

import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait

from cluster import PACKAGES_FOLDER
from cluster.messages import Event, Gone, InternalError, Notice, Ready, Task
from cluster.placement import MOST_FAILED_STARTS, Slot
from cluster.settings.model import Settings
from fuzzer.errors import DeviceError, MisfuseError
from fuzzer.targets.install.machine import visible_gpus
from oracles.investigate.records import KnownBug

_CLOSE_SECONDS = 3
_START = f"import sys; sys.path[0] = {PACKAGES_FOLDER!r}; from cluster.local.process import main; main()"


@dataclass
class _Member:
    process: subprocess.Popen[bytes]
    connection: Connection
    slot: Slot
    gpu: str  # as CUDA_VISIBLE_DEVICES names it, and empty for none
    is_ready: bool = False


class LocalPool:
    def __init__(self, settings: Settings, campaign: str, slots: Sequence[Slot]) -> None:
        self._settings, self._campaign = settings, campaign
        self._members: dict[int, _Member] = {}
        self._numbers = itertools.count()
        self._known: list[KnownBug] = []
        self._failed_starts: Counter[Slot] = Counter()
        gpus = itertools.cycle(visible_gpus())
        for slot in slots:
            self._start(slot, next(gpus) if slot.gpu_share else "")

    @property
    def size(self) -> int:
        return max(len(self._members), 1)

    def submit(self, worker: int, task: Task, seconds_left: float) -> None:
        _send(self._members[worker], (task, seconds_left))

    def teach(self, known: Sequence[KnownBug]) -> None:
        self._known += known
        for member in self._members.values():
            _send(member, list(known))

    def poll(self, timeout: float) -> Iterator[tuple[int, Event]]:
        readable = wait([member.connection for member in self._members.values()], timeout)
        for worker in [worker for worker, member in self._members.items() if member.connection in readable]:
            if worker in self._members:
                yield from self._next_event(worker)

    def close(self) -> None:
        self._end(list(self._members))

    def _start(self, slot: Slot, gpu: str) -> None:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno())],
                env={**os.environ, "CUDA_VISIBLE_DEVICES": gpu},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver, which then closes its workers
            )
        member = self._members[next(self._numbers)] = _Member(process, ours, slot, gpu)
        _send(member, (self._settings, self._campaign, slot.gpu_share))
        _send(member, self._known)

    def _next_event(self, worker: int) -> Iterator[tuple[int, Event]]:
        member = self._members[worker]
        try:
            event = member.connection.recv()
        except (EOFError, OSError):
            yield from self._replace(worker)
            return
        if isinstance(event, DeviceError):
            yield from self._retire(worker, event)
        elif isinstance(event, Exception):
            raise event
        else:
            if isinstance(event, Ready):
                member.is_ready = True
                del self._failed_starts[member.slot]
            yield worker, event

    def _replace(self, worker: int) -> Iterator[tuple[int, Event]]:
        member = self._members[worker]
        self._end([worker])
        why = f"a worker died with status {member.process.returncode}"
        yield worker, InternalError(f"{why}, and was replaced")
        yield worker, Gone()
        if not member.is_ready:
            self._failed_starts[member.slot] += 1
        if self._failed_starts[member.slot] < MOST_FAILED_STARTS:
            self._start(member.slot, member.gpu)
        elif self._members:
            yield worker, Notice("Workers keep dying as they start, so there are fewer.")
        else:
            raise MisfuseError(f"no worker can start: {why}")

    def _retire(self, worker: int, error: DeviceError) -> Iterator[tuple[int, Event]]:
        gpu = self._members[worker].gpu
        sharing = [number for number, member in self._members.items() if member.gpu == gpu]
        self._end(sharing)
        yield worker, Notice(f"Retired GPU {gpu}, which keeps failing its self-test: {error}")
        yield from ((number, Gone()) for number in sharing)
        if not self._members:
            raise error

    def _end(self, workers: Sequence[int]) -> None:
        """A worker ends by itself once its connection closes, and its runners end with it."""
        members, ends_at = [self._members.pop(worker) for worker in workers], time.monotonic() + _CLOSE_SECONDS
        for member in members:
            member.connection.close()
        for member in members:
            with suppress(subprocess.TimeoutExpired):
                member.process.wait(max(ends_at - time.monotonic(), 0))
            member.process.kill()
            member.process.wait()


def _send(member: _Member, message: object) -> None:
    """If the worker has died, the next poll finds that out."""
    with suppress(OSError):
        member.connection.send(message)
