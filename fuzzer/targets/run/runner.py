"""The runners of one fork server: sends them programs, limits them, and replaces them."""

import math
import select
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psutil

from fuzzer.graph.types import Array
from fuzzer.targets.child import protocol
from fuzzer.targets.faults import outside_signal
from fuzzer.targets.pulse import PULSE
from fuzzer.targets.run.fork_server import ForkServer

MEMORY_LIMIT = 4 * 2**30
# Compilers keep what they built, in memory and on disk. Runners are replaced before either gets large.
RECYCLE_AFTER_GROWTH = 2**29
RECYCLE_AFTER_SECONDS = 300
POLL_SECONDS = 0.25


class OutOfTime(Exception):
    """The caller's deadline passed. This says nothing about the program that was running."""


@dataclass
class Died(Exception):
    how: str  # "crash", "hang", "memory" (past its limit), or "killed" or "stopped" from outside
    status: int  # as subprocess gives it: minus the signal's number
    log: str
    program: int  # the one that was running, if the request had several


class _Stop(Exception):
    pass


class _Runner:
    def __init__(self, pid: int, channel: socket.socket, state: str) -> None:
        self.pid, self.channel, self.state = pid, channel, state
        self.first_memory = 0  # once its first program has loaded what all need, such as CUDA's libraries

    @cached_property
    def _process(self) -> psutil.Process:
        return psutil.Process(self.pid)

    def memory(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    def is_stopped(self) -> bool:
        """Whether it, or a compiler that it waits for, has been suspended."""
        try:
            process = psutil.Process(self.pid)
            return any(one.status() == psutil.STATUS_STOPPED for one in [process, *process.children(recursive=True)])
        except psutil.Error:
            return False


class Runners:
    """Runs programs one at a time. After a crash or a hang, the next program gets a new process.

    Programs that are screened have a runner of their own. So its short cuts never touch a stock run, and it stays
    warm while failures are confirmed in fresh ones.
    """

    def __init__(self, python: str, environment: Mapping[str, str], memory_limit: int = MEMORY_LIMIT) -> None:
        self.used_at = time.monotonic()
        self.memory_limit = memory_limit
        self.server = ForkServer(python, environment)
        self._prepared: dict[str, Any] = {}
        self._runners: dict[bool, _Runner] = {}  # by whether it screens
        self._busy_seconds = 0.0

    @property
    def alive(self) -> bool:
        return self.server.alive

    def prepare(self, source: str) -> Any:
        """Runs `source` once in the fork server, for all later runners to inherit. Gives its variable `answer`."""
        self.used_at = time.monotonic()
        if source not in self._prepared:
            self._retire_all()
            self._prepared[source] = self.server.execute(source)
        return self._prepared[source]

    @PULSE.waiting()
    def run(
        self,
        request: dict[str, Any],
        arrays: Sequence[Array],
        timeout: float,
        deadline: float = math.inf,
        *,
        screening: bool = False,
        state: str = "",
    ) -> tuple[dict[str, Any], list[Array]]:
        """Raises Died, or OutOfTime once `time.monotonic()` passes `deadline`.

        `state` names what the program does to its process. It shares a runner only with programs that do the same.
        """
        runner, started = self._runner(screening, state), time.monotonic()
        self.server.begin_request()
        try:
            protocol.send(runner.channel, request, arrays)
            reply = protocol.receive(lambda count: self._read(runner, count, started + timeout, deadline))
        except (EOFError, ConnectionError):
            raise self._died("crash", screening) from None
        except _Stop as stop:
            raise self._died(str(stop), screening) from None
        except BaseException:
            self.retire(screening=screening)
            raise
        self._recycle_if_worn(runner, time.monotonic() - started)
        return reply

    def retire(self, *, screening: bool = False) -> int:
        """Ends the current runner, if there is one, and gives its exit status. The next program starts afresh."""
        if (runner := self._runners.pop(screening, None)) is None:
            return 0
        with runner.channel:
            return self.server.end(runner.pid)

    def start_afresh(self) -> None:
        """Ends all runners, and removes what they have written."""
        self._retire_all()
        self.server.clear_work()
        self._busy_seconds = 0

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].channel.close()
        self.server.close()

    def _runner(self, screening: bool, state: str) -> _Runner:
        if screening in self._runners and self._runners[screening].state != state:
            self.retire(screening=screening)
        if screening not in self._runners:
            self._runners[screening] = _Runner(*self.server.fork(), state)
        return self._runners[screening]

    def _retire_all(self) -> None:
        for screening in list(self._runners):
            self.retire(screening=screening)

    def _read(self, runner: _Runner, count: int, hang_at: float, deadline: float) -> bytes:
        poller = select.poll()
        poller.register(runner.channel, select.POLLIN)
        while not poller.poll(POLL_SECONDS * 1000):
            now = time.monotonic()
            if now > deadline:
                raise OutOfTime
            if runner.memory() > self.memory_limit:
                raise _Stop("memory")
            if now > hang_at:
                raise _Stop("stopped" if runner.is_stopped() else "hang")
        return runner.channel.recv(count)

    def _died(self, how: str, screening: bool) -> Died:
        status = self.retire(screening=screening)
        if how == "crash" and outside_signal(status):
            how = "killed"
        return Died(how, status, self.server.log_text(), self.server.take_current_program())

    def _recycle_if_worn(self, runner: _Runner, seconds: float) -> None:
        self._busy_seconds += seconds
        memory = runner.memory()
        runner.first_memory = runner.first_memory or memory
        if self._busy_seconds > RECYCLE_AFTER_SECONDS or memory > runner.first_memory + RECYCLE_AFTER_GROWTH:
            self.start_afresh()
