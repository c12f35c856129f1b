"""Gets a worker's targets ready on its own node and device."""

from collections.abc import Iterator
from dataclasses import replace

from cluster.messages import Notice
from cluster.settings.model import Settings
from fuzzer.errors import DeviceError, InputError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, find_builds, install_for
from oracles.examiner import Examiner
from oracles.selftest import self_test

# A GPU may fail once for a reason that passes, such as another process's memory. Each try has a fresh runner.
DEVICE_TRIES = 3


def start_targets(settings: Settings, gpu_share: float, examiners: dict[int, Examiner]) -> Iterator[Notice]:
    """Fills `examiners`, by each target's place. One that nobody asked for by name may be left out."""
    for at, target in enumerate(settings.wanted):
        install_log: list[str] = []
        try:
            examiners[at] = _examiner(target, settings, gpu_share, install_log)
            if install_log:
                yield Notice(install_log[0], is_transient=True)
            if removed := check(examiners[at], probes=settings.feedback):
                _leave_out(examiners[at].session, removed)
                for name in removed:
                    yield Notice(f"Leaving out {target.label}:{name}, which this release does not have.")
        except InputError as error:
            if settings.targets:
                raise
            if at in examiners:
                examiners.pop(at).session.close()
            yield Notice(f"Leaving out {target.name}: {error}")
    if not examiners:
        raise (DeviceError if gpu_share else InputError)("no framework can run here, for the reasons above")
    for target in settings.compared:
        against = _examiner(target, settings, gpu_share, [])
        for examiner in examiners.values():
            examiner.against = against
        check(against, baseline_only=True)


def _examiner(target: Target, settings: Settings, gpu_share: float, install_log: list[str]) -> Examiner:
    builds = find_builds({name: python for name, python in settings.builds.items() if name == target.build})
    installed = install_for(target, builds, "cuda" if gpu_share else "cpu", install_log.append)
    return Examiner(Session(installed, int(settings.limits.memory_gib * 2**30), gpu_share), settings.drift)


def _leave_out(session: Session, removed: list[str]) -> None:
    kept = tuple(mode.name for mode in session.target.modes if mode.name not in removed)
    session.target = replace(session.target, mode_names=kept)


def check(examiner: Examiner, *, baseline_only: bool = False, probes: bool = False) -> list[str]:
    """As `self_test`. Raises DeviceError if the fault may be a GPU's."""
    session = examiner.session
    for tries_left in reversed(range(DEVICE_TRIES)):
        try:
            return self_test(examiner, baseline_only=baseline_only, probes=probes)
        except InputError as error:
            if session.target.device != "cuda":
                raise
            if not tries_left:
                raise DeviceError(str(error)) from None
            session.close()
    return []
