"""One run of a campaign from start to end, on an embedded Ray or the user's own."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import psutil

from cluster.coordinator import Coordinator
from cluster.journal import Journal
from cluster.messages import Event
from cluster.progress import Progress
from cluster.ray.embedded import Environment, embedded_ray
from cluster.ray.placement import Machine, slots_on
from cluster.ray.remote import joined_ray
from cluster.settings.model import Settings
from fuzzer.targets.install.machine import gpu_count
from fuzzer.targets.run.scratch import remove_abandoned


def this_machine(settings: Settings) -> Machine:
    """--workers may ask for more than there are cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    uses_gpu = settings.device != "cpu" and any("cuda" in one.framework.baseline.devices for one in settings.wanted)
    return Machine("", "", settings.workers or cores, gpu_count() * uses_gpu, psutil.virtual_memory().available)


def local_workers(settings: Settings) -> int:
    return len(slots_on(this_machine(settings), settings))


def run_campaign(journal: Journal, progress: Progress, watch: Callable[[Event | None], None]) -> None:
    settings = journal.settings
    if not settings.address:
        # Ray's idea of this machine's memory is not what is free, so the number is settled here.
        settings = settings.model_copy(update={"workers": local_workers(settings)})
    with _ray(settings) as environment, _stopping_gently(progress):
        from cluster.ray.metrics import Metrics
        from cluster.ray.pool import RayPool

        metrics = Metrics(journal.campaign, progress)

        def tell(event: Event | None) -> None:
            metrics.watch(event)
            watch(event)

        with closing(RayPool(settings, journal.campaign, environment)) as pool:
            pool.check_nodes()
            Coordinator(journal, progress).run(pool, tell)
    remove_abandoned()


@contextmanager
def _ray(settings: Settings) -> Iterator[Environment]:
    """Gives the variables that actors are to set."""
    if settings.address:
        with joined_ray(settings.address):
            yield {}
    else:
        machine = this_machine(settings)
        with embedded_ray(machine.cpus, machine.gpus) as users_own:
            yield users_own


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
