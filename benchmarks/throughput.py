"""Graphs for each CPU second in every optimised mode, and the share of that CPU which the framework has.

Usage: python benchmarks/throughput.py [TARGET...]

This is a worker's loop without Ray: it generates, runs the baseline and the mode, and judges. It follows no failure up.
"""

import math
import sys
import time
from contextlib import closing
from unittest import mock

import psutil
from harness import cpu_seconds, table

from cluster.messages import BatchStats, Block, TargetModes
from cluster.settings.model import Settings
from cluster.worker import Worker
from cluster.worker.triage import Triage

LEAST_SECONDS = 5


def row(worker, target, mode):
    list(worker.work(Block(range(-1, 0), (TargetModes(0, (mode.name,)),)), math.inf))  # which starts the mode
    size, first, graphs, started = max(2 * mode.pack, 8), 0, set(), time.monotonic()
    before = cpu_seconds(psutil.Process())
    while time.monotonic() - started < LEAST_SECONDS:
        events = list(worker.work(Block(range(first, first + size), (TargetModes(0, (mode.name,)),)), math.inf))
        graphs.update(*(event.graphs for event in events if isinstance(event, BatchStats)))
        first += size
    theirs, ours = (now - then for now, then in zip(cpu_seconds(psutil.Process()), before, strict=True))
    return [f"{target.name}:{mode.name}", f"{len(graphs) / (theirs + ours):.2g}", f"{theirs / (theirs + ours):.0%}"]


def rows(target):
    settings = Settings(seed=0, targets=[target], graphs=1)
    [wanted] = settings.wanted
    with closing(Worker(settings, "throughput")) as worker, mock.patch.object(Triage, "follow_up", lambda *_: ()):
        *_, ready = worker.prepare()
        modes = [mode for mode in wanted.framework.modes if mode.name in ready.targets[0].modes]
        return [row(worker, wanted, mode) for mode in modes if mode is not wanted.framework.baseline_of(mode)]


def main():
    targets = sys.argv[1:] or [target.name for target in Settings(seed=0).wanted]
    table(["Mode", "Graphs a CPU second", "Framework's share"], [one for target in targets for one in rows(target)])


if __name__ == "__main__":
    main()
