"""One campaign from start to end, on an embedded Ray."""

import os
import signal
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psutil

from cluster.coordinator import Coordinator
from cluster.embedded import embedded_ray
from cluster.messages import Event
from cluster.progress import Progress
from cluster.settings import Settings
from corpus.store import Corpus
from fuzzer.targets.machine import gpu_count
from fuzzer.targets.runner import SCRATCH_PARENT
from fuzzer.targets.target import Installed


def worker_count(settings: Settings, targets: Sequence[Installed]) -> int:
    """Unless told: one for each GPU, or else one for each core as far as memory allows."""
    if settings.workers:
        return settings.workers
    if _gpus(targets):
        return _gpus(targets)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    needed = 2**30 * sum(target.framework.gibibytes for target in targets)
    return max(1, min(cores, int(psutil.virtual_memory().available / needed)))


def _gpus(targets: Sequence[Installed]) -> int:
    return gpu_count() if any(target.device == "cuda" for target in targets) else 0


def run_campaign(
    settings: Settings,
    targets: Sequence[Installed],
    corpus: Corpus,
    progress: Progress,
    watch: Callable[[Event | None], None],
) -> None:
    campaign = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-seed{settings.seed}-{uuid.uuid4().hex[:4]}"
    workers, gpus = worker_count(settings, targets), _gpus(targets)
    scratch = tempfile.TemporaryDirectory(prefix="misfuse-runners-", ignore_cleanup_errors=True)
    with scratch, embedded_ray(workers, gpus) as users_own, _stopping_gently(progress):
        from cluster.actors import RayPool

        environment = {**users_own, SCRATCH_PARENT: scratch.name}
        with closing(RayPool(workers, gpus, settings, targets, campaign, environment)) as pool:
            pool.prepare(lambda: progress.interrupted)
            Coordinator(settings, targets, corpus, campaign, progress).run(pool, watch)


@contextmanager
def _stopping_gently(progress: Progress) -> Iterator[None]:
    """Ctrl-C only sets a flag, so it cannot fall in the middle of storing a finding."""

    def stop(*_: object) -> None:
        progress.interrupted = True

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
