"""misfuse's end of a runner process (child/ is the other): starts it, limits it, and replaces it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fuzzer.errors import MisfuseError
from fuzzer.graph.types import Array
from fuzzer.targets.child import protocol, start
from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.run.scratch import Scratch

MEMORY_LIMIT = 4 * 2**30
# Compilers keep what they built, in memory and on disk. A runner is replaced before either gets large.
RECYCLE_AFTER_GROWTH = 2**30
RECYCLE_AFTER_SECONDS = 300
PREPARE_SECONDS = 600
POLL_SECONDS = 0.25


class OutOfTime(Exception):
    """The caller's deadline passed. This says nothing about the program that was running."""


@dataclass
class Died(Exception):
    how: str  # "crash", "hang" or "memory"
    status: int  # as subprocess gives it: minus the signal's number
    log: str


class _Stop(Exception):
    pass


class Runner:
    """Runs programs one at a time. After a crash or a hang, the next program gets a new process."""

    def __init__(self, python: str, environment: Mapping[str, str], memory_limit: int = MEMORY_LIMIT) -> None:
        self._memory_limit = memory_limit
        self._folder = Scratch()
        self._scratch = self._folder.path
        self._work = self._scratch / "work"
        self._work.mkdir()
        self._log = self._scratch / "log"
        self._prepared: dict[str, Any] = {}
        self._permanent: set[Path] = set()  # what the fork server itself wrote to the work folder, and counts on
        self._channel: socket.socket | None = None
        self._busy_seconds = 0.0
        self.state: str | None = None  # what the programs so far have done to the current runner, if that matters
        self._control, theirs = socket.socketpair()
        folders = {"MISFUSE_SCRATCH": str(self._work), "MISFUSE_CACHE": str(cache_dir())}
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        with theirs, self._log.open("ab") as log:
            self._fork_server = subprocess.Popen(
                [python, start.__file__, str(theirs.fileno()), str(self._scratch)],
                env={**inherited, **folders, **environment},
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                # Ctrl-C in a terminal must not reach a runner, where it would look like a crash.
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._fork_server.poll() is None

    def prepare(self, source: str) -> Any:
        """Runs `source` once in the fork server, for all later runners to inherit. Gives its variable `answer`."""
        if source not in self._prepared:
            self.retire()
            self._clear_work()
            reply = self._ask_fork_server({"prepare": source})
            self._permanent = set(self._work.rglob("*"))
            if "error" in reply:
                raise MisfuseError(reply["error"].strip())
            self._prepared[source] = reply["answer"]
        return self._prepared[source]

    def run(
        self, request: dict[str, Any], arrays: Sequence[Array], timeout: float, deadline: float | None = None
    ) -> tuple[dict[str, Any], list[Array]]:
        """Raises Died, or OutOfTime once `time.monotonic()` passes `deadline`."""
        channel = self._channel or self._fork()
        started = time.monotonic()
        os.truncate(self._log, 0)
        try:
            protocol.send(channel, request, arrays)
            reply = protocol.receive(lambda count: self._read(channel, count, started + timeout, deadline))
        except (EOFError, ConnectionError):
            raise self._died("crash") from None
        except _Stop as stop:
            raise self._died(str(stop)) from None
        except BaseException:
            self.retire()
            raise
        self._recycle_if_worn(time.monotonic() - started)
        return reply

    def retire(self) -> int:
        """Ends the current runner, if there is one, and gives its exit status. The next program starts afresh."""
        if self._channel is None:
            return 0
        channel, self._channel = self._channel, None
        with channel:
            return int(self._ask_fork_server({})["status"])

    def close(self) -> None:
        self._control.close()
        if self._channel is not None:
            self._channel.close()
        try:
            self._fork_server.wait(2)
        except subprocess.TimeoutExpired:  # still importing, so it has no runner yet
            os.killpg(self._fork_server.pid, signal.SIGKILL)
            self._fork_server.wait()
        self._folder.remove()

    def _fork(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = psutil.Process(self._ask_fork_server({}, theirs)["pid"])
        self._first_memory = self._memory()
        self._channel = ours
        return ours

    def _ask_fork_server(self, request: dict[str, Any], pass_on: socket.socket | None = None) -> dict[str, Any]:
        try:
            self._control.settimeout(PREPARE_SECONDS)
            protocol.send(self._control, request)
            if pass_on is not None:
                socket.send_fds(self._control, [b"."], [pass_on.fileno()])
            return protocol.receive(self._control.recv)[0]
        except (EOFError, OSError):
            log = self._log_text()
            self._kill_orphan()
            self.close()
            raise MisfuseError(f"the process that starts runners ended or stopped answering\n{log}".strip()) from None

    def _kill_orphan(self) -> None:
        with contextlib.suppress(AttributeError, psutil.Error):
            self._process.kill()

    def _read(self, channel: socket.socket, count: int, hang_at: float, deadline: float | None) -> bytes:
        poller = select.poll()
        poller.register(channel, select.POLLIN)
        while not poller.poll(POLL_SECONDS * 1000):
            now = time.monotonic()
            if deadline is not None and now > deadline:
                raise OutOfTime
            if self._memory() > self._memory_limit:
                raise _Stop("memory")
            if now > hang_at:
                raise _Stop("hang")
        return channel.recv(count)

    def _died(self, how: str) -> Died:
        status = self.retire()
        # No program kills itself with SIGKILL: that is the kernel out of memory, or an operator.
        return Died("memory" if how == "crash" and status == -signal.SIGKILL else how, status, self._log_text())

    def _memory(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    def _recycle_if_worn(self, seconds: float) -> None:
        self._busy_seconds += seconds
        if self._busy_seconds > RECYCLE_AFTER_SECONDS or self._memory() > self._first_memory + RECYCLE_AFTER_GROWTH:
            self.retire()
            self._clear_work()
            self._busy_seconds = 0

    def _clear_work(self) -> None:
        for path in sorted(set(self._work.rglob("*")) - self._permanent, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def _log_text(self) -> str:
        try:
            return self._log.read_bytes()[-8000:].decode(errors="replace")
        except OSError:
            return ""
