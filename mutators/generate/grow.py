"""Makes a graph from nothing, op by op and motif by motif."""

from collections import Counter
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Family, Trait
from mutators.generate import picks
from mutators.generate.draft import Draft, Options
from mutators.generate.motifs import MOTIFS
from mutators.generate.recipes import grow, write_in_place

# A family's share does not grow with its number of ops, or maths functions would crowd out the rest.
_FAMILY_WEIGHTS: dict[Family, float] = {
    "unary": 14,
    "binary": 20,
    "comparison": 3,
    "selection": 5,
    "cast": 5,
    "softmax": 2,
    "reduction": 12,
    "scan": 3,
    "matmul": 4,
    "slicing": 10,
    "write": 2,
    "gather": 2,
    "scatter": 1,
    "sorting": 1.5,
    "network": 5,
    "shape": 16,
    "creation": 3,
}
_COMMON_OP_FACTOR = 2.5
_MEMBERS = Counter(op.family for op in OPS.values())
OP_WEIGHTS = {
    op.name: _FAMILY_WEIGHTS[op.family] / _MEMBERS[op.family] * (_COMMON_OP_FACTOR if Trait.COMMON in op.traits else 1)
    for op in OPS.values()
    if op.family != "boundary"
}


def random_op(draft: Draft, x: str | None = None) -> str:
    weights = {name: weight for name, weight in OP_WEIGHTS.items() if not x or draft.type(x).dtype in OPS[name].dtypes}
    return grow(draft, picks.weighted(draft.rng, weights), x)


def grown(rng: Random, options: Options) -> Graph:
    draft = Draft(rng, options)
    draft.pick_value(options.dtypes)
    wanted = rng.randint(min(2, options.max_ops), options.max_ops)
    focus = [name for name in options.focus if name in OP_WEIGHTS]
    focus_at = rng.randrange(wanted) if focus else None
    for _ in range(wanted * 3):
        count = sum(not node.is_leaf for node in draft.builder.nodes.values())
        if focus_at is not None and count >= focus_at:
            focus_at = None if draft.attempt(grow, rng.choice(focus)) else focus_at
        elif count >= wanted:
            break
        elif draft.chance(0.25):
            draft.attempt(rng.choice(MOTIFS))
        else:
            draft.attempt(write_in_place if draft.chance(0.05) else random_op)
    return draft.finish()
