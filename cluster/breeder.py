"""The worker's side of feedback: makes a block's graphs, and notes what they reached."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from cluster.messages import Block, Judged, Reach
from cluster.settings import Settings
from fuzzer.graph.graph import Graph
from fuzzer.graph.parser import parse
from fuzzer.graph.printer import to_text
from fuzzer.graph.types import GraphError
from mutators import picks
from mutators.editing import with_plain_names
from mutators.families.near_miss import near_miss
from mutators.features import features
from mutators.generate import SOURCES, forward_part, graph_at, has_gradients, new_graph, offspring, with_inputs
from mutators.mutate import MUTATORS
from oracles.examiner import Result

# A draw takes about 2 ms. So many for each second that a graph costs to run are a few percent of the time.
_DRAWS_FOR_SECOND, _MOST_DRAWS = 20, 6
# Of graphs that would only waste a run. The later half are drawn without gradients, which some modes lack altogether.
_MOST_REJECTED = 8
# The coordinator hears of the best few of each batch, so that a thousand new workers do not flood it.
_REPORTED_OF_BATCH = 8
_MOST_KEPT_OPS, _MOST_KEPT_CHARACTERS = 16, 6000


@dataclass(frozen=True)
class _Made:
    graph: Graph
    mutators: tuple[str, ...] = ()  # if it is a mutant of a kept graph


class Breeder:
    def __init__(self, settings: Settings) -> None:
        self._seed, self._options = settings.seed, settings.options
        self._runs: dict[str, Counter[str]] = defaultdict(Counter)  # by mode, how often each feature has run
        self._reported: dict[str, set[str]] = defaultdict(set)  # by framework
        self._made: dict[int, _Made] = {}  # the current block's

    def plain(self, block: Block) -> list[Graph]:
        """Each depends only on the seed, its number and its parent."""
        self._made = {}
        for index in block.indices:
            rng = Random(f"{self._seed}:{index}")
            if mutant := self._mutant(rng, block, index, gradients=has_gradients(index)):
                self._made[index] = _Made(with_inputs(rng, mutant.graph, self._options), mutant.mutators)
            else:
                self._made[index] = _Made(graph_at(self._seed, index, self._options))
        return [one.graph for one in self._made.values()]

    def guided(self, block: Block, mode: str, seconds_each: float, waste: Callable[[Graph], float]) -> list[Graph]:
        """For each number, the newest of a few draws. `waste` gives the chance that a run would show nothing."""
        self._made, graphs, runs = {}, [], self._runs[mode]
        draws = min(1 + int(seconds_each * _DRAWS_FOR_SECOND), _MOST_DRAWS)
        for index in block.indices:
            rng = Random(f"{self._seed}:{index}")
            candidates = self._candidates(rng, block, index, draws, waste)
            best = self._made[index] = max(candidates, key=lambda one: _novelty(one.graph, runs))
            runs.update(features(best.graph))
            graphs.append(with_inputs(rng, best.graph, self._options))
        return graphs

    def _candidates(
        self, rng: Random, block: Block, index: int, draws: int, waste: Callable[[Graph], float]
    ) -> Iterator[_Made]:
        source = picks.weighted(rng, SOURCES)
        # Rules match common ops on common dtypes, which would always lose to rare ones.
        draws, rejected = 1 if source is near_miss and index not in block.parents else draws, 0
        while draws:
            gradients = has_gradients(index) and rejected < _MOST_REJECTED // 2
            made = self._mutant(rng, block, index, gradients=gradients) if rejected < _MOST_REJECTED // 2 else None
            made = made or _Made(new_graph(rng, self._options, source, gradients=gradients))
            if rejected < _MOST_REJECTED and picks.chance(rng, waste(made.graph)):
                rejected += 1
            else:
                draws -= 1
                yield made

    def _mutant(self, rng: Random, block: Block, index: int, *, gradients: bool) -> _Made | None:
        if index not in block.parents:
            return None
        weights = {mutator: block.weights.get(mutator.__name__, weight) for mutator, weight in MUTATORS.items()}
        # A parent may not fit this campaign's options, or be text that a stranger's corpus merely calls a graph.
        with suppress(GraphError):
            graph, used = offspring(rng, parse(block.parents[index]), self._options, weights, gradients=gradients)
            return _Made(graph, tuple(mutator.__name__ for mutator in used))
        return None

    def note(self, judged: Judged, framework: str, results: Sequence[Result]) -> None:
        """Only a graph that passed is worth keeping: the mutants of one that fails mostly fail for the same cause."""
        reported, news = self._reported[framework], []
        for result in results:
            if made := self._made_of(result):
                judged.mutations.update((framework, name) for name in made.mutators)
                if result.judgement.verdict == "ok" and len(made.graph.ops) <= _MOST_KEPT_OPS:
                    news.append((made, {note[0] for note in result.outcome.activity}, features(made.graph)))
        news.sort(key=lambda one: (-len(one[1] - reported), -len(one[2] - reported) / len(one[0].graph.nodes)))
        for made, activity, found in news[:_REPORTED_OF_BATCH]:
            if (activity | found) - reported and (text := _short_text(made.graph)):
                reach = Reach(framework, text, found - reported, activity - reported, made.mutators)
                judged.reached.append(reach)
                reported.update(found, activity)

    def note_finding(self, judged: Judged, framework: str, result: Result) -> None:
        if made := self._made_of(result):
            judged.fruitful_mutations.update((framework, name) for name in made.mutators)

    def _made_of(self, result: Result) -> _Made | None:
        return None if result.subject.origin is None else self._made.get(result.subject.origin)


def _novelty(graph: Graph, runs: Counter[str]) -> float:
    """For the time that it takes, which grows with its ops from the cost of about three."""
    return sum(1 / (1 + runs[one]) for one in features(graph)) / (len(graph.ops) + 3)


def _short_text(graph: Graph) -> str:
    """Empty if it has long lists of values."""
    spelled = sum(node.type.size for node in graph.nodes if node.data and node.data.seed is None)
    text = to_text(with_plain_names(forward_part(graph))) if spelled < _MOST_KEPT_CHARACTERS else ""
    return text if len(text) <= _MOST_KEPT_CHARACTERS else ""
