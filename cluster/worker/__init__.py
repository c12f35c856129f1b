"""A worker runs jobs of every kind. It knows nothing of Ray, and writes no corpus."""

import math
import time
import traceback
from collections.abc import Iterator, Sequence

from cluster.jobs import ConfirmJob, FuzzJob, Job, ReplayJob, RetestJob, ShrinkJob
from cluster.messages import Activity, Event, Evicted, InternalError, Located
from cluster.settings.model import GRACE_SECONDS, Settings
from cluster.worker.fuzzing import Fuzzer
from cluster.worker.search import Search
from cluster.worker.tally import Tally
from cluster.worker.targets import CannotRun, Targets
from cluster.worker.triage import Triage
from corpus.replay.retest import Retester
from corpus.store.finding import Finding
from fuzzer.errors import DeviceError, InputError, MachineError
from fuzzer.targets.patches.changes import changes_in, spans_of
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.scratch import remove_abandoned
from fuzzer.targets.target import find_mode
from oracles.investigate.records import KnownBug


class Worker:
    def __init__(self, settings: Settings, campaign: str, gpu_share: float = 0) -> None:
        self._settings = settings
        self._targets, self._search = Targets(settings, gpu_share), Search(settings)
        self._tally = Tally(self._targets, self._search)
        self._triage = Triage(settings, campaign, self._targets, self._search, self._tally)
        self._fuzzer = Fuzzer(settings, campaign, self._targets, self._search, self._tally, self._triage)
        self._retester = Retester(settings.builds, settings.custom_modes, campaign)

    def prepare(self) -> Iterator[Event]:
        """Finds each target's environment. No framework starts until a job or a patch needs it."""
        remove_abandoned()
        yield from self._targets.install()
        if self._settings.diff:
            yield from self._locate_patch()
        yield self._targets.offer()

    def _locate_patch(self) -> Iterator[Event]:
        for at, examiner in self._targets.examiners.items():
            session = examiner.session
            try:
                changes = self._search.changes[session.target.label] = changes_in(session, self._settings.diff)
                version = session.version()
            except InputError as error:
                raise CannotRun(str(error)) from None
            session.watched = spans_of(changes)
            yield Located(at, version, tuple(changes))

    def close(self) -> None:
        self._retester.close()
        self._search.close()
        self._targets.close()

    def learn(self, known: Sequence[KnownBug]) -> None:
        """May be called from another thread, in the middle of a job."""
        self._triage.known.extend(known)

    def work(self, job: Job, seconds_left: float) -> Iterator[Event]:
        """Runs a job. `seconds_left` is what remains of the campaign's time."""
        self._tally.holds_graphs = bool(self._settings.graphs)
        self._targets.resources.make_room()
        ends_at_finding = self._settings.stop_at_first and self._is_every_finding_new()
        for event in self._run(job, time.monotonic() + seconds_left):
            yield event
            # The other graphs are likely to fail for the same cause, and each failure would be confirmed.
            if ends_at_finding and isinstance(event, Finding) and event.verdict != "drift":
                break
        yield from (Evicted(at) for at, one in self._targets.examiners.items() if one.session.was_evicted)
        self._tally.holds_graphs = False
        yield self._tally.take()

    def _is_every_finding_new(self) -> bool:
        """Whether a finding is sure to fail a gate. If it may prove to be known, the failures after it still matter."""
        return bool(self._settings.compared) or not (self._triage.known or self._settings.known)

    def _run(self, job: Job, ends_at: float) -> Iterator[Event]:
        """Runs a job, and the jobs that it makes. An error costs only the job that met it."""
        try:
            for made in self._steps_of(job, ends_at):
                if isinstance(made, Job):
                    yield from self._run(made, ends_at)
                else:
                    yield made
        except OutOfTime:
            pass
        except (DeviceError, CannotRun):
            raise
        except MachineError as error:
            yield InternalError(str(error), is_machine_fault=True)
        except Exception:
            yield InternalError(f"in {job}, with seed {self._settings.seed}:\n{traceback.format_exc()}")

    def _steps_of(self, job: Job, ends_at: float) -> Iterator[Event | Job]:
        if isinstance(job, RetestJob):
            return self._retest(job)
        self._retester.close()  # its controls are whole frameworks, which no other job needs
        if isinstance(job, FuzzJob):
            return self._fuzzer.run(job, ends_at)
        if isinstance(job, ConfirmJob):
            return self._triage.confirm(job, ends_at)
        return self._run_queued(job, ends_at)

    def _retest(self, job: RetestJob) -> Iterator[Event]:
        """A retest comes before the campaign's time starts, so it has no deadline."""
        at = [target.label for target in self._settings.wanted].index(job.target)
        with self._tally.timing("start"):
            yield from self._targets.start(at, [self._settings.wanted[at].framework.baseline])
        if at in self._targets.examiners and self._targets.examiners[at].session.target.device == job.case.device:
            yield Activity("retesting", str(job))
            with self._tally.timing("retest"):
                yield from self._retester.retest(self._targets.examiners[at].until(math.inf), job.case)

    def _run_queued(self, job: ReplayJob | ShrinkJob, ends_at: float) -> Iterator[Event]:
        label, _, mode = job.needs
        at = [target.label for target in self._settings.wanted].index(label)
        if at not in self._targets.examiners:
            return
        target = self._targets.examiners[at].session.target
        modes = target.modes if mode is None else [find_mode(target.framework, mode)]
        with self._tally.timing("start"):
            yield from self._targets.start(at, [target.framework.baseline_of(modes[0]), *modes])
        if not self._targets.has(at, modes[0].name):
            return
        examiner = self._targets.examiners[at].until(ends_at + GRACE_SECONDS)
        is_shrink = isinstance(job, ShrinkJob)
        yield Activity("shrinking" if is_shrink else "replaying", str(job))
        with self._tally.timing("shrink" if is_shrink else "replay"):
            yield from job.run(examiner, self._triage.known)
