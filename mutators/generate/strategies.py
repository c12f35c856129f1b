"""The generator as a Hypothesis strategy."""

from collections.abc import Iterable
from random import Random

from hypothesis import strategies

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import DTYPES
from mutators.generate.draft import Options
from mutators.generate.generator import GRADIENTS_EVERY, check_options, generate
from mutators.generate.picks import chance


def graphs(
    *, focus: Iterable[str] = (), dtypes: Iterable[str] = DTYPES, max_ops: int = 10, calls: int = 4
) -> strategies.SearchStrategy[Graph]:
    """Valid graphs, drawn from Hypothesis's random source, so that it can replay and shrink them."""
    # A million elements would take a property test past Hypothesis's deadline for one example.
    options = Options(tuple(focus), tuple(dtypes), max_ops, calls, family_weights={"large": 0})
    check_options(options)

    def drawn(rng: Random) -> Graph:
        return generate(rng, options, gradients=chance(rng, 1 / GRADIENTS_EVERY))

    return strategies.randoms(use_true_random=False).map(drawn)
