"""The memory and the share of a GPU that some sessions have between them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakSet

import psutil

from fuzzer.targets.run.runner import MEMORY_LIMIT, Runners

# What a job may add: a fork server that starts, or runners that grow and a C++ compiler.
_HEADROOM = 1.25 * 2**30
# A mode and its baseline may each have a fork server.
_ALWAYS_KEPT = 2


class Resources:
    """Starts the sessions' fork servers, and keeps to its budget by ending those that have been idle longest."""

    def __init__(self, runner_bytes: int = MEMORY_LIMIT, total_bytes: float = math.inf, gpu_share: float = 1) -> None:
        self.runner_bytes, self._total_bytes, self.gpu_share = runner_bytes, total_bytes, gpu_share
        self.busy_seconds = 0.0  # the time that the sessions have spent waiting for programs
        self._started: WeakSet[Runners] = WeakSet()

    def start_runners(self, python: str, environment: Mapping[str, str]) -> Runners:
        self.make_room()
        runners = self.new_runners(python, environment)
        self._started.add(runners)
        return runners

    def new_runners(self, python: str, environment: Mapping[str, str]) -> Runners:
        return Runners(python, environment, self.runner_bytes)

    def make_room(self) -> None:
        """Ends idle fork servers. A session starts its own again when it next needs it."""
        if math.isinf(self._total_bytes):
            return
        idle = sorted((one for one in self._started if one.alive), key=lambda one: one.used_at)[:-_ALWAYS_KEPT]
        while idle and self._used_bytes() > self._total_bytes - _HEADROOM:
            idle.pop(0).close()

    def _used_bytes(self) -> int:
        """A fork server that another process started for this one counts too."""
        this = psutil.Process()
        total = bytes_with_children(this)
        for runners in self._started:
            with suppress(psutil.Error):
                if runners.alive and (server := psutil.Process(runners.server.pid)).ppid() != this.pid:
                    total += bytes_with_children(server)
        return total


def bytes_with_children(parent: psutil.Process) -> int:
    """Sums proportional set sizes, since a runner shares most of its pages with its fork server."""
    total = 0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
