"""One run of a campaign from start to end: on an embedded Ray, on the user's own, or in plain processes."""

import importlib.util
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import psutil

from cluster.coordinator import Coordinator
from cluster.journal import Journal
from cluster.local import LocalTransport
from cluster.messages import Event
from cluster.placement import Machine, slots_on
from cluster.progress import Progress
from cluster.ray.embedded import Environment, embedded_ray
from cluster.ray.remote import joined_ray
from cluster.settings.model import Settings
from cluster.supervisor import Supervisor
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.targets.install.machine import gpu_count
from fuzzer.targets.run.scratch import remove_abandoned

Watch = Callable[[Event | None], None]


def this_machine(settings: Settings) -> Machine:
    """--workers may ask for more than there are cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    uses_gpu = settings.device != "cpu" and any("cuda" in one.framework.baseline.devices for one in settings.wanted)
    return Machine("", "", settings.workers or cores, gpu_count() * uses_gpu, psutil.virtual_memory().available)


def local_workers(settings: Settings) -> int:
    return len(slots_on(this_machine(settings), settings))


def check_ray_is_installed(settings: Settings) -> None:
    if settings.ray and importlib.util.find_spec("ray") is None:
        raise InputError("this interpreter has no Ray; install it, or add --no-ray to run on this machine alone")


def progress_of(journal: Journal, corpus: Corpus) -> Progress:
    settings = journal.settings
    return Progress(
        BucketIndex(corpus),
        journal.seconds_left,
        settings.known,
        journal.campaign,
        counts_old_buckets=settings.gate == "any",
        has_base=bool(settings.compared),
    )


def run_campaign(journal: Journal, progress: Progress, watch: Watch) -> None:
    settings = journal.settings
    if not settings.address:
        # Ray's idea of this machine's memory is not what is free, so the number is settled here.
        settings = settings.model_copy(update={"workers": local_workers(settings)})
    remove_abandoned()
    try:
        with _stopping_gently(progress):
            if settings.ray:
                _run_on_ray(settings, journal, progress, watch)
            else:
                _run_in_processes(settings, journal, progress, watch)
    except SystemExit:  # while it starts, Ray answers SIGTERM in this way
        progress.interrupted = True
    remove_abandoned()


def _run_in_processes(settings: Settings, journal: Journal, progress: Progress, watch: Watch) -> None:
    with closing(Supervisor(settings, journal.campaign, LocalTransport(this_machine(settings)))) as pool:
        Coordinator(journal, progress).run(pool, watch)


def _run_on_ray(settings: Settings, journal: Journal, progress: Progress, watch: Watch) -> None:
    # Ray sets a signal handler of its own, so ours is set again.
    with _ray(settings) as environment, _stopping_gently(progress):
        from cluster.ray.metrics import Metrics
        from cluster.ray.transport import RayTransport

        metrics = Metrics(journal.campaign, progress)

        def tell(event: Event | None) -> None:
            metrics.watch(event)
            watch(event)

        transport = RayTransport(settings, environment)
        transport.check_nodes()
        with closing(Supervisor(settings, journal.campaign, transport)) as pool, closing(transport):
            Coordinator(journal, progress).run(pool, tell)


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
