"""A worker's targets, on its own node and device. Each mode starts, and is tested, when it is first used."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cluster.head_start import WorkerResources
from cluster.jobs import TargetModes
from cluster.messages import Activity, Doubt, Event, Ready
from cluster.settings.model import Settings
from cluster.worker.base import check_base
from fuzzer.errors import DeviceError, InputError, NoDevice
from fuzzer.log import log
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, Target, find_builds, install_for
from oracles.examiner import Examiner
from oracles.investigate.against import SessionWithBase, base_of, modes_on_base
from oracles.selftest import RemovedMode, WrongResult, self_test, self_test_reference

# A GPU may fail once for a reason that passes, such as another process's memory. Each try has a fresh runner.
DEVICE_TRIES = 3


class CannotRun(InputError):
    """A target that the user named does not work here, or none does."""


class Targets:
    def __init__(self, settings: Settings, gpu_share: float) -> None:
        self._settings, self._gpu_share = settings, gpu_share
        limits = settings.limits
        self.resources = WorkerResources(int(limits.memory_gib * 2**30), limits.worker_memory_gib * 2**30, gpu_share)
        self.examiners: dict[int, Examiner] = {}  # by each target's place in the campaign
        self._bases: dict[str, Session] = {}  # for --against, by the device of the targets that it is compared with
        self.versions: dict[str, str] = {}  # by the label of each target that has started
        self._started: set[tuple[int, str]] = set()

    @property
    def sessions(self) -> list[Session]:
        return [examiner.session for examiner in self.examiners.values()]

    def install(self) -> Iterator[Event]:
        for at, target in enumerate(self._settings.wanted):
            try:
                self.examiners[at] = self._examiner(target)
            except InputError as error:
                yield self._leave_out(at, error)
        for at in list(self.examiners):
            self._check_base(at)

    def _check_base(self, at: int) -> None:
        examiner = self.examiners[at]
        if (base := base_of(examiner)) is None:
            return
        try:
            check_base(examiner.session, base.session, self._settings.diff)
        except NoDevice as error:
            if self._settings.device != "auto":
                raise CannotRun(str(error)) from None
            self._move_to_cpu(at, error)
            self._check_base(at)

    def close(self) -> None:
        for session in [*self.sessions, *self._bases.values()]:
            session.close()

    def has(self, at: int, mode: str) -> bool:
        return at in self.examiners and mode in (own.name for own in self.examiners[at].session.target.modes)

    def start(self, at: int, modes: Iterable[Mode]) -> Iterator[Event]:
        for mode in modes:
            if (at, mode.name) not in self._started and self.has(at, mode.name):
                yield from self._start(at, mode)

    def _start(self, at: int, mode: Mode) -> Iterator[Event]:
        """Self-tests a mode, on the base too. One that does not work is left out, unless it was asked for by name."""
        examiner = self.examiners[at].screening(self._settings.screening)
        label = examiner.session.target.label
        yield Activity("starting", f"{label}:{mode.name}")
        try:
            self._test_on_base(examiner, mode)
            yield from self._test(examiner, mode)
            self.versions[label] = examiner.session.version()
        except DeviceError:
            raise
        except InputError as error:
            if isinstance(error, NoDevice) and self._settings.device == "auto":
                self._move_to_cpu(at, error)
                yield self.offer()
                yield from self.start(at, [mode])
                return
            can_go = isinstance(error, RemovedMode) or mode.scheduling.is_extra
            if can_go and not self._settings.wanted[at].mode_names:
                yield from _leave_out_mode(self.examiners[at].session, mode, error)
            else:
                yield self._leave_out(at, error)
            yield self.offer()
        self._started.add((at, mode.name))

    def _test_on_base(self, examiner: Examiner, mode: Mode) -> None:
        """Self-tests the base, since a broken base would share every failure, or none."""
        if (base := base_of(examiner)) is None:
            return
        for theirs in modes_on_base(base.session, examiner.framework.name, mode):
            try:
                check(base, theirs)
            except (RemovedMode, NoDevice, DeviceError):
                raise
            except InputError as error:
                raise InputError(f"the base of --against does not work: {error}") from None

    def _test(self, examiner: Examiner, mode: Mode) -> Iterator[Event]:
        try:
            check(examiner, mode, probes=self._settings.probes(examiner.framework))
        except InputError as error:
            if isinstance(error, RemovedMode) and base_of(examiner):
                yield Doubt(examiner.session.target.label, f"{mode.name} is gone, although the base has it")
            if not self._is_broken_by_patch(examiner, mode, error):
                raise
            # The mode stays, so that its first graphs fail and give the finding.
            yield Doubt(examiner.session.target.label, f"{mode.name} fails its self-test")
        if mode is examiner.baseline and self._settings.native_share(examiner.framework):
            self_test_reference(examiner)

    def _is_broken_by_patch(self, examiner: Examiner, mode: Mode, error: InputError) -> bool:
        """In a gate, a mode that fails its self-test is what was looked for. The base has just passed that test."""
        if isinstance(error, RemovedMode | DeviceError) or mode is examiner.framework.baseline_of(mode):
            return False
        if (base := base_of(examiner)) and base.framework.name == examiner.framework.name:
            return True
        return bool(self._settings.diff) and isinstance(error, WrongResult)

    def _examiner(self, target: Target) -> Examiner:
        installed = self._installed(target, "cuda" if self._gpu_share else "cpu")
        if not (self._settings.graphs or target.mode_names):
            installed = _with_extra_modes(installed, self._settings)
        return self._examiner_of(installed)

    def _installed(self, target: Target, device: str) -> Installed:
        builds = find_builds({name: python for name, python in self._settings.builds.items() if name == target.build})
        return install_for(target, builds, device)

    def _examiner_of(self, target: Installed) -> Examiner:
        if not self._settings.compared:
            return Examiner(Session(target, self.resources), self._settings.drift)
        if target.device not in self._bases:
            installed = self._installed(self._settings.compared[0], target.device)
            self._bases[target.device] = Session(installed, self.resources)
        return Examiner(SessionWithBase(target, self._bases[target.device]), self._settings.drift)

    def _move_to_cpu(self, at: int, error: NoDevice) -> None:
        """Runs a target on the CPU from now on, and its base with it."""
        session = self.examiners[at].session
        session.close()
        self.examiners[at] = self._examiner_of(replace(session.target, device="cpu"))
        log.warning(f"Running {session.target.label} on the CPU, and its findings say so. {error}")

    def _leave_out(self, at: int, error: InputError) -> Doubt:
        """On a GPU even a target that was named can go, since frameworks need drivers and libraries of their own."""
        if self._settings.targets and not (self._gpu_share and len(self._settings.wanted) > 1):
            raise CannotRun(str(error)) from None
        if at in self.examiners:
            self.examiners.pop(at).session.close()
        log.warning(f"Leaving out {self._settings.wanted[at].name}: {error}")
        return Doubt(self._settings.wanted[at].label, "it does not work here, and was left out")

    def offer(self) -> Ready:
        if not self.examiners:
            raise CannotRun("no framework can run here, for the reasons above")
        offered = (
            TargetModes(at, tuple(mode.name for mode in examiner.session.target.modes))
            for at, examiner in self.examiners.items()
        )
        if not self._gpu_share:
            return Ready("cpu", tuple(offered))
        on_cpu = (at for at, examiner in self.examiners.items() if examiner.session.target.device == "cpu")
        return Ready("cuda", tuple(offered), tuple(on_cpu))


def _with_extra_modes(target: Installed, settings: Settings) -> Installed:
    """Against the clock, each mode gets only its share. So screens and costly modes can take part."""
    modes = [
        mode
        for mode in target.framework.modes
        if (settings.screening or not mode.screening.screens_for)
        and (settings.native_share(target.framework) or not mode.scheduling.is_for_native_calls)
        and (settings.allows_objects or not mode.scheduling.is_for_objects)
        and not mode.needs.packages
    ]
    return replace(target, mode_names=tuple(mode.name for mode in modes))


def _leave_out_mode(session: Session, removed: Mode, error: InputError) -> Iterator[Event]:
    framework = session.framework
    kept = [mode for mode in session.target.modes if removed not in (mode, framework.baseline_of(mode))]
    session.target = replace(session.target, mode_names=tuple(mode.name for mode in kept))
    if isinstance(error, RemovedMode):
        log.warning(f"Leaving out {session.target.label}:{removed.name}, which this release does not have.")
    else:
        log.warning(f"Leaving out {session.target.label}:{removed.name}: {error}")
        yield Doubt(session.target.label, f"{removed.name} does not work here, and was left out")


def check(examiner: Examiner, mode: Mode, *, probes: bool = False, has_passed: bool = False) -> None:
    """Runs `self_test`, and raises DeviceError if the fault is the GPU's, and not the install's.

    It is the GPU's if the mode `has_passed` on it before, or if it runs there and gets the sums wrong.
    """
    session = examiner.session
    for tries_left in reversed(range(DEVICE_TRIES)):
        try:
            self_test(examiner, mode, probes=probes)
            return
        except InputError as error:
            if session.target.device != "cuda" or isinstance(error, RemovedMode):
                raise
            is_wrong = isinstance(error, WrongResult) and mode is examiner.framework.baseline_of(mode)
            if not tries_left:
                raise DeviceError(str(error)) if has_passed or is_wrong else error from None
            session.close()
