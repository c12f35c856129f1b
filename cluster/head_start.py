"""Imports the frameworks while the embedded Ray starts, since each of the two takes seconds.

The driver starts a fork server for each worker to come. A worker that needs such a server asks for one first, over a
socket in a folder that only this user can enter. The server then ends with that worker, like any other.
"""

import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection
from multiprocessing.reduction import recv_handle, send_handle
from socketserver import ThreadingUnixStreamServer

from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.framework import Mode
from fuzzer.targets.pulse import PULSE
from fuzzer.targets.run.resources import Resources
from fuzzer.targets.run.runner import Runners
from fuzzer.targets.run.scratch import SHORT_PARENT, Scratch
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed

# It holds the path of the driver's socket, in the environment of a worker.
ADDRESS_VARIABLE = "MISFUSE_HEAD_START"
# A fork server that no worker has taken by then only wastes memory.
_UNCLAIMED_SECONDS = 120
_POLL_SECONDS = 0.1

_Key = tuple[str, dict[str, str]]  # an interpreter, and the variables that its fork server was given


@dataclass(eq=False)
class _Spare:
    key: _Key
    runners: Runners
    importing: threading.Thread


@contextmanager
def head_start(wanted: Sequence[tuple[Installed, Mode]]) -> Iterator[dict[str, str]]:
    """Starts a fork server for each of these modes. Gives the variables that let a worker find them."""
    scratch, spares = Scratch("spares-", SHORT_PARENT), _Spares()
    address = str(scratch.path / "socket")
    server = ThreadingUnixStreamServer(address, lambda request, *_: spares.answer(request))  # type: ignore[arg-type]
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
    expiry = threading.Timer(_UNCLAIMED_SECONDS, spares.close)
    expiry.daemon = True
    expiry.start()
    try:
        for target, mode in wanted:
            with suppress(InputError, MisfuseError):  # a worker will meet the same error, and report it
                spares.start(target, mode)
        yield {ADDRESS_VARIABLE: address}
    finally:
        expiry.cancel()
        server.shutdown()
        server.server_close()
        spares.close()
        scratch.remove()


class _Spares:
    """The driver's fork servers that no worker has taken yet."""

    def __init__(self) -> None:
        self._spares: list[_Spare] = []
        self._lock = threading.Lock()

    def start(self, target: Installed, mode: Mode) -> None:
        """The process starts at once, since Ray is about to change the environment. A thread waits for its imports."""
        session = Session(target)
        environment = session.environment_for(mode)
        runners = session.runners_for(mode)

        def import_framework() -> None:
            try:
                session.prepared(runners, mode)
            except (InputError, MisfuseError, OSError):
                runners.close()

        spare = _Spare((target.python, environment), runners, threading.Thread(target=import_framework, daemon=True))
        spare.importing.start()
        with self._lock:
            self._spares.append(spare)

    def answer(self, request: socket.socket) -> None:
        """Hands a worker the fork server that it asks for, or else hangs up."""
        with suppress(EOFError, OSError), Connection(request.detach()) as worker:
            if spare := self._take(worker.recv()):
                spare.importing.join()
                if spare.runners.alive:
                    _hand_over(spare.runners, worker)

    def _take(self, key: _Key) -> _Spare | None:
        with self._lock:
            spare = next((spare for spare in self._spares if spare.key == key), None)
            if spare:
                self._spares.remove(spare)
            return spare

    def close(self) -> None:
        with self._lock:
            spares, self._spares = self._spares, []
        for spare in spares:
            spare.runners.server.kill()
            spare.importing.join()
            spare.runners.close()


def _hand_over(runners: Runners, worker: Connection) -> None:
    """The driver stays the server's parent, so only it can learn the exit status. It passes that on."""
    with runners.server.detached() as (control, process):
        with control:
            worker.send((runners, process.pid))
            send_handle(worker, control.fileno(), 0)
        worker.send(process.wait())


class _AdoptedProcess:
    """Stands in for the `Popen` of a fork server that is the driver's child."""

    def __init__(self, pid: int, driver: Connection) -> None:
        self.pid, self._driver = pid, driver
        self.returncode: int | None = None

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not self._driver.poll(timeout):
                raise subprocess.TimeoutExpired("a fork server", timeout or 0)
            self.returncode = 0  # if the driver has gone, so has the campaign
            with suppress(EOFError, OSError), self._driver:
                self.returncode = self._driver.recv()
        return self.returncode


class WorkerResources(Resources):
    """Takes a fork server from the driver, if that has one to spare."""

    def new_runners(self, python: str, environment: Mapping[str, str]) -> Runners:
        if address := os.environ.get(ADDRESS_VARIABLE):
            with suppress(EOFError, OSError):
                return self._adopted(address, (python, dict(environment)))
        return super().new_runners(python, environment)

    def _adopted(self, address: str, key: _Key) -> Runners:
        driver = Client(address)
        driver.send(key)
        runners: Runners
        with PULSE.waiting():
            runners, pid = driver.recv()
        runners.server.attach(socket.socket(fileno=recv_handle(driver)), _AdoptedProcess(pid, driver))
        runners.memory_limit = self.runner_bytes
        return runners
