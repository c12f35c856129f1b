"""Short chains on whole vectors and their tails. Code generators have a path for each op, dtype and vector width."""

from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.types import TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.recipes import grow
from mutators.mutate.arguments import strided_argument

_FAMILY_WEIGHTS = {"unary": 3, "binary": 5, "comparison": 1, "selection": 2, "cast": 3, "reduction": 5, "scan": 1}
_MEMBERS = {family: [op for op in OPS.values() if op.family == family] for family in _FAMILY_WEIGHTS}


def vector_graph(rng: Random, options: Options) -> Graph:
    """Every dtype is as likely as float32 here."""
    draft = Draft(rng, options)
    leading = rng.choice(((), (), (rng.randint(2, 5),), (rng.choice(picks.VECTOR_SIZES[:9]),)))
    type_ = TensorType((*leading, rng.choice(picks.VECTOR_SIZES)), rng.choice(options.dtypes))
    x = draft.leaf(values.ordinary(rng, type_), constant=False)
    for _ in range(rng.randint(1, 3)):
        ops = [op for op in _MEMBERS[picks.weighted(rng, _FAMILY_WEIGHTS)] if draft.type(x).dtype in op.dtypes]
        x = (ops and draft.attempt(grow, rng.choice(ops).name, x)) or x
    graph = draft.finish()
    return strided_argument(rng, graph, options) if draft.chance(0.25) else graph
