"""Chains of three or four ops of kinds that go wrong only together, and that growing op by op seldom lines up."""

from collections.abc import Sequence
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.types import NUMBERS, Shape, TensorType
from mutators.generate import motifs, picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.recipes import grow

_NARROW = ("int8", "uint8", "int16")
# Those whose result may not fit, and those that tell whether it was cut back to its dtype in between.
_WRAPPING = ("add", "subtract", "multiply", "negative", "square", "abs", "bitwise_invert", "bitwise_left_shift")
_REVEALING = (
    *(name for name, op in OPS.items() if op.family in ("comparison", "reduction", "scan")),
    *("astype", "floor_divide", "remainder", "bitwise_right_shift", "maximum", "minimum", "clip", "abs", "sign") * 2,
)
_INDEX_REDUCTIONS = ("argmax", "argmin", "argmax", "argmin", "top_k", "argsort")
_STRIDING = ("permute_dims", "matrix_transpose", "getitem", "getitem", "flip", "broadcast_to")


def narrow_integers(rng: Random, options: Options) -> Graph:
    """C++ and LLVM widen small integers, so each op must cut its result back."""
    draft = Draft(rng, options)
    type_ = TensorType((*_small_shape(rng, 0, 1), rng.choice((3, *picks.VECTOR_SIZES))), draft.dtype(_NARROW))
    x = draft.leaf(values.between(rng, type_, -(2**15), 2**15), constant=False)
    return chain(draft, x, [_WRAPPING] * rng.randint(1, 2) + [_REVEALING] * rng.randint(1, 2))


def strided_index_reduction(rng: Random, options: Options) -> Graph:
    """A compiler reorders loops to follow the strides, and must still count positions in the logical order."""
    draft = Draft(rng, options)
    type_ = TensorType(_small_shape(rng, 2, 3), draft.dtype(NUMBERS))
    x = draft.leaf(values.ordinary(rng, type_), constant=False)
    steps = [_STRIDING, *rng.sample([_STRIDING, motifs.ARITHMETIC, motifs.ACTIVATIONS], rng.randint(0, 2))]
    return chain(draft, x, [*steps, _INDEX_REDUCTIONS])


def chain_of_moves(rng: Random, options: Options) -> Graph:
    """They become one index expression, which the compiler then simplifies."""
    draft = Draft(rng, options)
    x = draft.leaf(values.ordinary(rng, TensorType(_small_shape(rng, 1, 3), draft.dtype())), constant=False)
    last = rng.choice((motifs.ARITHMETIC, motifs.REDUCTIONS, motifs.MOVES))
    return chain(draft, x, [*[motifs.MOVES] * rng.randint(2, 4), last])


def _small_shape(rng: Random, least_rank: int, most_rank: int) -> Shape:
    return tuple(rng.choice((2, 3, 4, 5, 6, 8, 9, 17)) for _ in range(rng.randint(least_rank, most_rank)))


def chain(draft: Draft, x: str, steps: Sequence[tuple[str, ...]]) -> Graph:
    for names in steps:
        x = draft.attempt(grow, motifs.one_of(draft, names, x), x) or x
    return draft.finish()


def chain_graph(rng: Random, options: Options) -> Graph:
    return rng.choice((narrow_integers, strided_index_reduction, chain_of_moves))(rng, options)
