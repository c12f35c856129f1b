"""The generator of graphs with native calls: a sample from the framework's catalogue, and a few mutations."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import EagerDied, NoAnswer
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import GraphError
from mutators.generate.draft import Options
from mutators.generate.families.tensor_indices import indexing_graph
from mutators.generate.families.twins import twins_graph
from mutators.generate.families.views import views_graph, written_before_backward
from mutators.generate.family import Family, draw_family
from mutators.generate.generator import can_take_gradients, has_wanted_dtypes, mutated, sometimes_wrapped
from mutators.mutate.arguments import with_gradients
from mutators.mutate.calls import operand_to_literal, other_literal
from mutators.mutate.leaves import change_dtype, change_shape, mixed_dtypes, rank_0_operand
from mutators.sweep.operands import Variant
from mutators.sweep.refusals import SOURCES, first_refused, refusable


def _sample(rng: Random, options: Options) -> Graph:
    assert options.samples is not None
    return options.samples.pick(rng, rng.choice(options.native_focus) if options.native_focus else None)


def _indexing(rng: Random, options: Options) -> Graph:
    if not (options.samples and options.samples.eager.dialect.operators):
        raise GraphError("this framework takes no tensor as an index")
    return pruned(indexing_graph(rng, options))


def _pattern(rng: Random, options: Options) -> Graph:
    if not (options.samples and (patterns := options.samples.compiler.patterns)):
        raise GraphError("no pattern of this framework's compiler has been harvested")
    return options.samples.parsed(rng.choice(patterns[rng.choice(sorted(patterns))]))


def _refused(rng: Random, options: Options) -> Graph:
    """Gives a mutant of a sample that the baseline refuses."""
    if not (options.samples and options.samples.refused):
        raise GraphError("this framework's compiled code owes no errors")
    sample = refusable(options.samples.pick(rng))
    mutants: list[Variant] = [partial(mutator, rng, sample, options) for mutator in _OFTEN_REFUSED]
    mutants += [variant for source in SOURCES for variant in source(sample)[:6]]
    return first_refused(rng.sample(mutants, len(mutants)))


_OFTEN_REFUSED = (change_dtype, mixed_dtypes, change_shape, rank_0_operand, other_literal, operand_to_literal) * 2
# The frameworks' own tests have run the plain samples, so few are left as they are.
_MUTATIONS = (0, *[1, 2] * 8, *[3] * 5, *[4] * 3)
SAMPLES = Family("samples", _sample, 97, _MUTATIONS)
PATTERNS = Family("patterns", _pattern, 3, (1, 1, 2, 2, 3))
REFUSED = Family("refused", _refused, 2, (0,))
# A family raises GraphError at once for a framework that lacks its ops, and another is then drawn.
NATIVE_FAMILIES = (
    SAMPLES,
    PATTERNS,
    REFUSED,
    Family("indexing", _indexing, 3, _MUTATIONS),
    Family("views", views_graph, 14, mutations=(0,)),
    Family("before-backward", written_before_backward, 3, mutations=(0,)),
    Family("twins", twins_graph, 2, mutations=(0,)),
)
_TRIES = 40


def new_native_graph(
    rng: Random, options: Options, *, gradients: bool, first: Family | None = None
) -> tuple[Graph, str]:
    """A graph with one call, and the catalogue's entry that it comes from. Raises GraphError if the options allow none.

    If the baseline crashes or hangs on the way, the graph that made it do so is the result, and will be a finding.
    `first` is the family to try first.
    """
    assert options.samples is not None
    chosen = rng.choice(options.native_focus) if options.native_focus else None
    for _ in range(_TRIES):
        family = SAMPLES if chosen else first or draw_family(rng, NATIVE_FAMILIES, options)
        first = None
        entry = ""
        try:
            graph = family.make(rng, replace(options, native_focus=(chosen,) if chosen else ()))
            entry = options.samples.entry_of(graph)
            if graph.fatal_call:
                return graph, entry
            graph = graph if has_wanted_dtypes(graph, options) else change_dtype(rng, graph, options)
            return _mutant(rng, graph, options, family, gradients=gradients), entry
        except EagerDied as death:
            return death.graph, entry
        except (GraphError, NoAnswer):
            continue  # this one is refused, or needs more memory than a runner may have
    raise GraphError(f"no sample of {chosen or 'any op'} runs with the dtypes {', '.join(options.dtypes)}")


def _mutant(rng: Random, graph: Graph, options: Options, family: Family, *, gradients: bool) -> Graph:
    for _ in range(rng.choice(family.mutations)):
        graph, _ = mutated(rng, graph, replace(options, focus=()))
    if not (graph.native_calls and has_wanted_dtypes(graph, options)):
        raise GraphError("not what was asked for")
    if gradients and options.gradients and not graph.gradients and can_take_gradients(graph):
        with suppress(GraphError):  # no output may have a gradient
            return sometimes_wrapped(with_gradients(rng, graph), options)
    return graph
