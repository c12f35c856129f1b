"""The generator: a grown graph, a few mutations, and several sets of inputs."""

from random import Random

from fuzzer.errors import InputError, suggest
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import find_op
from fuzzer.graph.types import DTYPES, GraphError
from mutators import picks
from mutators.draft import MAX_GENERATED_ELEMENTS, Options
from mutators.editing import with_plain_names
from mutators.grow import grown
from mutators.mutate import MUTATORS
from mutators.values import with_further_calls

_TRIES = 200
# Beyond this, a constant's text costs a compiler more than its values can show.
_MAX_CONSTANT_ELEMENTS = 1200


def check_options(options: Options) -> None:
    for dtype in options.dtypes:
        if dtype not in DTYPES:
            raise InputError(f"unknown dtype {dtype!r}{suggest(dtype, DTYPES)}")
    for op in map(find_op, options.focus):
        if not set(op.dtypes) & {*options.dtypes, "bool"}:
            raise InputError(f"{op.name} takes none of the dtypes {', '.join(options.dtypes)}")


def graph_at(seed: int, index: int, options: Options) -> Graph:
    """Graph number `index` of a campaign. It depends on nothing else: not on timing, nor on which worker asks."""
    return generate(Random(f"{seed}:{index}"), options)


def generate(rng: Random, options: Options) -> Graph:
    for _ in range(_TRIES):
        graph = grown(rng, options)
        if _is_wanted(graph, options):
            break
    else:
        raise InputError(f"no graph can be made with the ops {options.focus} and the dtypes {options.dtypes}")
    for _ in range(rng.randint(0, 3)):
        graph = mutated(rng, graph, options)
    return with_plain_names(with_further_calls(rng, graph, options.calls))


def mutated(rng: Random, graph: Graph, options: Options) -> Graph:
    """The graph itself, if several mutators in a row do not apply."""
    for _ in range(6):
        try:
            mutant = picks.weighted(rng, MUTATORS)(rng, graph, options)
        except GraphError:
            continue
        if _is_wanted(mutant, options):
            return mutant
    return graph


def _is_wanted(graph: Graph, options: Options) -> bool:
    for node in graph.nodes:
        if node.type.size > (_MAX_CONSTANT_ELEMENTS if node.op == "constant" else MAX_GENERATED_ELEMENTS):
            return False
    return any(node.op in options.focus or not options.focus for node in graph.ops)
