"""A worker's targets, on its own node and device. Each mode starts, and is tested, when it is first used."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from cluster.messages import Activity, Event, Notice, Ready, TargetModes
from cluster.settings.model import Settings
from fuzzer.errors import DeviceError, InputError, NoDevice
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, Target, find_builds, install_for
from oracles.examiner import Examiner
from oracles.selftest import RemovedMode, WrongResult, self_test

# A GPU may fail once for a reason that passes, such as another process's memory. Each try has a fresh runner.
DEVICE_TRIES = 3


class CannotRun(InputError):
    """A target that the user named does not work here, or none does."""


class Targets:
    def __init__(self, settings: Settings, gpu_share: float) -> None:
        self._settings, self._gpu_share = settings, gpu_share
        self.examiners: dict[int, Examiner] = {}  # by each target's place in the campaign
        self._against: Examiner | None = None
        self.versions: dict[str, str] = {}  # by the label of each target that has started
        self._started: set[tuple[int, str]] = set()

    @property
    def sessions(self) -> list[Session]:
        return [examiner.session for examiner in self.examiners.values()]

    def install(self) -> Iterator[Event]:
        for at, target in enumerate(self._settings.wanted):
            install_log: list[str] = []
            try:
                self.examiners[at] = self._examiner(target, install_log)
            except InputError as error:
                yield self._leave_out(at, error)
            if install_log:
                yield Notice(install_log[0], is_transient=True)
        for target in self._settings.compared:
            self._against = self._examiner(target, [])
            check(self._against, self._against.baseline)
        for examiner in self.examiners.values():
            examiner.against = self._against

    def close(self) -> None:
        for session in [*self.sessions, *([self._against.session] if self._against else [])]:
            session.close()

    def has(self, at: int, mode: str) -> bool:
        return at in self.examiners and mode in (own.name for own in self.examiners[at].session.target.modes)

    def start(self, at: int, modes: Iterable[Mode]) -> Iterator[Event]:
        for mode in modes:
            if (at, mode.name) not in self._started and self.has(at, mode.name):
                yield from self._start(at, mode)

    def _start(self, at: int, mode: Mode) -> Iterator[Event]:
        """One that does not work is left out, unless it was asked for by name."""
        examiner = self.examiners[at].screening(self._settings.screening)
        examiner.session.deadline = None
        yield Activity("starting", f"{examiner.session.target.label}:{mode.name}")
        try:
            check(examiner, mode, probes=self._settings.probes(examiner.framework))
            self.versions[examiner.session.target.label] = examiner.session.version()
        except DeviceError:
            raise
        except InputError as error:
            if self._is_broken_by_patch(examiner, mode, error):
                self._started.add((at, mode.name))  # so its first graphs will fail, and give the finding
                return
            if isinstance(error, NoDevice) and self._settings.device == "auto":
                yield self._move_to_cpu(at, error)
                yield self.offer()
                yield from self.start(at, [mode])
                return
            can_go = isinstance(error, RemovedMode) or mode.is_extra
            if can_go and not self._settings.wanted[at].mode_names:
                yield _leave_out_mode(examiner.session, mode, error)
            else:
                yield self._leave_out(at, error)
            yield self.offer()
        self._started.add((at, mode.name))

    def _is_broken_by_patch(self, examiner: Examiner, mode: Mode, error: InputError) -> bool:
        """In a gate, a mode that fails its self-test is what was looked for, unless the machine is at fault."""
        if isinstance(error, RemovedMode) or mode is examiner.framework.baseline_of(mode):
            return False
        if self._against is None or self._against.framework.name != examiner.framework.name:
            return bool(self._settings.diff) and isinstance(error, WrongResult)
        with suppress(InputError):
            self_test(self._against, mode)
            return True
        return False

    def _examiner(self, target: Target, install_log: list[str]) -> Examiner:
        settings = self._settings
        builds = find_builds({name: python for name, python in settings.builds.items() if name == target.build})
        installed = install_for(target, builds, "cuda" if self._gpu_share else "cpu", install_log.append)
        if not (settings.graphs or target.mode_names):
            installed = _with_extra_modes(installed, settings)
        return self._examiner_of(installed)

    def _examiner_of(self, target: Installed) -> Examiner:
        memory_limit = int(self._settings.limits.memory_gib * 2**30)
        examiner = Examiner(Session(target, memory_limit, self._gpu_share), self._settings.drift)
        examiner.against = self._against
        return examiner

    def _move_to_cpu(self, at: int, error: NoDevice) -> Notice:
        session = self.examiners[at].session
        session.close()
        self.examiners[at] = self._examiner_of(replace(session.target, device="cpu"))
        return Notice(f"Running {session.target.label} on the CPU, and its findings say so. {error}")

    def _leave_out(self, at: int, error: InputError) -> Notice:
        """On a GPU even a target that was named can go, since frameworks need drivers and libraries of their own."""
        if self._settings.targets and not (self._gpu_share and len(self._settings.wanted) > 1):
            raise CannotRun(str(error)) from None
        if at in self.examiners:
            self.examiners.pop(at).session.close()
        return Notice(f"Leaving out {self._settings.wanted[at].name}: {error}")

    def offer(self) -> Ready:
        if not self.examiners:
            raise CannotRun("no framework can run here, for the reasons above")
        offered = (
            TargetModes(at, tuple(mode.name for mode in examiner.session.target.modes))
            for at, examiner in self.examiners.items()
        )
        return Ready("cuda" if self._gpu_share else "cpu", tuple(offered))


def _with_extra_modes(target: Installed, settings: Settings) -> Installed:
    """Against the clock, each mode gets only its share. So screens and costly modes can take part."""
    modes = [
        mode
        for mode in target.framework.modes
        if (settings.screening or not mode.screens_for)
        and (settings.native_share(target.framework) or not mode.is_for_native_calls)
        and not mode.packages
    ]
    return replace(target, mode_names=tuple(mode.name for mode in modes))


def _leave_out_mode(session: Session, removed: Mode, error: InputError) -> Notice:
    framework = session.framework
    kept = [mode for mode in session.target.modes if removed not in (mode, framework.baseline_of(mode))]
    session.target = replace(session.target, mode_names=tuple(mode.name for mode in kept))
    reason = ", which this release does not have." if isinstance(error, RemovedMode) else f": {error}"
    return Notice(f"Leaving out {session.target.label}:{removed.name}{reason}")


def check(examiner: Examiner, mode: Mode, *, probes: bool = False, has_passed: bool = False) -> None:
    """As `self_test`. Raises DeviceError if the fault is the GPU's, and not the install's.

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
