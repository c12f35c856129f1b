"""Short graphs on large tensors. Past a few thousand elements, compilers split loops or hand them to a library."""

from dataclasses import replace
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Shape, TensorType
from mutators.generate import motifs, picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.families.chains import chain

MAX_LARGE_ELEMENTS = 2**21 + 2**18
# The reference's cost grows with the size, so each size gets about the same share of the time.
_SIZES = {2**13: 32, 2**14: 24, 2**15: 16, 2**16: 10, 2**17: 6, 2**18: 3, 2**19: 2, 2**20: 1, 2**21: 0.5}
_BEFORE = (
    *motifs.ARITHMETIC * 3,
    "astype",
    "astype",
    "square",
    "abs",
    "maximum",
    "minimum",
    "where",
    "exp",
    "negative",
)
_HEAVY = (*motifs.REDUCTIONS, "sum", "sum", "max", "min", "matmul", "matmul", "matmul", "softmax", "cumulative_sum")


def large_graph(rng: Random, options: Options) -> Graph:
    """Element-wise ops and moves, around one or two ops that combine many elements."""
    size = picks.weighted(rng, _SIZES)
    draft = Draft(rng, replace(options, max_elements=min(4 * size, MAX_LARGE_ELEMENTS)))
    dtype = rng.choice(options.dtypes) if draft.chance(0.6) else draft.dtype()
    x = draft.leaf(values.ordinary(rng, TensorType(_shape(rng, size), dtype)), constant=False)
    steps = [_BEFORE if draft.chance(0.7) else motifs.MOVES for _ in range(rng.randint(0, 2))]
    steps += [_HEAVY, _BEFORE, _HEAVY][: rng.choice((1, 1, 2, 3))]
    return chain(draft, x, steps)


def _shape(rng: Random, size: int) -> Shape:
    """Of about that many elements, with an axis that may not fill its last vector."""
    sizes = [rng.choice((1, 2, 3, 8, 17, 64, 100, 128)) for _ in range(rng.choice((0, 1, 1, 1, 2)))]
    for other in sizes:
        size = max(size // other, 2)
    sizes.insert(rng.randint(0, len(sizes)), size + rng.choice((0, 0, 1, 3)))
    return tuple(sizes)
