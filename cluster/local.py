"""The transport for a campaign without Ray: workers are plain processes on this machine."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Any

from cluster import PACKAGES_FOLDER
from cluster.messages import Order, Report, WorkerDied
from cluster.placement import Machine, Slot
from cluster.service import Service
from cluster.tuning import tune_process
from fuzzer.targets.emit.program import ONE_THREAD
from fuzzer.targets.install.machine import visible_gpus

_CLOSE_SECONDS = 3
# Unlike `multiprocessing`, this imports nothing from the user's working folder, which may have a `corpus.py`.
_START = f"import sys; sys.path[0] = {PACKAGES_FOLDER!r}; from cluster.local import serve; serve()"


@dataclass
class _Child:
    process: subprocess.Popen[bytes]
    connection: Connection
    sender: ThreadPoolExecutor


class LocalTransport:
    """Threads do the sending and the receiving, since either blocks while a worker is suspended."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._visible_gpus = machine, visible_gpus()
        self._children: dict[int, _Child] = {}
        self._gpus: dict[int, str] = {}
        self._reports: SimpleQueue[tuple[int, Report]] = SimpleQueue()

    def nodes(self) -> list[Machine]:
        return [self._machine]

    def start(self, worker: int, slot: Slot, arguments: tuple[Any, ...]) -> None:
        self._gpus[worker] = self._visible_gpus[slot.number % len(self._visible_gpus)] if slot.gpu_share else ""
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno())],
                env={**os.environ, **ONE_THREAD, "CUDA_VISIBLE_DEVICES": self._gpus[worker]},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver, which then closes its workers
            )
        child = self._children[worker] = _Child(process, ours, ThreadPoolExecutor(1))
        threading.Thread(target=self._collect, args=(worker, child), daemon=True).start()
        self.send(worker, arguments)

    def gpu_of(self, worker: int) -> str:
        return self._gpus[worker]

    def send(self, worker: int, order: Order | tuple[Any, ...]) -> None:
        """A send fails only if the worker has died, and `receive` then says so."""
        child = self._children[worker]
        child.sender.submit(child.connection.send_bytes, pickle.dumps(order))

    def receive(self, timeout: float) -> Iterator[tuple[int, Report]]:
        with suppress(Empty):
            yield self._reports.get(timeout=timeout)
        for _ in range(self._reports.qsize()):
            yield self._reports.get()

    def end(self, workers: Sequence[int]) -> None:
        for worker in workers:
            self.send(worker, None)
        ends_at = time.monotonic() + _CLOSE_SECONDS
        for child in map(self._children.pop, workers):
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(ends_at - time.monotonic(), 0))
            child.process.kill()
            child.process.wait()
            child.sender.shutdown()

    def _collect(self, worker: int, child: _Child) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._reports.put((worker, child.connection.recv()))
        self._reports.put((worker, Report([WorkerDied(f"a worker died with status {child.process.wait()}")])))


def serve() -> None:
    """The main function of a worker's process."""
    tune_process()
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    with suppress(EOFError, ConnectionError):
        service = Service(*connection.recv())
        listener = threading.Thread(target=_listen, args=(connection, service), daemon=True)
        listener.start()
        with suppress(ConnectionError):
            while True:
                connection.send(service.report())
        listener.join()


def _listen(connection: Connection, service: Service) -> None:
    """Ends the process once the driver says so, or has died."""
    try:
        for order in iter(connection.recv, None):
            service.receive(order)
    finally:
        try:
            service.receive(None)
        finally:
            os._exit(0)
