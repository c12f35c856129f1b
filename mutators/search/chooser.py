"""A worker's side of the search: makes the graphs of a job, and reports which of them reached something new."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from typing import NamedTuple

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import NoAnswer
from fuzzer.graph.ops import OPS
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.child.blocks import Span, is_within
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.generate.family import Family, draw_family
from mutators.generate.generator import (
    GROWN,
    OBJECTS,
    forward_part,
    graph_at,
    has_gradients,
    new_graph,
    offspring,
    portable_family,
    with_inputs,
)
from mutators.generate.native import NATIVE_FAMILIES, SAMPLES, new_native_graph
from mutators.search.features import features
from mutators.search.signal import SearchReport, SeedCandidate, Signal
from mutators.sweep.sweeper import Planned

# Making a candidate takes about 2 ms. Allow 20 candidates for each second of compile time, which adds about 4%.
_CANDIDATES_PER_SECOND = 20
_MAX_CANDIDATES = 6
# After this many candidates were skipped as a waste of time, the next one is taken whatever it is.
_MAX_SKIPPED, _EARLY_SKIPS = 20, 4
# Only the best few graphs of a batch are reported, so that a thousand new workers do not flood the coordinator.
_REPORTED_PER_BATCH = 8
_MAX_SEED_OPS = 16
# A larger graph costs more to compile, so it is kept only for something new that it made the compiler do.
_MAX_OPS_FOR_COMPILER_SIGNAL = 48
_HINTED_SHARE = 0.6
_MAX_SEED_CHARACTERS = 6000

SkipProbability = Callable[[Graph], float]


@dataclass(frozen=True)
class Guidance:
    """What the seed pool contributes to the graphs of a job."""

    parents: Mapping[int, str] = field(default_factory=dict)  # for some graph indices, the seed to mutate
    mutator_weights: Mapping[str, float] = field(default_factory=dict)
    unmutated: frozenset[int] = frozenset()  # the indices whose seed runs as it is
    steps: range = range(0)  # of the mode's planned sweep


class Observation(NamedTuple):
    """What became of one graph of the current job in an optimised mode."""

    graph_index: int
    passed: bool
    signal: Signal  # what the compiler did with it


@dataclass(frozen=True)
class _Candidate:
    graph: Graph
    mutators: tuple[str, ...] = ()  # those that made it, if it is a mutant of a seed
    entry: str = ""  # of the framework's catalogue, if it was made from one of its samples
    planned: Planned | None = None  # if it is a step of a sweep


class GraphChooser:
    def __init__(self, seed: int, options: Options) -> None:
        self._seed = seed
        self._feature_runs: dict[str, Counter[str]] = defaultdict(Counter)  # by mode, how often each feature has run
        self._reported: dict[str, Signal] = defaultdict(Signal)  # by target
        self._reports: dict[str, SearchReport] = defaultdict(SearchReport)  # by target, not yet taken
        self._chosen: dict[int, _Candidate] = {}  # by graph index
        self._planned: list[Planned] = []  # those of the current job that have no index yet
        self.options = options  # for the jobs that follow
        self.hints: Sequence[str] = ()  # likewise: the ops that a patch seems to be about

    def reproducible(
        self, indices: Sequence[int], guidance: Guidance, can_run: Callable[[Graph], bool] = lambda _: True
    ) -> list[Graph]:
        """Starts a job whose graphs depend only on the campaign's seed, their indices and their parents."""
        self._chosen = {}
        for index in indices:
            candidate = self._fixed_candidate(guidance, index)
            if not can_run(candidate.graph):
                rng = Random(f"{self._seed}:{index}:again")
                [other] = self._candidates(rng, guidance, index, 1, lambda graph: 0 if can_run(graph) else 1)
                candidate = replace(other, graph=with_inputs(rng, other.graph, self.options))
            self._chosen[index] = candidate
        return [candidate.graph for candidate in self._chosen.values()]

    def _fixed_candidate(self, guidance: Guidance, index: int) -> _Candidate:
        rng, gradients = Random(f"{self._seed}:{index}"), has_gradients(index)
        if found := self._steered(rng, guidance, index, gradients) or self._native(rng, index, gradients):
            return replace(found, graph=with_inputs(rng, found.graph, self.options))
        return _Candidate(graph_at(self._seed, index, self.options))

    def guided(
        self,
        indices: Sequence[int],
        guidance: Guidance,
        mode: str,
        seconds_per_graph: float,
        skip: SkipProbability,
        planned: Sequence[Planned] = (),
    ) -> list[Graph]:
        """Starts a job. For each index, makes several candidates and keeps the one whose features have run least.

        The graphs of a planned sweep take the places of random samples, and then of the job's last graphs.
        """
        self._planned = [one for one in planned if not picks.chance(Random(one.graph.digest), skip(one.graph))]
        self._chosen, graphs, runs = {}, [], self._feature_runs[mode]
        count = min(1 + int(seconds_per_graph * _CANDIDATES_PER_SECOND), _MAX_CANDIDATES)
        for place, index in enumerate(indices):
            rng = Random(f"{self._seed}:{index}")
            if self._planned and self._is_for_plan(guidance, index, len(indices) - place):
                one = self._planned.pop(0)
                self._chosen[index] = _Candidate(one.graph, entry=one.entry, planned=one)
                graphs.append(one.graph)
                continue
            candidates = self._candidates(rng, guidance, index, count, skip)
            best = self._chosen[index] = max(candidates, key=lambda candidate: _novelty(candidate.graph, runs))
            runs.update(features(best.graph))
            graphs.append(with_inputs(rng, best.graph, self.options))
        return graphs

    def _is_for_plan(self, guidance: Guidance, index: int, places_left: int) -> bool:
        if len(self._planned) >= places_left:
            return True
        return index not in guidance.parents and self._native_family(index) is SAMPLES

    def _native_family(self, index: int) -> Family | None:
        """Gives None if the graph of this index is portable."""
        rng = Random(f"{self._seed}:{index}:native")
        return draw_family(rng, NATIVE_FAMILIES, self.options) if picks.chance(rng, self.options.native_share) else None

    def _candidates(
        self, rng: Random, guidance: Guidance, index: int, count: int, skip: SkipProbability
    ) -> Iterator[_Candidate]:
        family, skipped = portable_family(rng, self.options), 0
        if not family.competes and index not in guidance.parents:
            count = 1
        while count:
            # Repeated skips may be due to the parent, or to gradients, which some modes lack. Both are then dropped.
            is_early = skipped < _EARLY_SKIPS
            gradients = has_gradients(index) and is_early
            steered = self._steered(rng, guidance, index, gradients) if is_early else None
            candidate = steered or self._native(rng, index, gradients, is_retry=skipped > 0)
            candidate = candidate or _Candidate(new_graph(rng, self.options, family, gradients=gradients))
            if not is_early:  # the family may be the cause too, as one that always takes gradients is
                family = portable_family(rng, self.options)
            if skipped < _MAX_SKIPPED and picks.chance(rng, skip(candidate.graph)):
                skipped += 1
            else:
                # The framework is asked about each step of a native candidate, so the first one is taken.
                count = count - 1 if candidate.graph.is_portable else 0
                yield candidate

    def _steered(self, rng: Random, guidance: Guidance, index: int, gradients: bool) -> _Candidate | None:
        if index in guidance.unmutated:
            return self._as_it_is(guidance.parents[index])
        return self._mutant(rng, guidance, index, gradients=gradients) or self._hinted(rng, gradients)

    def _as_it_is(self, text: str) -> _Candidate | None:
        with suppress(GraphError):
            if (graph := parse(text)).is_portable or graph.objects:
                return _Candidate(graph)
            if self.options.samples:
                return _Candidate(graph.with_eager(self.options.samples.eager))
        return None

    def _hinted(self, rng: Random, gradients: bool) -> _Candidate | None:
        if not (self.hints and picks.chance(rng, _HINTED_SHARE)):
            return None
        op = rng.choice(self.hints)
        with suppress(InputError):  # --dtypes may rule the op out
            if op in OPS:
                return _Candidate(new_graph(rng, replace(self.options, focus=(op,)), GROWN, gradients=gradients))
            if self.options.samples:
                graph, entry = new_native_graph(rng, replace(self.options, native_focus=(op,)), gradients=gradients)
                return _Candidate(graph, entry=entry)
        return None

    def _native(self, rng: Random, index: int, gradients: bool, *, is_retry: bool = False) -> _Candidate | None:
        """A retry draws the family again, since the mode may refuse all the graphs of this index's own."""
        if (family := self._native_family(index)) is None:
            return None
        graph, entry = new_native_graph(rng, self.options, gradients=gradients, first=None if is_retry else family)
        return _Candidate(graph, entry=entry)

    def entry_of(self, graph_index: int) -> str:
        return self._chosen[graph_index].entry

    def _mutant(self, rng: Random, guidance: Guidance, index: int, *, gradients: bool) -> _Candidate | None:
        if index not in guidance.parents or self.options.families == (OBJECTS.name,):
            return None
        # A parent may not fit this campaign's options. And a stranger's corpus may hold text that is no graph.
        with suppress(GraphError, NoAnswer):
            parent = _parsed_seed(guidance.parents[index])
            if parent.is_portable and self.options.native_share == 1:
                return None
            graph, used = offspring(rng, parent, self.options, guidance.mutator_weights, gradients=gradients)
            # Feedback scales only the weights for portable graphs.
            return _Candidate(graph, tuple(mutator.__name__ for mutator in used if parent.is_portable))
        return None

    def observe(self, target: str, batch: Sequence[Observation]) -> None:
        """Only a graph that passed can become a seed: the mutants of one that fails mostly fail for the same cause."""
        report, reported, passed = self._reports[target], self._reported[target], []
        for observation in batch:
            candidate = self._chosen[observation.graph_index]
            report.mutations.update(candidate.mutators)
            if observation.passed and len(candidate.graph.ops) <= _MAX_SEED_OPS and not candidate.graph.refused_call:
                passed.append((candidate, replace(observation.signal, features=features(candidate.graph))))
            elif observation.passed and len(candidate.graph.ops) <= _MAX_OPS_FOR_COMPILER_SIGNAL:
                passed.append((candidate, observation.signal))

        def rank(entry: tuple[_Candidate, Signal]) -> tuple[int, float]:
            new = entry[1] - reported
            return -new.in_compiler, -len(new.features) / len(entry[0].graph.nodes)

        for place, (candidate, signal) in enumerate(sorted(passed, key=rank)):
            new = signal - reported
            # A runner tells of each block only once, so no graph that reached one is left out.
            is_wanted = new.blocks or (new and place < _REPORTED_PER_BATCH)
            if is_wanted and (text := _seed_text(candidate.graph)):
                report.candidates.append(SeedCandidate(text, new, candidate.mutators))
                reported.update(new)

    def observe_near(self, target: str, batch: Sequence[Observation], watched: Sequence[Span]) -> None:
        for observation in batch:
            graph = self._chosen[observation.graph_index].graph
            blocks = frozenset(block for block in observation.signal.blocks if is_within(block, watched))
            if blocks and observation.passed and len(graph.ops) <= _MAX_SEED_OPS and (text := _seed_text(graph)):
                self._reports[target].near.append((text, blocks))

    def observe_finding(self, target: str, graph_index: int) -> None:
        self._reports[target].findings.update(self._chosen[graph_index].mutators)

    def observe_failure(self, graph_index: int) -> None:
        """Takes note of any failure, whether or not its bug is known."""
        if planned := self._chosen[graph_index].planned:
            planned.note_failure()

    def take_reports(self) -> dict[str, SearchReport]:
        reports = dict(self._reports)
        self._reports.clear()
        return reports


@lru_cache(8)
def _parsed_seed(text: str) -> Graph:
    """Each candidate for one index starts from the same seed. Only a few are kept, since a seed may be large."""
    return parse(text)


def _novelty(graph: Graph, runs: Counter[str]) -> float:
    """Novelty for each unit of compile time. A compile has a fixed cost of about three ops."""
    return sum(1 / (1 + runs[feature]) for feature in features(graph)) / (len(graph.ops) + 3)


def _seed_text(graph: Graph) -> str | None:
    """None for a graph whose text would be too long. The first check saves printing long lists of values.

    None too for a graph of objects, which no mutator changes.
    """
    if graph.objects:
        return None
    if sum(node.type.size for node in graph.nodes if node.data and node.data.seed is None) >= _MAX_SEED_CHARACTERS:
        return None
    text = to_text(with_plain_names(forward_part(graph)))
    return text if len(text) <= _MAX_SEED_CHARACTERS else None
