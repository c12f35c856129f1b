"""A worker's budget of memory."""

import sys
from contextlib import closing

import pytest

from cluster.jobs import FuzzJob, TargetModes
from cluster.messages import BatchStats, Evicted, InternalError
from cluster.settings.model import Settings
from cluster.worker import Worker


@pytest.mark.parametrize(("gibibytes", "evicts"), [(0.25, True), (100, False)])
def test_idle_fork_servers_are_evicted_and_start_again_when_needed(gibibytes, evicts):
    builds = dict.fromkeys("abcd", sys.executable)
    targets = [f"canary@{name}:clean" for name in builds]
    settings = Settings.checked(
        seed=1, graphs=10, targets=targets, builds=builds, limits={"worker_memory_gib": gibibytes}
    )
    with closing(Worker(settings, "test")) as worker:
        events = list(worker.prepare())
        for at in (0, 1, 2, 3, 0):
            events += worker.work(FuzzJob(range(2), (TargetModes(at, ("clean",)),)), 60)
        alive = [runners for runners in worker._targets.resources._started if runners.alive]
        assert (len(alive), Evicted(0) in events) == ((3, True) if evicts else (4, False))
    assert not any(isinstance(event, InternalError) for event in events)
    assert sum(event.verdicts["canary@a", "clean", "ok"] for event in events if isinstance(event, BatchStats)) == 4
