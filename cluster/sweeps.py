"""Hands out the steps of the planned sweeps, so that no two workers and no two campaigns on a corpus repeat one.

The coordinator knows a plan only by its outline, which a worker reports once it has read its catalogue.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cluster.account import Account, Sweep
from cluster.jobs import FuzzJob
from corpus.store.tested import Tested
from fuzzer.targets.target import Target
from mutators.sweep.plan import Outline


class Sweeps:
    def __init__(self, targets: Sequence[Target], earlier: Sequence[Tested], accounts: Mapping[str, Account]) -> None:
        """The progress of each sweep is kept in its target's account, which is what gets stored."""
        self._labels, self._accounts = [target.label for target in targets], accounts
        self._by_mode: dict[tuple[str, str], Sweep] = {}
        self._done_earlier: dict[tuple[str, str, str], int] = {}
        for tested in earlier:
            for row in tested.sweeps:
                key = (tested.target, tested.version, row["digest"])
                self._done_earlier[key] = max(self._done_earlier.get(key, 0), row["done"] or 0)

    def learn(self, outlines: Mapping[tuple[str, str], Outline]) -> None:
        """Takes a worker's outlines, by target and mode. Another version or another catalogue starts from step 0."""
        for (label, mode), outline in outlines.items():
            account = self._accounts[label]
            done = self._done_earlier.get((label, account.version, outline.digest), 0)
            sweep = account.sweeps.setdefault(outline.plan, Sweep(outline, min(done, outline.steps)))
            self._by_mode[label, mode] = sweep

    def with_steps(self, job: FuzzJob) -> FuzzJob:
        sweep = self._sweep_of(job)
        if sweep is None or sweep.handed_out == sweep.outline.steps:
            return job
        start, count = sweep.handed_out, max(round(sweep.outline.share * len(job.indices)), 1)
        sweep.handed_out = min(start + count, sweep.outline.steps)
        sweep.unfinished.add(start)
        return replace(job, guidance=replace(job.guidance, steps=range(start, sweep.handed_out)))

    def finish(self, job: FuzzJob) -> None:
        if job.guidance.steps and (sweep := self._sweep_of(job)):
            sweep.unfinished.discard(job.guidance.steps.start)

    def _sweep_of(self, job: FuzzJob) -> Sweep | None:
        assigned = job.targets[0]
        return self._by_mode.get((self._labels[assigned.target], assigned.modes[0]))
