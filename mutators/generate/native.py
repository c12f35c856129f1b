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
from mutators.generate.generator import can_take_gradients, has_wanted_dtypes, mutated
from mutators.mutate.arguments import with_gradients
from mutators.mutate.leaves import change_dtype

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
            if chosen is None and options.samples.eager.dialect.operators and picks.chance(rng, _INDEXING_SHARE):
                graph = pruned(indexing_graph(rng, options))
            else:
                entry, graph = options.samples.pick(rng, chosen)
            if graph.fatal_call:
                return graph, entry
            graph = graph if has_wanted_dtypes(graph, options) else change_dtype(rng, graph, options)
            return _mutant(rng, graph, options, gradients=gradients), entry
        except EagerDied as death:
            return death.graph, entry
        except (GraphError, NoAnswer):
            continue  # this one is refused, or needs more memory than a runner may have
    raise GraphError(f"no sample of {chosen or 'any op'} runs with the dtypes {', '.join(options.dtypes)}")


def _mutant(rng: Random, graph: Graph, options: Options, *, gradients: bool) -> Graph:
    for _ in range(picks.weighted(rng, _MUTATIONS)):
        graph, _ = mutated(rng, graph, replace(options, focus=()))
    if not (graph.native_calls and has_wanted_dtypes(graph, options)):
        raise GraphError("not what was asked for")
    if gradients and options.gradients and can_take_gradients(graph):
        with suppress(GraphError):  # no output may have a gradient
            return with_gradients(rng, graph)
    return graph
