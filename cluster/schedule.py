"""Which graphs run next, and in which modes."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cluster.jobs import FuzzJob, Job, ShrinkJob, TargetModes
from cluster.messages import Ready
from cluster.settings.model import Settings
from corpus.store.finding import Finding
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.target import Target
from mutators.generate.generator import GRADIENTS_EVERY
from mutators.search.signal import Signal

# Enough graphs for a full pack, and few enough that the end of the time is soon heard of.
GRAPHS_IN_JOB = 32
# One job in this many runs under other names, and one in this many with stock settings, so that what short cuts
# hide is still met. Both are prime, and so share no factor with GRADIENTS_EVERY.
RENAME_EVERY, STOCK_EVERY = 13, 23
# Each run of a campaign numbers its graphs from a multiple of this, so none is repeated wherever the last one died.
GRAPHS_IN_RUN = 2**40
# A mode earns this many more seconds for a new bucket, for a graph that reached something new in its compiler, and for
# each basic block that was new.
_SECONDS_FOR_BUCKET, _SECONDS_FOR_SEED, _SECONDS_FOR_BASIC_BLOCK = 20, 0.1, 0.05
_MOST_SHARES = 4  # of its plain share, with all that it has earned
_SHARED_IN_JOB = 8
# Of its share, what a mode keeps if it has not reached the functions of a patch, while another has.
_SHARE_BESIDE_PATCH = 0.125
# A worker starts another target only once that is this far behind, since a start costs time and memory.
_SECONDS_BEHIND_TO_START = 60
# A target's opening: its main compiler gets this many graphs, or this much time, before any other mode gets one.
OPENING_GRAPHS, _OPENING_SECONDS = 256, 150
# All graphs of a job are made, and get their references, before the first is compiled. So an opening begins with few.
_GRAPHS_IN_FIRST_JOB = 8
# A worker starts another target to help with its opening only if that has this much work left, and the time allows it.
_SECONDS_WORTH_A_START = 30
# After the opening, modes that have not run yet get this share of their target's time, whatever their weights.
_FIRST_TURNS_SHARE = 0.4
# A job is cut to half of the time that is left and these seconds, so that what it finds can still be shrunk.
_LAST_JOB_SECONDS, _LEAST_IN_JOB = 3, 4


def main_mode(framework: Framework, modes: Sequence[Mode]) -> Mode:
    """Gives the optimised mode with the greatest weight, or a baseline if there is no other."""
    return max(modes, key=lambda mode: (mode is not framework.baseline_of(mode), mode.scheduling.weight))


def _job(number: int, indices: range, targets: tuple[TargetModes, ...]) -> FuzzJob:
    varies_names, stock = ((number + 1) % every == 0 for every in (RENAME_EVERY, STOCK_EVERY))
    return FuzzJob(indices, targets, varies_names, stock=stock)


class EveryMode:
    """For a number of graphs: each runs in every mode of every target, so the outcome does not depend on timing."""

    def __init__(self, settings: Settings, wanted: int, run: int) -> None:
        # Graphs with gradients are packed apart, and should fill a pack too.
        self._size = max(GRAPHS_IN_JOB, settings.pack or 0) * GRADIENTS_EVERY
        self._wanted, self._next = wanted, run * GRAPHS_IN_RUN
        self._out = self._taken = 0

    def take(
        self, worker: Ready, _started: Collection[int], done: int, workers: int, _seconds_left: float = math.inf
    ) -> FuzzJob | None:
        """Gives the next job, or None while the jobs that are out could still make up the number."""
        count = min(self._size, -(-self._wanted // workers), self._wanted - done - self._out)
        if count <= 0:
            return None
        self._next, self._out, self._taken = self._next + count, self._out + count, self._taken + 1
        return _job(self._taken - 1, range(self._next - count, self._next), worker.targets)

    def give_back(self, job: Job, _seconds: float) -> None:
        if isinstance(job, FuzzJob):
            self._out -= len(job.indices)

    def reward_bucket(self, _finding: Finding) -> None:
        """Does nothing: with a fixed number of graphs, findings must not change what runs."""

    def reward_seeds(self, _job: FuzzJob, _signals: Sequence[Signal]) -> None:
        """Does nothing: with a fixed number of graphs, coverage must not change what runs."""

    def note_reaching(self, _modes: Collection[tuple[str, str]]) -> None:
        """Does nothing: with a fixed number of graphs, every mode runs, whether or not it reaches a patch."""


@dataclass
class _Budget:
    guess: float  # the seconds of a job, until one has come back
    paid: float  # the share of its last job that new code paid for
    taken: int = 0
    returned: int = 0
    seconds: float = 0
    earned: float = 0
    reached: float = 0  # what its jobs that are still out have earned by reaching new code
    graphs: int = 0  # in the jobs that it has been given
    first_seconds: float = 0  # what its first job took
    shared: int = 0  # how many of the shared graphs it has been offered

    @property
    def job_seconds(self) -> float:
        return self.seconds / self.returned if self.returned else self.guess

    @property
    def next_charge(self) -> float:
        return self.job_seconds * max(1 - self.paid, 1 / _MOST_SHARES)

    def settle(self, seconds: float) -> None:
        """Charges the mode for a job. Reaching new code earns back that job's time at most.

        Otherwise the first mode to run would earn from all the code that every mode runs, and keep its lead for long.
        """
        if not self.returned:
            self.first_seconds = seconds
        earned, self.reached = min(self.reached, seconds), 0
        self.returned, self.seconds, self.earned = self.returned + 1, self.seconds + seconds, self.earned + earned
        self.paid = earned / seconds if seconds else 0

    @property
    def spent(self) -> float:
        """Jobs that are still out count as this mode's usual time."""
        return self.taken * self.job_seconds

    @property
    def usage(self) -> float:
        return max(self.spent - self.earned, self.spent / _MOST_SHARES)

    @property
    def first_turn_seconds(self) -> float:
        return self.first_seconds if self.returned else min(self.spent, self.guess)

    def graphs_within(self, seconds: float) -> float:
        """About how many graphs it would judge in that time. There is no telling until a job has come back."""
        return seconds * self.graphs / self.spent if self.returned and self.spent else math.inf


