"""The coordinator's side of feedback: which graphs are kept, and which are mutated next, and how."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from cluster.messages import Judged, Reach
from corpus.kept import GIVEN, Kept, kept_of
from mutators.mutate import MUTATORS

# For each framework. Past this, only a graph that makes the compiler do something new is still kept.
MOST_FOR_FEATURES = 3000
MOST_KEPT = 10_000
# Those are fewer and nearer to a rewrite rule, so they are this share of the parents.
_ACTIVE_SHARE = 0.75
_GIVEN_SHARE = 0.5
_TOURNAMENT = 4
# A mutant's yield. New features are cheap, and what the compiler did is dearer.
_FOR_FEATURES, _FOR_ACTIVITY, _FOR_FINDING = 0.2, 1, 5
# Each mutator starts with so many tries at the mean yield, and its weight moves by at most this factor.
_PRIOR_TRIES, _MOST_FACTOR = 30, 4


@dataclass
class _Parent:
    graph: str
    uses: int = 0


class Stock:
    """The kept graphs of one framework."""

    def __init__(self, framework: str, campaign: str, rng: Random, stored: Iterable[Kept] = ()) -> None:
        self._framework, self._campaign, self._rng = framework, campaign, rng
        self._seen: set[str] = set()
        self._given: list[_Parent] = []
        self._active: list[_Parent] = []
        self._others: list[_Parent] = []
        self._tries: Counter[str] = Counter()
        self._yield: dict[str, float] = defaultdict(float)
        for kept in stored:
            if kept.framework in (framework, GIVEN):
                self._add(kept)

    def _add(self, kept: Kept) -> None:
        self._seen.update(kept.features, kept.activity)
        shelf = self._given if kept.framework == GIVEN else self._active if kept.activity else self._others
        shelf.append(_Parent(kept.graph))

    def learn(self, judged: Judged) -> list[Kept]:
        """Gives what is to be stored."""
        for (framework, mutator), count in judged.mutations.items():
            self._tries[mutator] += count * (framework == self._framework)
        for (framework, mutator), count in judged.fruitful_mutations.items():
            self._yield[mutator] += _FOR_FINDING * count * (framework == self._framework)
        ours = (reach for reach in judged.reached if reach.framework == self._framework)
        return [kept for reach in ours if (kept := self._keep(reach))]

    def _keep(self, reach: Reach) -> Kept | None:
        features, activity = sorted(reach.features - self._seen), sorted(reach.activity - self._seen)
        self._seen.update(features, activity)
        for mutator in reach.mutators:
            self._yield[mutator] += _FOR_ACTIVITY if activity else _FOR_FEATURES * bool(features)
        is_worth_it = activity or (features and len(self._others) < MOST_FOR_FEATURES)
        if not is_worth_it or len(self._active) + len(self._others) >= MOST_KEPT:
            return None
        self._add(kept := kept_of(self._framework, reach.graph, self._campaign, features, activity))
        return kept

    def parent(self) -> str | None:
        """One of the less used, so that a graph that has just been kept is soon mutated."""
        found = self._active if self._active and self._rng.random() < _ACTIVE_SHARE else self._others or self._active
        shelf = self._given if self._given and (not found or self._rng.random() < _GIVEN_SHARE) else found
        if not shelf:
            return None
        chosen = min(self._rng.choices(shelf, k=_TOURNAMENT), key=lambda one: one.uses)
        chosen.uses += 1
        return chosen.graph

    def weights(self) -> dict[str, float]:
        """Each mutator's plain weight, times its yield as a share of the mean."""
        mean = sum(self._yield.values()) / max(self._tries.total(), 1)

        def factor(name: str) -> float:
            own = (self._yield[name] + _PRIOR_TRIES * mean) / (self._tries[name] + _PRIOR_TRIES)
            return min(max(own / mean, 1 / _MOST_FACTOR), _MOST_FACTOR) if mean else 1

        return {mutator.__name__: weight * factor(mutator.__name__) for mutator, weight in MUTATORS.items()}
