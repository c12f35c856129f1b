"""The generator: a grown graph, a few mutations, and several sets of inputs."""

from contextlib import suppress
from dataclasses import replace
from random import Random

from fuzzer.errors import InputError, suggest
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.types import DTYPES, FLOATS, GraphError
from mutators import picks
from mutators.boundary import strided_argument, with_gradients
from mutators.draft import MAX_GENERATED_ELEMENTS, Options
from mutators.editing import with_plain_names
from mutators.grow import grown
from mutators.mutate import MUTATORS
from mutators.values import with_further_calls

GRADIENTS_EVERY = 4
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
    return generate(Random(f"{seed}:{index}"), options, gradients=index % GRADIENTS_EVERY == GRADIENTS_EVERY - 1)


def generate(rng: Random, options: Options, *, gradients: bool = False) -> Graph:
    """`gradients` is a wish, which the options may rule out."""
    chosen = rng.choice(options.focus) if options.focus else None
    floats = tuple(dtype for dtype in options.dtypes if dtype in FLOATS)
    takes_floats = chosen is None or FLOATS[0] in OPS[chosen].dtypes
    gradients = chosen == "grad" or (gradients and options.gradients and bool(floats) and takes_floats)
    inner = replace(
        options,
        focus=(chosen,) if chosen and OPS[chosen].family != "boundary" else (),
        dtypes=floats if gradients else options.dtypes,
    )
    for attempt in range(_TRIES):
        with suppress(GraphError):
            graph = _mutant(rng, inner)
            graph = strided_argument(rng, graph, inner) if chosen == "argument" else graph
            # Some ops, such as a comparison at the end, seldom leave anything to differentiate.
            if chosen == "grad" or (gradients and attempt < _TRIES // 10):
                graph = with_gradients(rng, graph)
            if chosen is None or any(node.op == chosen for node in graph.ops):
                return with_plain_names(with_further_calls(rng, graph, options.calls))
    raise InputError(f"no graph can be made with {chosen} and the dtypes {', '.join(options.dtypes)}")


def _mutant(rng: Random, options: Options) -> Graph:
    graph = grown(rng, options)
    if not _is_wanted(graph, options):
        raise GraphError("not what was asked for")
    for _ in range(rng.randint(0, 3)):
        graph = mutated(rng, graph, options)
    return graph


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
