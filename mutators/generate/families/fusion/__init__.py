"""Programs of 10 to 40 ops that make several kernels, so that a compiler has to decide which loops to merge.

Their inputs are small whole numbers, and nearly all their ops are exact on those. So a deep program is checked as
sharply as a single op, and an element that comes from the wrong place always shows.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Shape
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.generate.families.fusion.program import Program
from mutators.generate.families.fusion.reads import READS
from mutators.generate.families.fusion.steps import LARGE_STEPS, STEPS, Step

# Most are a vector or two with a tail. Compilers unroll a reduction of fewer than eight elements.
_SIZES = (8, 9, 9, 10, 11, 12, 13, 16, 17, 17, 18, 19, 20, 24, 33)
_SHORT_SIZES = (2, 2, 3, 3, 4, 5)
_MOST_STEPS = 20
MOST_ELEMENTS_IN_LARGE_PROGRAM = 400_000


def fusion_graph(rng: Random, options: Options) -> Graph:
    # The last step often adds ten more ops.
    return _grown(rng, options, _shape(rng), STEPS, rng.randint(options.max_ops, options.max_ops * 3 // 2))


def large_fusion_graph(rng: Random, options: Options) -> Graph:
    """From a few thousand elements, a compiler splits reductions, or hands them to a library with what feeds them."""
    options = replace(options, max_elements=MOST_ELEMENTS_IN_LARGE_PROGRAM)
    return _grown(rng, options, _large_shape(rng), LARGE_STEPS, rng.randint(1, options.max_ops))


def _grown(rng: Random, options: Options, shape: Shape, weights: Mapping[Step, float], wanted_ops: int) -> Graph:
    program = Program(rng, options, shape, [picks.weighted(rng, READS) for _ in range(rng.choice((1, 2, 2, 3)))])
    steps = [picks.weighted(rng, weights) for _ in range(rng.randint(2, 4))]
    for _ in range(_MOST_STEPS):
        if program.op_count >= wanted_ops:
            break
        program.draft.attempt(lambda _: str(rng.choice(steps)(program)))
    return program.finish()


def _shape(rng: Random) -> Shape:
    """Axes are often equally long, since a compiler that takes one for another then raises no error."""
    rank = picks.weighted(rng, {2: 58, 3: 30, 1: 5, 4: 7})
    sizes = [rng.choice(_SIZES)] * rank if picks.chance(rng, 0.6) else rng.choices(_SIZES, k=rank)
    while rank > 2 and math.prod(sizes) > 2500:
        sizes[0 if picks.chance(rng, 0.6) else rng.randrange(rank)] = rng.choice(_SHORT_SIZES)
    if rank > 1 and picks.chance(rng, 0.15):
        sizes[rng.randrange(rank)] = rng.choice(_SHORT_SIZES)
    return tuple(sizes)


def _large_shape(rng: Random) -> Shape:
    """Gives a square, or a shape with one long axis that ends just past a whole number of tiles."""
    if picks.chance(rng, 0.2):
        return (rng.choice((64, 65, 72, 129)),) * 2
    sizes = [rng.choice((1, *_SHORT_SIZES, 8, 17)) for _ in range(rng.choice((1, 1, 1, 2, 3)))]
    elements = rng.choice((2**12, 2**13, 2**14, 2**15, 2**16))
    length = 2 ** math.ceil(math.log2(max(elements / math.prod(sizes), 8))) + rng.choice((0, 1, 1, 3))
    sizes.insert(0 if picks.chance(rng, 0.6) else rng.randint(0, len(sizes)), length)
    return tuple(sizes)
