"""The generator of graphs with native calls: a sample from the framework's catalogue, and a few mutations."""

from contextlib import suppress
from dataclasses import replace
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import EagerDied, NoAnswer
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import GraphError
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.generate.families.tensor_indices import indexing_graph
from mutators.generate.generator import forward_part, mutated
from mutators.mutate.arguments import with_gradients
from mutators.mutate.native import NATIVE_MUTATORS
from mutators.mutate.native.operands import other_dtype

# The frameworks' own tests have run the plain samples, so few are left as they are.
_MUTATIONS = {0: 1, 1: 8, 2: 8, 3: 5, 4: 3}
_INDEXING_SHARE = 0.03
_TRIES = 40


def new_native_graph(rng: Random, options: Options, *, gradients: bool) -> tuple[Graph, str]:
    """A graph with one call, and the catalogue's entry that it comes from. Raises GraphError if the options allow none.

    If the baseline crashes or hangs on the way, the graph that made it do so is the result, and will be a finding.
    """
    assert options.samples is not None
    chosen = rng.choice(options.native_focus) if options.native_focus else None
    for _ in range(_TRIES):
        entry = ""
        try:
            if chosen is None and picks.chance(rng, _INDEXING_SHARE):
                graph = pruned(indexing_graph(rng, options))
            else:
                entry, graph = options.samples.pick(rng, chosen)
            if graph.fatal_call:
                return graph, entry
            graph = graph if _has_wanted_dtypes(graph, options) else other_dtype(rng, graph, options)
            return _mutant(rng, graph, options, picks.weighted(rng, _MUTATIONS), gradients=gradients), entry
        except EagerDied as death:
            return death.graph, entry
        except (GraphError, NoAnswer):
            continue  # this one is refused, or needs more memory than a runner may have
    raise GraphError(f"no sample of {chosen or 'any op'} runs with the dtypes {', '.join(options.dtypes)}")


def native_offspring(rng: Random, parent: Graph, options: Options, *, gradients: bool) -> Graph:
    """Raises GraphError if there is none that the options allow."""
    if options.samples is None or options.focus or options.native_focus or len(parent.ops) > options.max_ops:
        raise GraphError("not what was asked for")
    if parent.dialect is not options.samples.eager.dialect:
        raise GraphError("it has another framework's calls")
    parent = forward_part(parent).with_eager(options.samples.eager)
    try:
        return _mutant(rng, parent, options, rng.choice((1, 1, 2)), gradients=gradients)
    except EagerDied as death:
        return death.graph
    except NoAnswer as error:
        raise GraphError(f"this mutant cannot be made: {error}") from None


def _mutant(rng: Random, graph: Graph, options: Options, count: int, *, gradients: bool) -> Graph:
    for _ in range(count):
        graph, _ = mutated(rng, graph, replace(options, focus=()), NATIVE_MUTATORS)
    if not (graph.eager and _has_wanted_dtypes(graph, options)):
        raise GraphError("not what was asked for")
    # Autograd refuses writes to its leaves, and no rewrite can take a native write out.
    if gradients and options.gradients and graph.dialect.has_gradients and not any(node.is_write for node in graph.ops):
        with suppress(GraphError):
            return with_gradients(rng, graph)
    return graph


def _has_wanted_dtypes(graph: Graph, options: Options) -> bool:
    allowed = {*options.dtypes, "bool", "int32", "int64"}  # conditions and indices are not data
    return all(node.dtype in allowed or node.type.is_python for node in graph.nodes if node.is_leaf)
