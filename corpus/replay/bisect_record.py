"""Stores each step of a bisection as it is taken, so that a search that is cut short goes on from there."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from corpus.replay.bisect_trials import BAD, SKIPPED, Subject, Trial, digest_of
from corpus.store.bisections import ANSWERED, RUNNING, UNANSWERED, Bisection, Step
from corpus.store.corpus import Corpus
from corpus.store.passing import Passing
from fuzzer.errors import InputError, MachineError
from fuzzer.log import log
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.runner import OutOfTime


@dataclass(frozen=True)
class Boundary:
    """The change lies after `last`, and no later than `first`."""

    change: str  # "bad" or "fixed"
    last: str
    first: str
    skipped: tuple[str, ...]  # those between the two, any of which may be the true first
    assumed: tuple[str, ...] = ()  # those of the two that could not be tried, and rest on the user's word


@dataclass(frozen=True, kw_only=True)
class Manner:
    """How a bisection is run, whether it is over releases or commits."""

    device: str = "auto"
    custom: tuple[CustomMode, ...] = ()
    watch: Callable[[Trial], None] = lambda _: None
    afresh: bool = False  # whether to forget the steps of a search that was cut short
    deadline: float = math.inf  # on time.monotonic(); no step is begun after it


class StoredSearch:
    """One search. Its id covers all that decides a step's result, so no step is taken from a different search."""

    def __init__(
        self, corpus: Corpus, subject: Subject, over: str, good: str, bad: str, manner: Manner, *recipe: str
    ) -> None:
        """`manner` has a real device, and not `auto`. `recipe` says how commits are built, and is only hashed."""
        record = subject.record
        own_mode = [repr(mode) for mode in manner.custom if mode.name == record.mode]
        case = (record.id, record.graph, *sorted(subject.failures), *own_mode)
        name = "s" + digest_of(*case, over, good, bad, manner.device, hardware(manner.device), *recipe)
        self._corpus, self._manner, self._is_passing = corpus, manner, isinstance(record, Passing)
        self._can_store = True
        self.earlier = next(reversed(corpus.bisections([name])), None)
        self.row = Bisection(id=name, bucket=subject.bucket, framework=record.framework, over=over, good=good, bad=bad)
        if self.earlier and self.earlier.state == RUNNING and not manner.afresh:
            self.row = replace(self.row, steps=self.earlier.steps)

    def run(self, find: Callable[[], Boundary]) -> Bisection:
        """Stores how `find` ends. After an interruption or a fault of the machine, the search stays unfinished."""
        self._store(self.row)
        try:
            boundary = find()
        except InputError:
            self._store(replace(self.row, state=UNANSWERED))
            raise
        self._store(replace(self.row, state=ANSWERED, **asdict(boundary)))
        return self.row

    def step(self, version: str, try_it: Callable[[str], Trial]) -> Trial:
        """Gives the stored result for this version, or else tries it. Raises OutOfTime after the deadline."""
        steps = {step.version: step for step in self.row.steps}
        if step := steps.get(version):
            trial = Trial(version, step.state, f"{step.verdict} (from an earlier run)", step.verdict, step.failure)
        else:
            if time.monotonic() > self._manner.deadline:
                raise OutOfTime
            trial = try_it(version)
            # A passing graph has no recorded failure, so the bad end, which is tried first, says which one is meant.
            at_bad_end = steps.get(self.row.bad)
            if self._is_passing and trial.state == BAD and at_bad_end and at_bad_end.failure != trial.failure:
                trial = replace(trial, state=SKIPPED)
            step = Step(version, trial.state, trial.verdict, trial.failure)
            self._store(replace(self.row, steps=(*self.row.steps, step)))
        self._manner.watch(trial)
        return trial

    def _store(self, row: Bisection) -> None:
        """A corpus that may only be read can still be bisected."""
        self.row = replace(row, at=datetime.now(UTC))
        try:
            self._corpus.add_bisection(self.row)
        except (InputError, MachineError) as error:
            if self._can_store:
                log.warning(f"This bisection is not being stored: {error}")
            self._can_store = False


def check_end(trial: Trial, state: str) -> None:
    """Refuses an end of a search that is the opposite of what the user said."""
    if trial.state not in (state, SKIPPED):
        raise InputError(f"--{state} {trial.version} is {trial.state}, so there is nothing to search ({trial.detail})")
