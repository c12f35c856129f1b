"""A family is one way to make a new graph. `generator.FAMILIES` and `native.NATIVE_FAMILIES` list them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random

from fuzzer.graph.graph import Graph
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.mutate.leaves import MAX_LENGTHENED_ELEMENTS


@dataclass(frozen=True)
class Family:
    name: str  # as `run --families` takes it
    make: Callable[[Random, Options], Graph]  # gives a graph with one call, or raises GraphError
    weight: float  # its share of the new portable graphs, or of the new native ones
    # How many mutations follow; one of these is drawn. A graph is often worth most while it is nearly as it was made.
    mutations: tuple[int, ...] = (0, 0, 0, 1, 1, 2)
    size: float = 1  # its graphs may have this many times `max_ops` ops
    most_elements: int = MAX_LENGTHENED_ELEMENTS  # in one tensor
    # Whether slow modes get the most novel of several draws. Common ops on common dtypes would always lose.
    competes: bool = False
    is_on_request: bool = False  # it is drawn only if the user names it, or if the mode gives it a weight


def weights_of(families: Iterable[Family], options: Options) -> dict[Family, float]:
    """Gives the families that the options allow, with the weights that they have for the mode in hand."""
    allowed = [family for family in families if not options.families or family.name in options.families]
    own = {family: 0 if family.is_on_request else family.weight for family in allowed}
    weights = {family: options.family_weights.get(family.name, weight) for family, weight in own.items()}
    # A family that the user has named runs even in a mode that would not choose it.
    return {family: weight or family.weight for family, weight in weights.items() if weight or options.families}


def draw_family(rng: Random, families: Iterable[Family], options: Options) -> Family:
    return picks.weighted(rng, weights_of(families, options))
