"""The generator as a Hypothesis strategy."""

from collections.abc import Iterable
from random import Random

from hypothesis import strategies

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import DTYPES
from mutators.generate.draft import Options
from mutators.generate.families.large import large_graph
from mutators.generate.generator import GRADIENTS_EVERY, SOURCES, check_options, generate
from mutators.generate.picks import chance

# A million elements would take a property test past Hypothesis's deadline for one example.
_QUICK_SOURCES = {source: share for source, share in SOURCES.items() if source is not large_graph}


def graphs(
    *, focus: Iterable[str] = (), dtypes: Iterable[str] = DTYPES, max_ops: int = 10, calls: int = 4
) -> strategies.SearchStrategy[Graph]:
    """Valid graphs, drawn from Hypothesis's random source, so that it can replay and shrink them."""
    options = Options(tuple(focus), tuple(dtypes), max_ops, calls)
    check_options(options)

    def drawn(rng: Random) -> Graph:
        return generate(rng, options, _QUICK_SOURCES, gradients=chance(rng, 1 / GRADIENTS_EVERY))

    return strategies.randoms(use_true_random=False).map(drawn)
