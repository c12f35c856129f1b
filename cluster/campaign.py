"""One run of a campaign from start to end: on an embedded Ray, on the user's own, or in plain processes."""

import importlib.util
import os
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import cycle, islice

import psutil

from cluster.coordinator import Coordinator, Watch
from cluster.head_start import head_start
from cluster.journal import Journal
from cluster.local import LocalTransport
from cluster.messages import Event
from cluster.placement import Machine, slots_on
from cluster.progress import Progress
from cluster.ray.embedded import Environment, embedded_ray
from cluster.ray.remote import joined_ray
from cluster.roster import Roster
from cluster.schedule import main_mode
from cluster.settings.model import Settings
from cluster.supervisor import Supervisor, Transport
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.targets.framework import Mode
from fuzzer.targets.install.machine import gpu_count
from fuzzer.targets.run.scratch import remove_abandoned
from fuzzer.targets.target import Installed, check_targets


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
        roster=Roster(journal.private_words),
    )


def run_campaign(journal: Journal, progress: Progress, watch: Watch) -> None:
    settings = journal.settings
    if not settings.address:
        # Ray's idea of this machine's memory is not what is free, so the number is settled here.
        settings = settings.model_copy(update={"workers": local_workers(settings)})
    remove_abandoned()
    try:
        # Ray sets a signal handler of its own as it starts, so ours is set again.
        with (
            _stopping_gently(progress),
            _transport(settings, journal.campaign, progress) as (transport, measure),
            _stopping_gently(progress),
            closing(Supervisor(settings, journal.campaign, transport, progress.roster)) as supervisor,
        ):

            def tell(event: Event | None) -> None:
                measure(event)
                watch(event)

            Coordinator(journal, progress, supervisor, tell).run()
    except SystemExit:  # while it starts, Ray answers SIGTERM in this way
        progress.interrupted = True
    remove_abandoned()


@contextmanager
def _transport(settings: Settings, campaign: str, progress: Progress) -> Iterator[tuple[Transport, Watch]]:
    """Gives the transport, and the function that keeps Ray's metrics."""
    machine = this_machine(settings)
    if not settings.ray:
        yield LocalTransport(machine), lambda _: None
        return
    with joined_ray(settings.address) if settings.address else _own_ray(settings, machine) as environment:
        from cluster.ray.metrics import Metrics
        from cluster.ray.transport import RayTransport

        with closing(RayTransport(settings, environment or {})) as transport:
            transport.check_nodes()
            yield transport, Metrics(campaign, progress).watch


@contextmanager
def _own_ray(settings: Settings, machine: Machine) -> Iterator[Environment]:
    with head_start(_first_modes(settings, machine)) as variables, embedded_ray(machine.cpus, machine.gpus) as own:
        yield {**own, **variables}


def _first_modes(settings: Settings, machine: Machine) -> list[tuple[Installed, Mode]]:
    """Gives the mode that each worker on a CPU is likely to start with. A GPU's worker gets its device from Ray."""
    modes = []
    for wanted in settings.wanted:
        with suppress(InputError):  # its workers say what is wrong
            [target] = check_targets([wanted], settings.builds, "cpu")
            if target.python:
                main = main_mode(target.framework, target.modes)
                is_apart = main.environment or main.needs.packages  # its baseline starts first, in another server
                modes.append((target, target.framework.baseline if is_apart else main))
    workers = sum(not slot.gpu_share for slot in slots_on(machine, settings))
    return list(islice(cycle(modes), workers))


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
