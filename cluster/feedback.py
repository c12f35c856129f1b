"""What earlier graphs have to say in a block of new ones. The coordinator holds this, and workers a Breeder."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from cluster.messages import Block, Judged
from cluster.settings import Settings
from cluster.stock import Stock
from corpus.kept import GIVEN, Kept

# One graph in this many is a mutant of a kept one. It shares no factor with the size of a block.
MUTANT_EVERY = 3
_GIVEN_IN_BLOCK = 32


class Feedback:
    def __init__(self, settings: Settings, campaign: str, stored: Sequence[Kept]) -> None:
        self._settings, self._frameworks = settings, [target.name for target in settings.wanted]
        given = [one for one in stored if (one.framework, one.campaign) == (GIVEN, campaign)]
        self._given = [one.graph for one in given]
        self._handed_out: dict[object, int] = {}  # for each set of lanes, how many of those it has had
        rng, parents = Random(settings.seed), stored if settings.feedback else given
        self._stocks = {name: Stock(name, campaign, rng, parents) for name in self._frameworks}

    def learn(self, judged: Judged) -> list[Kept]:
        return [kept for stock in self._stocks.values() for kept in stock.learn(judged)]

    def filled(self, block: Block) -> Block:
        """With the given graphs that its lanes have not run yet, and the parents of its mutants."""
        if self._settings.graphs:
            return self._for_a_count(block)
        stock = self._stocks[self._frameworks[block.lanes[0].target]]
        parents = {index: stock.parent() for index in islice(block.indices, 0, None, MUTANT_EVERY)}
        return replace(
            block,
            shared=block.shared + self._next_given(block.lanes, _GIVEN_IN_BLOCK),
            parents={index: text for index, text in parents.items() if text},
            weights=stock.weights(),
            guided=self._settings.feedback,
        )

    def _for_a_count(self, block: Block) -> Block:
        """What runs must depend neither on what was found when, nor on what the corpus held before."""
        mutants = [index for index in block.indices if self._given and index % MUTANT_EVERY == 0]
        parents = {index: self._given[index // MUTANT_EVERY % len(self._given)] for index in mutants}
        return replace(block, shared=self._next_given(block.lanes, len(self._given)), parents=parents)

    def _next_given(self, lanes: object, most: int) -> tuple[str, ...]:
        first = self._handed_out.get(lanes, 0)
        self._handed_out[lanes] = first + most
        return tuple(self._given[first : first + most])
