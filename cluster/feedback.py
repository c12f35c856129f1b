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
from corpus.store.seeds import USER_SEED, Seed, build_name, new_seed
from mutators.search.chooser import Guidance
from mutators.search.seed_pool import MAX_SEEDS, SeedPool
from mutators.search.signal import SearchReport, Signal

# One graph in this many is a mutant of a seed. The number shares no factor with the size of a job.
MUTANT_EVERY = 3
_USER_SEEDS_PER_JOB = 32


class Feedback:
    def __init__(self, settings: Settings, campaign: str, stored: Sequence[Seed]) -> None:
        self._settings, self._campaign = settings, campaign
        self._labels = [target.label for target in settings.wanted]
        self._targets = {target.label: target for target in settings.wanted}
        own = [seed for seed in stored if (seed.framework, seed.campaign) == (USER_SEED, campaign)]
        self._user_seeds = [seed.graph for seed in own]
        self._user_seeds_run: Counter[tuple[int, str]] = Counter()  # by target and mode
        self._stored, self._rng = stored if settings.feedback else own, Random(settings.seed)
        # These are by target. Its build is known only once a worker has started it.
        self._builds: dict[str, str] = {}
        self._pools = {label: self._new_pool(label) for label in self._targets}
        self._aims: dict[str, Aim] = {}

    def _new_pool(self, label: str) -> SeedPool:
        """Only the seeds of the target's own build say what has been reached. The newest of the others are parents."""
        target, build, pool = self._targets[label], self._builds.get(label), SeedPool(self._rng)
        own, others = set(), {}
        for seed in self._stored:
            if seed.framework == USER_SEED:
                pool.add_user_seed(seed.graph)
            elif (seed.framework, seed.build) == (target.name, build):
                pool.add(seed.graph, seed.signal)
                own.add(seed.graph)
            elif seed.framework == target.name:
                others[seed.graph] = seed
        for seed in [seed for graph, seed in others.items() if graph not in own][-MAX_SEEDS:]:
            pool.inherit(seed.graph, seed.signal)
        if self._settings.feedback and self._settings.native_share(target.framework):
            for piece in _shipped_pieces(target.name):
                pool.inherit(piece, Signal())
        return pool

    def aim_at(self, located: Located) -> None:
        label = self._labels[located.target]
        if self._settings.feedback and label not in self._aims:
            # A patched build has nearly the lines of its release, so the seeds of both serve.
            stored = [seed for seed in self._stored if seed.build.partition("@")[0] == located.version]
            self._aims[label] = Aim(self._targets[label].name, located.changes, stored, Random(self._settings.seed))

    def learn(self, reports: Mapping[str, SearchReport], versions: Mapping[str, str]) -> list[Seed]:
        """Takes a worker's reports and versions, by target, and returns the new seeds to store."""
        for label in sorted(versions.keys() - self._builds.keys()):
            self._builds[label] = build_name(versions[label], label)
            self._pools[label] = self._new_pool(label)
        for label in reports.keys() & self._aims.keys():
            self._aims[label].learn(reports[label])
        return [
            new_seed(self._targets[label].name, seed.graph, self._campaign, seed.signal, self._builds.get(label, ""))
            for label, report in reports.items()
            for seed in self._pools[label].learn(report)
        ]

    def with_seeds(self, job: FuzzJob) -> FuzzJob:
        """Adds the user's seeds that the job's modes have not run yet, and the parents of its mutants."""
        job = self._with_user_seeds_only(job) if self._settings.graphs else self._with_all_seeds(job)
        aim = self._aims.get(self._labels[job.targets[0].target])
        return replace(job, guidance=aim.guidance_for(job)) if aim else job

    def _with_all_seeds(self, job: FuzzJob) -> FuzzJob:
        pool = self._pools[self._labels[job.targets[0].target]]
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


def _shipped_pieces(framework: str) -> list[str]:
    """Of real architectures. benchmarks/pieces.py writes them."""
    path = files("fuzzer.targets.frameworks") / framework / "pieces.txt"
    return path.read_text(encoding="utf-8").split("\n\n") if path.is_file() else []
