"""Connects a campaign to the seed pools: adds seeds and guidance to each job, and makes rows of new seeds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from random import Random

from cluster.aim import Aim
from cluster.jobs import FuzzJob
from cluster.messages import Located
from cluster.settings.model import Settings
from corpus.store.seeds import USER_SEED, Seed, new_seed
from mutators.search.chooser import Guidance
from mutators.search.seed_pool import SeedPool
from mutators.search.signal import SearchReport, Signal

# One graph in this many is a mutant of a seed. The number shares no factor with the size of a job.
MUTANT_EVERY = 3
_USER_SEEDS_PER_JOB = 32


class Feedback:
    def __init__(self, settings: Settings, campaign: str, stored: Sequence[Seed]) -> None:
        self._settings, self._campaign = settings, campaign
        self._frameworks = [target.name for target in settings.wanted]
        own = [seed for seed in stored if (seed.framework, seed.campaign) == (USER_SEED, campaign)]
        self._user_seeds = [seed.graph for seed in own]
        self._user_seeds_run: Counter[tuple[int, str]] = Counter()  # by target and mode
        self._stored, self._aims = stored, dict[str, Aim]()  # the aims are by framework
        rng = Random(settings.seed)
        self._pools = {name: _pool_of(name, stored if settings.feedback else own, rng) for name in self._frameworks}
        for target in settings.wanted if settings.feedback else ():
            for piece in _shipped_pieces(target.name) if settings.native_share(target.framework) else ():
                self._pools[target.name].add(piece, Signal())

    def aim_at(self, located: Located) -> None:
        name = self._frameworks[located.target]
        if self._settings.feedback and name not in self._aims:
            self._aims[name] = Aim(name, located.changes, self._stored, Random(self._settings.seed))

    def learn(self, reports: Mapping[str, SearchReport]) -> list[Seed]:
        """Takes a worker's reports, by framework, and returns the new seeds to store."""
        for framework in reports.keys() & self._aims.keys():
            self._aims[framework].learn(reports[framework])
        return [
            new_seed(framework, seed.graph, self._campaign, seed.signal)
            for framework, report in reports.items()
            for seed in self._pools[framework].learn(report)
        ]

    def with_seeds(self, job: FuzzJob) -> FuzzJob:
        """Adds the user's seeds that the job's modes have not run yet, and the parents of its mutants."""
        job = self._with_user_seeds_only(job) if self._settings.graphs else self._with_all_seeds(job)
        aim = self._aims.get(self._frameworks[job.targets[0].target])
        return replace(job, guidance=aim.guidance_for(job)) if aim else job

    def _with_all_seeds(self, job: FuzzJob) -> FuzzJob:
        pool = self._pools[self._frameworks[job.targets[0].target]]
        parents = {index: parent for index in job.indices[::MUTANT_EVERY] if (parent := pool.pick_parent())}
        return replace(
            job,
            shared=job.shared + self._next_user_seeds(job, _USER_SEEDS_PER_JOB),
            guidance=Guidance(parents, pool.mutator_weights()),
        )

    def _with_user_seeds_only(self, job: FuzzJob) -> FuzzJob:
        """With --graphs, what runs must depend neither on timing nor on what the corpus held before."""
        seeds = self._user_seeds
        mutants = [index for index in job.indices if seeds and index % MUTANT_EVERY == 0]
        parents = {index: seeds[index // MUTANT_EVERY % len(seeds)] for index in mutants}
        return replace(job, shared=self._next_user_seeds(job, len(seeds)), guidance=Guidance(parents))

    def _next_user_seeds(self, job: FuzzJob, count: int) -> tuple[str, ...]:
        modes = [(assigned.target, name) for assigned in job.targets for name in assigned.modes]
        first = min(self._user_seeds_run[mode] for mode in modes)
        for mode in modes:
            self._user_seeds_run[mode] = max(self._user_seeds_run[mode], first + count)
        return tuple(self._user_seeds[first : first + count])


def _pool_of(framework: str, stored: Sequence[Seed], rng: Random) -> SeedPool:
    pool = SeedPool(rng)
    for seed in stored:
        if seed.framework == USER_SEED:
            pool.add_user_seed(seed.graph)
        elif seed.framework == framework:
            pool.add(seed.graph, seed.signal)
    return pool


def _shipped_pieces(framework: str) -> list[str]:
    """Of real architectures. benchmarks/pieces.py writes them."""
    path = files("fuzzer.targets.frameworks") / framework / "pieces.txt"
    return path.read_text(encoding="utf-8").split("\n\n") if path.is_file() else []