def _opened(framework: Framework, settings: Settings) -> dict[str, _Budget]:
    """A mode that has not run is the surest to reach new lines, so it must not wait behind those that earn by them."""
    paid = 1 if settings.feedback and framework.installation.covered_modules else 0
    return {mode.name: _Budget(mode.scheduling.first_job_seconds, paid) for mode in framework.modes}


class TimeShares:
    """For a length of time. Targets share it equally, and their modes by weight, so a cheap mode sees more graphs.

    A target begins with an opening in its main compiler, which is all that a short campaign has time for. Every other
    mode then gets a first turn. The modes of one framework get different graphs, unless they are cheap. Every framework
    starts from the same ones.
    """

    def __init__(self, settings: Settings, targets: Sequence[Target], run: int, offset: int = 0) -> None:
        self._targets, self._first = targets, run * GRAPHS_IN_RUN + offset
        self._size = max(GRAPHS_IN_JOB, settings.pack or 0)
        self._stride = max(len(target.framework.modes) for target in targets) * GRADIENTS_EVERY
        self._budgets = [_opened(target.framework, settings) for target in targets]
        # A patch may be in any mode's code, and modes that the user has named are all wanted.
        self._has_opening = [not (settings.diff or target.mode_names) for target in targets]
        self._shrinking = [0.0 for _ in targets]  # seconds, which count against the target and none of its modes
        self._shared: list[tuple[str, str]] = []  # a target's label, and a graph that showed a bug there
        self._reaching: dict[str, set[str]] = defaultdict(set)  # by target, the modes in which a changed function ran

    def take(
        self, worker: Ready, started: Collection[int], _done: int, _workers: int, seconds_left: float = math.inf
    ) -> FuzzJob | None:
        """Gives the next job for a worker. `started` has the targets that this worker has run."""
        offered = min(worker.targets, key=lambda candidate: self._place_in_line(candidate, started, seconds_left))
        at, modes = offered.target, self._next_modes(offered, seconds_left)
        budgets = [self._budgets[at][mode.name] for mode in modes]
        number, fitting = budgets[0].taken, budgets[0].graphs_within(seconds_left / 2 + _LAST_JOB_SECONDS)
        count = int(min(self._size, max(fitting, _LEAST_IN_JOB)))
        if number == 0 and self._opening_seconds_left(offered):
            count = min(count, _GRAPHS_IN_FIRST_JOB)
        for budget in budgets:
            budget.taken += 1
            budget.graphs += count
        assigned = TargetModes(at, tuple(mode.name for mode in modes))
        job = _job(number, self._indices(at, modes[0], number)[:count], (assigned,))
        return replace(job, shared=self._unseen(at, modes[0]))

    def give_back(self, job: Job, seconds: float) -> None:
        if isinstance(job, FuzzJob):
            budgets = self._budgets_of(job)
            for budget in budgets:
                budget.settle(seconds / len(budgets))
        elif isinstance(job, ShrinkJob):
            self._shrinking[self._place_of(job.finding)] += seconds

    def reward_bucket(self, finding: Finding) -> None:
        """For the first finding of a bucket. What one compiler gets wrong is worth showing to the others."""
        self._budgets[self._place_of(finding)][finding.mode].earned += _SECONDS_FOR_BUCKET
        if finding.minimal:
            self._shared.append((finding.target, finding.graph))

    def reward_seeds(self, job: FuzzJob, signals: Sequence[Signal]) -> None:
        budgets, new = self._budgets_of(job), [signal for signal in signals if signal.in_compiler]
        seconds = sum(_SECONDS_FOR_SEED + _SECONDS_FOR_BASIC_BLOCK * len(signal.blocks) for signal in new)
        for budget in budgets:
            budget.reached += seconds / len(budgets)

    def note_reaching(self, modes: Collection[tuple[str, str]]) -> None:
        for label, mode in modes:
            self._reaching[label].add(mode)

    def _weight_of(self, target: int, mode: Mode) -> float:
        reaching = self._reaching[self._targets[target].label]
        is_beside = reaching and mode.name not in reaching and self._budgets[target][mode.name].returned
        return mode.scheduling.weight * (_SHARE_BESIDE_PATCH if is_beside else 1)

    def _place_in_line(self, offered: TargetModes, started: Collection[int], seconds_left: float) -> tuple[int, float]:
        """The lowest goes next: a target that has had no graph, then one in its opening, then the one most behind."""
        budgets = self._budgets[offered.target].values()
        if not any(budget.taken for budget in budgets):
            return 0, 0
        usage = sum(budget.usage for budget in budgets) + self._shrinking[offered.target]
        opening = self._opening_seconds_left(offered)
        if offered.target in started or not started:
            return 1 if opening else 2, usage
        if seconds_left < _SECONDS_WORTH_A_START:
            return 3, usage
        return 1 if opening > _SECONDS_WORTH_A_START else 2, usage + _SECONDS_BEHIND_TO_START

    def _modes_of(self, offered: TargetModes) -> list[Mode]:
        """Gives the optimised modes that a worker has, or else its baselines."""
        framework = self._targets[offered.target].framework
        modes = [mode for mode in framework.modes if mode.name in offered.modes]
        return [mode for mode in modes if mode is not framework.baseline_of(mode)] or modes

    def _opening_seconds_left(self, offered: TargetModes) -> float:
        """Estimates the work that a target's opening still has to hand out. It is 0 once the opening is over."""
        modes = self._modes_of(offered)
        are_equals = len(modes) > 1 and len({mode.scheduling.weight for mode in modes}) == 1
        if are_equals or not self._has_opening[offered.target]:
            return 0
        budget = self._budgets[offered.target][main_mode(self._targets[offered.target].framework, modes).name]
        for_graphs = (OPENING_GRAPHS - budget.graphs) / self._size * budget.job_seconds
        return max(min(for_graphs, _OPENING_SECONDS - budget.spent), 0)

    def _due_first_turn(self, target: int, modes: Sequence[Mode]) -> Mode | None:
        """Gives a mode that has not run yet, if the target can afford its first job. Cheap and heavy ones go first."""
        budgets = self._budgets[target]
        allowed = _FIRST_TURNS_SHARE * sum(budget.spent for budget in budgets.values())
        allowed -= sum(budget.first_turn_seconds for budget in budgets.values())
        waiting = [mode for mode in modes if not budgets[mode.name].taken and budgets[mode.name].guess <= allowed]
        return min(waiting, key=lambda mode: budgets[mode.name].guess / mode.scheduling.weight, default=None)

    def _next_modes(self, offered: TargetModes, seconds_left: float) -> list[Mode]:
        """After the opening and the first turns, picks the mode whose next job would end first at its weight."""
        budgets, modes = self._budgets[offered.target], self._modes_of(offered)
        main = main_mode(self._targets[offered.target].framework, modes)
        if self._has_opening[offered.target]:
            # The start of a lesser mode would be lost if the time ended in its first job.
            lesser = [mode for mode in modes if mode.scheduling.weight < main.scheduling.weight]
            late = [mode for mode in lesser if not budgets[mode.name].taken and budgets[mode.name].guess > seconds_left]
            modes = [mode for mode in modes if mode not in late]
        weights = {mode.name: self._weight_of(offered.target, mode) for mode in modes}
        ends = {name: (budgets[name].usage + budgets[name].next_charge) / weight for name, weight in weights.items()}
        if self._opening_seconds_left(offered):
            chosen = main
        else:
            chosen = self._due_first_turn(offered.target, modes) or min(modes, key=lambda mode: ends[mode.name])
        # Cheap modes that are not ahead of their share come along, so that one reference and baseline serve them all.
        cheap = [mode for mode in modes if mode.scheduling.is_cheap and mode.api is chosen.api and mode is not chosen]
        along = [mode for mode in cheap if budgets[mode.name].usage / weights[mode.name] < ends[chosen.name]]
        return [chosen, *along] if chosen.scheduling.is_cheap else [chosen]

    def _indices(self, target: int, mode: Mode, number: int) -> range:
        """Modes interleave their numbers, so that what one mode runs does not depend on another's speed.

        A job takes one remainder, so either all its graphs have gradients or none, and they fill one pack.
        """
        place = max(self._targets[target].framework.modes.index(mode) - 1, 0)
        turn, remainder = divmod(number, GRADIENTS_EVERY)
        extent = self._size * self._stride
        start = self._first + turn * extent + place * GRADIENTS_EVERY + remainder
        return range(start, start + extent, self._stride)

    def _unseen(self, target: int, mode: Mode) -> tuple[str, ...]:
        budget, label = self._budgets[target][mode.name], self._targets[target].label
        offered = self._shared[budget.shared : budget.shared + _SHARED_IN_JOB]
        budget.shared += len(offered)
        return tuple(graph for found_in, graph in offered if found_in != label)

    def _budgets_of(self, job: FuzzJob) -> list[_Budget]:
        [assigned] = job.targets
        return [self._budgets[assigned.target][name] for name in assigned.modes]

    def _place_of(self, finding: Finding) -> int:
        return [target.label for target in self._targets].index(finding.target)


def schedules_for(settings: Settings, graphs: int | None, run: int) -> dict[str, EveryMode | TimeShares]:
    """Gives the schedule for the workers of each device.

    Against the clock each device has its own, with other graphs. Otherwise the many CPU workers would use up a mode's
    share, or a target's, and the few on a GPU would never run it.
    """
    if graphs:
        return dict.fromkeys(("cpu", "cuda"), EveryMode(settings, graphs, run))
    return {
        "cpu": TimeShares(settings, settings.wanted, run),
        "cuda": TimeShares(settings, settings.wanted, run, GRAPHS_IN_RUN // 2),
    }
