"""The kinds of work that there are. A job is a value that says what to do, and a worker runs it.

Of the jobs that a worker could run, the one with the lowest `priority` goes first: confirming, replaying or
retesting, shrinking, and last fuzzing. The commands `replay` and `shrink` run the same jobs, in their own process.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from corpus.replay.control import Controls
from corpus.replay.plan import Entry, Plan
from corpus.replay.retest_plan import RetestCase
from corpus.replay.run import Replayed, Replayer
from corpus.store.finding import Finding
from corpus.store.rows import shrunk_stage
from corpus.triage.recognition import compared_with_listed, not_listed, provable_on, unproved_on
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode
from mutators.search.chooser import Guidance
from oracles.drift import DriftRule
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.confirm import CONFIRM_TRIES, ConfirmedFailure, confirm, verdicts_of
from oracles.investigate.hunt import hunted
from oracles.investigate.minimize import in_earliest_stage
from oracles.investigate.recognise import apart_from_known, beside_unproved, recognise
from oracles.investigate.records import KnownBug
from oracles.names import NAME_DEPENDENT, varying_names
from oracles.verdicts import RANKED

# For all that comes before and after the shrinking of one finding: recognising it, its reruns, and blame.
_SECONDS_BESIDE_SHRINKING = 150

# What a job needs of its worker: a target's label, a device, and a mode, or None for all of the target's modes.
Needs = tuple[str, str, str | None]


@dataclass(frozen=True)
class TargetModes:
    """Some modes of one target, which run after their baseline."""

    target: int  # its place among the campaign's targets
    modes: tuple[str, ...]


@dataclass(frozen=True)
class FuzzJob:
    """Makes graphs from their numbers, and runs each in all of these targets' modes."""

    indices: range
    targets: tuple[TargetModes, ...]
    varies_names: bool = False  # whether the graphs run under other names
    hunts_drift: bool = False  # whether inputs are searched for the largest gap between modes
    stock: bool = False  # whether they run without any short cut
    shared: tuple[str, ...] = ()  # as text, graphs that the user gave or that showed a bug in another target
    guidance: Guidance = field(default_factory=Guidance)

    priority = (3,)

    def __str__(self) -> str:
        return f"graphs {self.indices}"

    @property
    def wants_sharp_outputs(self) -> bool:
        """Whether to leave out what rounding could move too far to judge. Drift is hunted exactly there."""
        return not self.hunts_drift

    def run_pack(self, examiner: Examiner, members: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
        """Runs some of the job's graphs in an optimised mode, in this job's variant."""
        results = varying_names(examiner, self.varies_names).run_pack(members, mode)
        if self.hunts_drift:
            return [hunted(examiner.asking(probes=False), result) for result in results]
        return results


@dataclass(frozen=True)
class ConfirmJob:
    """Settles a failure that fuzzing has just met: as a known bug, as the base's too, or as a new finding.

    It outranks the job that made it, so its worker runs it at once. A failure thus never waits in the coordinator's
    queue, where a gate could end without it, and its arrays and its reference need not travel.
    """

    target: int
    failure: JudgedRun

    priority = (0,)

    def __str__(self) -> str:
        return f"a failure in {self.failure.mode.name}"


@dataclass(frozen=True)
class ReplayJob:
    """Runs stored entries, files or models on one target, and compares each verdict with the recorded one."""

    needs: Needs
    entries: tuple[Entry, ...]
    # The user's builds and modes, with which a finding that seems fixed is run where it was recorded.
    builds: Mapping[str, str] = field(default_factory=dict)
    custom: tuple[CustomMode, ...] = ()
    varies_names: bool = False

    priority = (1,)

    def __str__(self) -> str:
        return f"entries on {self.needs[0]}"

    def run(self, examiner: Examiner, _known: Sequence[KnownBug] = ()) -> Iterator[Replayed]:
        with Controls(self.builds, self.custom) as controls:
            yield from Replayer(varying_names(examiner, self.varies_names), controls).replay(self.entries)


@dataclass(frozen=True)
class RetestJob:
    """Runs a stored bucket on one of the campaign's targets. The worker's `Retester` does that."""

    target: str  # its label
    case: RetestCase

    priority = (1,)

    @property
    def needs(self) -> Needs:
        return self.target, self.case.device, None

    def __str__(self) -> str:
        return f"{self.case.bucket} on {self.target}"


@dataclass(frozen=True)
class Duplicate:
    """A finding that was waiting to be shrunk turned out to be this bucket's bug."""

    finding: str
    bucket: str


@dataclass(frozen=True)
class ShrinkJob:
    """Shrinks and blames a finding that is confirmed."""

    finding: Finding
    seconds: float

    @property
    def priority(self) -> tuple[int, ...]:
        """The gravest verdict goes first, and an optimised mode before a baseline."""
        return 2, RANKED.index(self.finding.verdict), self.finding.in_baseline

    @property
    def needs(self) -> Needs:
        return self.finding.target, self.finding.device, self.finding.mode

    def __str__(self) -> str:
        return f"{self.finding.id} in {self.finding.target}:{self.finding.mode}"

    def run(self, examiner: Examiner, known: Sequence[KnownBug]) -> Iterator[Finding | Duplicate]:
        """Yields the shrunk finding. Yields nothing if it shows no more, or if there was no time to make it smaller."""
        # Any trial may hang, and each that does takes a mode's whole time limit.
        if self.finding.verdict != "hang":
            ends_at = time.monotonic() + self.seconds + _SECONDS_BESIDE_SHRINKING
            examiner = examiner.asking(deadline=min(ends_at, examiner.session.request.deadline))
        with suppress(OutOfTime):
            yield from self._investigated(examiner, known)

    def _investigated(self, examiner: Examiner, known: Sequence[KnownBug]) -> Iterator[Finding | Duplicate]:
        if (failure := self._shown_again(examiner)) is None:
            return
        warm = examiner.screening(failure.result.outcome.is_screened)
        listed = provable_on(examiner)
        if failure.result.mode.is_variant:  # its own trials are dearer, and some cures do not act in it
            earliest = in_earliest_stage(warm, failure.result)
            failure = ConfirmedFailure(earliest, failure.hits, failure.reruns, verdicts=verdicts_of(earliest))
        # Bugs may have been shrunk while this finding waited. One without a pattern is waiting too, and may be itself.
        suspect = recognise(
            warm, failure.result, [bug for bug in not_listed(known, listed) if bug.pattern or bug.switch_id]
        )
        if isinstance(suspect, KnownBug):
            yield Duplicate(self.finding.id, suspect.bucket)
            return
        suspect = beside_unproved(warm, suspect, unproved_on(examiner))
        if suspect is not failure.result:
            failure = confirm(examiner, suspect) or failure
        failure, mends = apart_from_known(warm, failure, [bug.known for bug in listed])
        if shrunk := shrunk_stage(examiner, failure, self.finding, self.seconds, is_for_campaign=True, mends=mends):
            yield compared_with_listed(warm, shrunk)

    def _shown_again(self, examiner: Examiner) -> ConfirmedFailure | None:
        mode = find_mode(examiner.framework, self.finding.mode)
        examiner = varying_names(examiner, self.finding.verdict == NAME_DEPENDENT)
        # The finding is confirmed already, and its smallest graph will be too. So a screened run will do for now.
        if examiner.screening().session.screens(mode) and self.finding.verdict != "hang":
            result = examiner.screening().examine(self.finding.parsed, mode)
            if (result.judgement.verdict, result.judgement.signature) == (self.finding.verdict, self.finding.signature):
                return ConfirmedFailure(result, 1, 1, verdicts=verdicts_of(result))
        for attempt in range(CONFIRM_TRIES):
            examiner.refresh(mode)
            result = examiner.examine(self.finding.parsed, mode)
            if result.judgement.is_reported:
                return ConfirmedFailure(result, 1, attempt + 1, verdicts=verdicts_of(result))
        return None


# These hold all that they need, so any worker that has their target can run them.
QueuedJob = ReplayJob | RetestJob | ShrinkJob
Job = FuzzJob | ConfirmJob | QueuedJob


def replay_plan(plan: Plan, drift: DriftRule, *, varies_names: bool = False) -> Iterator[Replayed]:
    """Runs one job for each of the plan's targets, in this process."""
    for target, entries in plan.installed():
        job = ReplayJob((target.label, target.device, None), tuple(entries), plan.builds, plan.custom, varies_names)
        with Session(target) as session:
            session.check_device()
            yield from job.run(Examiner(session, drift))
