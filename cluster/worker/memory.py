"""Keeps a worker within its budget of memory, by ending the fork servers that have been idle longest."""

from contextlib import suppress

import psutil

from fuzzer.targets.run.runner import Runners

# What a job may add: a fork server that starts, or runners that grow and a C++ compiler.
_HEADROOM = 1.25 * 2**30
# A mode and its baseline may each have one.
_ALWAYS_KEPT = 2


class MemoryKeeper:
    def __init__(self, budget: float) -> None:
        self._budget = budget

    def make_room(self) -> None:
        idle = Runners.by_last_use()[:-_ALWAYS_KEPT]
        worker = psutil.Process()
        while idle and bytes_with_children(worker) > self._budget - _HEADROOM:
            idle.pop(0).close()


def bytes_with_children(parent: psutil.Process) -> int:
    """Proportional set size, since a runner shares most of its pages with its fork server."""
    total = 0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
