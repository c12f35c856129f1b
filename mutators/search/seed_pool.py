"""The seeds of one build: which graphs are kept, which is mutated next, and by which mutators."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from random import Random

from mutators.mutate import MUTATORS
from mutators.search.signal import SearchReport, SeedCandidate, Signal

MAX_SEEDS = 10_000
# Once this many seeds were kept for features alone, a graph must reach something new in a compiler to be kept.
MAX_FEATURE_SEEDS = 3000
# Take this share of parents from seeds that reached new lines or activity. They are closer to a rewrite.
_COMPILER_SEED_SHARE = 0.75
_USER_SEED_SHARE = 0.5
_TOURNAMENT_SIZE = 4
# What a mutant earns for the mutators that made it. New features are easy to come by, so they earn the least.
_FEATURE_REWARD, _COMPILER_REWARD, _FINDING_REWARD = 0.2, 1, 5
# Each mutator starts as if it had made this many mutants of average yield, so that early luck moves its weight little.
_PRIOR_MUTANTS = 30
_MAX_WEIGHT_FACTOR = 4


@dataclass
class _Seed:
    graph: str
    uses: int = 0


class SeedPool:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._seen = Signal()
        self._user_seeds: list[_Seed] = []
        self._compiler_seeds: list[_Seed] = []
        self._feature_seeds: list[_Seed] = []
        self._kept, self._kept_for_features = 0, 0  # on this build; the seeds of others take no room
        self._mutants: Counter[str] = Counter()
        self._rewards: dict[str, float] = defaultdict(float)

    def add(self, graph: str, signal: Signal) -> None:
        self._seen.update(signal)
        self._kept += 1
        self._kept_for_features += not signal.in_compiler
        self.inherit(graph, signal)

    def inherit(self, graph: str, signal: Signal) -> None:
        """Takes another build's seed as a parent. What it reached there does not count as reached here."""
        (self._compiler_seeds if signal.in_compiler else self._feature_seeds).append(_Seed(graph))

    def add_user_seed(self, graph: str) -> None:
        self._user_seeds.append(_Seed(graph))

    def learn(self, report: SearchReport) -> list[SeedCandidate]:
        """Returns the candidates that became seeds, each with the part of its signal that was new to the pool."""
        self._mutants.update(report.mutations)
        for mutator, count in report.findings.items():
            self._rewards[mutator] += _FINDING_REWARD * count
        accepted = []
        for candidate in report.candidates:
            new = candidate.signal - self._seen
            self._seen.update(new)
            for mutator in candidate.mutators:
                self._rewards[mutator] += _reward(new)
            if self._has_room_for(new):
                self.add(candidate.graph, new)
                accepted.append(replace(candidate, signal=new))
        return accepted

    def _has_room_for(self, new: Signal) -> bool:
        if not new or self._kept >= MAX_SEEDS:
            return False
        return bool(new.in_compiler) or self._kept_for_features < MAX_FEATURE_SEEDS

    def pick_parent(self) -> str | None:
        """Prefers seeds that were used less, so that one which has just been kept is soon mutated."""
        if not (seeds := self._pick_kind()):
            return None
        chosen = min(self._rng.choices(seeds, k=_TOURNAMENT_SIZE), key=lambda seed: seed.uses)
        chosen.uses += 1
        return chosen.graph

    def _pick_kind(self) -> list[_Seed]:
        if self._compiler_seeds and self._rng.random() < _COMPILER_SEED_SHARE:
            found = self._compiler_seeds
        else:
            found = self._feature_seeds or self._compiler_seeds
        if self._user_seeds and (not found or self._rng.random() < _USER_SEED_SHARE):
            return self._user_seeds
        return found

    def mutator_weights(self) -> dict[str, float]:
        """Each mutator's default weight, scaled by how its reward per mutant compares with the mean."""
        mean = sum(self._rewards.values()) / max(self._mutants.total(), 1)

        def factor(name: str) -> float:
            if not mean:
                return 1
            own = (self._rewards[name] + _PRIOR_MUTANTS * mean) / (self._mutants[name] + _PRIOR_MUTANTS)
            return min(max(own / mean, 1 / _MAX_WEIGHT_FACTOR), _MAX_WEIGHT_FACTOR)

        return {mutator.__name__: own.portable * factor(mutator.__name__) for mutator, own in MUTATORS.items()}


def _reward(new: Signal) -> float:
    if new.in_compiler:
        return _COMPILER_REWARD
    return _FEATURE_REWARD if new.features else 0
