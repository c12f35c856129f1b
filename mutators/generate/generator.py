"""The generator: a new graph or an earlier one, a few mutations, and several sets of inputs."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

from fuzzer.errors import InputError, suggest
from fuzzer.graph.calls import run_by_caller
from fuzzer.graph.gradients.limits import broken_limit
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import EagerDied
from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.ops.autograd import NEED_GRADIENTS
from fuzzer.graph.ops.transforms import TRANSFORMS
from fuzzer.graph.regions import has_regions
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.transforms import has_transforms, runs_of_nodes
from fuzzer.graph.types import DTYPES, FLOATS, GraphError, dtype_of
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.generate.families import chains
from mutators.generate.families.autograd import autograd_graph, custom_op_graph
from mutators.generate.families.control_flow import control_flow_graph
from mutators.generate.families.fusion import MOST_ELEMENTS_IN_LARGE_PROGRAM, fusion_graph, large_fusion_graph
from mutators.generate.families.inference import inference_graph
from mutators.generate.families.large import MAX_LARGE_ELEMENTS, large_graph
from mutators.generate.families.memory import memory_graph
from mutators.generate.families.near_miss import near_miss
from mutators.generate.families.objects import objects_graph
from mutators.generate.families.vectors import vector_graph
from mutators.generate.family import Family, draw_family, weights_of
from mutators.generate.grow import grown
from mutators.generate.values import with_further_calls
from mutators.mutate import Mutator, autograd, weights_for
from mutators.mutate.arguments import strided_argument, with_gradients
from mutators.mutate.bodies import with_checkpoint
from mutators.mutate.callers import written_by_caller
from mutators.mutate.custom_ops import with_custom_op
from mutators.mutate.fusion import with_graph_break
from mutators.mutate.leaves import MAX_LENGTHENED_ELEMENTS
from mutators.mutate.transforms import wrapped_in

GROWN = Family("grown", grown, 28, mutations=(0, 1, 2, 3), size=math.inf, competes=True)
OBJECTS = Family("objects", objects_graph, 10, mutations=(0,), size=math.inf, is_on_request=True)
FAMILIES = (
    GROWN,
    Family("near-misses", near_miss, 38),
    Family("control-flow", control_flow_graph, 14, mutations=(0, 0, 1, 2), size=8),
    Family("autograd", autograd_graph, 9, mutations=(0, 0, 0, 1), size=2.3),
    Family("custom-ops", custom_op_graph, 4, mutations=(0, 0, 1), size=2.3),
    Family("memory", memory_graph, 9, competes=True),
    Family("vectors", vector_graph, 10, competes=True),
    Family("large", large_graph, 6, most_elements=MAX_LARGE_ELEMENTS),
    Family("chains", chains.chain_graph, 9),
    Family("fusion", fusion_graph, 10, mutations=(0, 0, 0, 1), size=4),
    Family("large-fusion", large_fusion_graph, 2, (0,), size=2.5, most_elements=MOST_ELEMENTS_IN_LARGE_PROGRAM),
    Family("inference", inference_graph, 2, mutations=(0, 0, 0, 1), size=3),
    OBJECTS,
)
# What puts these into a graph for --focus. They cannot be grown like other ops.
_BOUNDARIES: dict[str | None, Mutator] = {
    **{op: partial(wrapped_in, op) for op in TRANSFORMS},
    "argument": strided_argument,
    "returned": written_by_caller,
    "graph_break": with_graph_break,
    "checkpoint": with_checkpoint,
    "autocast": autograd.with_autocast,
    "custom_op": with_custom_op,
}
# The same, for ops that go into a graph once it has its gradients.
_AFTER_GRADIENTS: dict[str | None, Mutator] = {
    "hook": autograd.with_hook,
    "custom_gradient": autograd.with_custom_gradient,
    "backward": autograd.with_custom_gradient,
    "no_grad": autograd.with_no_grad,
    "memory_budget": autograd.with_memory_budget,
    "flip_signs": autograd.with_random_signs,
}
GRADIENTS_EVERY = 4
_TRIES = 200
# Past this many in all, the reference of one graph's gradients can cost as much as hundreds of other graphs.
_MOST_ELEMENTS_WITH_GRADIENTS = 2**19
# Beyond this, a constant's text costs a compiler more than its values can show.
_MAX_CONSTANT_ELEMENTS = 1200
# The reference works through every run of a body, and a long loop shows no more than a short one.
_MOST_UNROLLED_NODES = 300


def check_options(options: Options) -> None:
    for dtype in options.dtypes:
        if dtype not in DTYPES:
            raise InputError(f"unknown dtype {dtype!r}{suggest(dtype, DTYPES)}")
    for op in map(find_op, options.focus):
        if not set(op.dtypes) & {*options.dtypes, "bool"}:
            raise InputError(f"{op.name} takes none of the dtypes {', '.join(options.dtypes)}")


def has_gradients(index: int) -> bool:
    return index % GRADIENTS_EVERY == GRADIENTS_EVERY - 1


def graph_at(seed: int, index: int, options: Options) -> Graph:
    """Graph number `index` of a campaign. It depends on nothing else: not on timing, nor on which worker asks."""
    return generate(Random(f"{seed}:{index}"), options, gradients=has_gradients(index))


def generate(rng: Random, options: Options, *, gradients: bool = False) -> Graph:
    """Gives a new portable graph. `gradients` is a wish, which the options may rule out."""
    return with_inputs(rng, new_graph(rng, options, portable_family(rng, options), gradients=gradients), options)


def portable_family(rng: Random, options: Options) -> Family:
    """Draws one. If the options name only native families, this serves until a framework's samples have been read."""
    return draw_family(rng, FAMILIES, options) if weights_of(FAMILIES, options) else GROWN


def with_inputs(rng: Random, graph: Graph, options: Options) -> Graph:
    return with_plain_names(with_further_calls(rng, graph, options.calls))


def new_graph(rng: Random, options: Options, family: Family, *, gradients: bool) -> Graph:
    """With one call. Only a grown graph can be made to have a given op, or to fit whatever the options."""
    chosen = rng.choice(options.focus) if options.focus else None
    floats = tuple(dtype for dtype in options.dtypes if dtype_of(dtype).is_float)
    takes_floats = chosen is None or FLOATS[0] in OPS[chosen].dtypes
    needs_gradients = chosen == "grad" or chosen in _AFTER_GRADIENTS
    gradients = needs_gradients or (gradients and options.gradients and bool(floats) and takes_floats)
    inner = replace(
        options,
        focus=(chosen,) if chosen and OPS[chosen].family != "boundary" else (),
        dtypes=floats if gradients else options.dtypes,
    )
    for attempt in range(_TRIES):
        is_early = attempt < _TRIES // 10
        with suppress(GraphError):
            graph = _mutant(rng, inner, family if is_early and not inner.focus else GROWN)
            if graph.objects:  # its family has made all of it
                return graph
            graph = _BOUNDARIES[chosen](rng, graph, inner) if chosen in _BOUNDARIES else graph
            # Some ops, such as a comparison at the end, seldom leave anything to differentiate.
            if needs_gradients or (gradients and is_early and not graph.gradients):
                if sum(node.type.size for node in graph.nodes) > _MOST_ELEMENTS_WITH_GRADIENTS:
                    continue
                graph = with_gradients(rng, graph)
            if chosen is None:
                return sometimes_wrapped(graph, inner)
            if chosen in _AFTER_GRADIENTS:
                graph = _AFTER_GRADIENTS[chosen](rng, graph, inner)
            if any(node.op == chosen for node in graph.ops) and not broken_limit(graph):
                return graph
    raise InputError(f"no graph can be made with {chosen} and the dtypes {', '.join(options.dtypes)}")


def sometimes_wrapped(graph: Graph, options: Options) -> Graph:
    """Some graphs with gradients get a checkpoint, a hook or the like. A few without them get a checkpoint."""
    rng = Random(graph.structure_digest)
    if has_regions(graph.nodes):
        return graph
    if graph.gradients and picks.chance(rng, 0.2):
        return autograd.wrapped(rng, graph, options)
    if picks.chance(rng, 0.04 if graph.gradients else 0.005):
        with suppress(GraphError):
            return with_checkpoint(rng, graph, options)
    return graph


def _mutant(rng: Random, options: Options, family: Family) -> Graph:
    graph = family.make(rng, options)
    if not _is_wanted(graph, options, family.most_elements) or len(graph.ops) > options.max_ops * family.size:
        raise GraphError("not what was asked for")
    for _ in range(rng.choice(family.mutations)):
        graph, _ = mutated(rng, graph, options)
    return graph


def offspring(
    rng: Random, parent: Graph, options: Options, learned: Mapping[str, float], *, gradients: bool
) -> tuple[Graph, list[Mutator]]:
    """A mutant with one call, and what made it. Raises GraphError if there is none that the options allow.

    If the baseline crashes or hangs on the way, the graph that made it do so is the result, and will be a finding.
    """
    eager = options.samples.eager if options.samples else None
    if not parent.is_portable and not (eager and eager.dialect is parent.dialect):
        raise GraphError("its native calls cannot run here")
    inner = replace(options, focus=tuple(op for op in (*options.focus, *options.native_focus) if op != "grad"))
    graph, used = forward_part(parent).with_eager(eager), []
    try:
        for _ in range(rng.choice((1, 1, 2, 2, 3))):
            graph, mutator = mutated(rng, graph, inner, learned)
            used += [mutator] if mutator else []
    except EagerDied as death:
        return death.graph, used
    # Without a limit, each generation would be larger than the last.
    most_ops = max(len(parent.ops) + 1, options.max_ops)
    if not used or len(graph.ops) > most_ops or not has_wanted_dtypes(graph, options):
        raise GraphError("not what was asked for")
    gradients = gradients or any(node.op in NEED_GRADIENTS for node in graph.ops)
    if "grad" in options.focus or (gradients and options.gradients and can_take_gradients(graph)):
        graph = sometimes_wrapped(with_gradients(rng, graph), inner)
    return graph, used


def has_wanted_dtypes(graph: Graph, options: Options) -> bool:
    allowed = {*options.dtypes, "bool", "int32", "int64"}  # conditions and indices are not data
    return all(node.type.dtype in allowed or node.type.is_python for node in graph.nodes)


def can_take_gradients(graph: Graph) -> bool:
    """Near a native call, a write by the caller stays in place, and may change what a compiler has chosen to save."""
    has_fixed_write = bool(run_by_caller(graph.nodes)) and any(node.may_alias for node in graph.ops)
    return graph.dialect.has_gradients and not has_fixed_write


def forward_part(graph: Graph) -> Graph:
    """Its first call, with what was differentiated in place of each gradient."""
    # A gradient that has a body stays, since what it differentiates is not visible outside that body.
    differentiated = {node.name: node.reads[0] for node in graph.gradients if not node.operation.body}
    outputs = (differentiated.get(name, name) for name in graph.outputs)
    return pruned(Graph(graph.nodes, tuple(dict.fromkeys(outputs))))


def mutated(
    rng: Random, graph: Graph, options: Options, learned: Mapping[str, float] | None = None
) -> tuple[Graph, Mutator | None]:
    """The graph itself, if several mutators in a row do not apply. Raises EagerDied if a mutant kills the baseline."""
    weights = weights_for(graph, learned or {})
    for _ in range(6):
        mutator = picks.weighted(rng, weights)
        try:
            mutant = mutator(rng, graph, options)
        except EagerDied:
            raise
        except GraphError:
            continue
        if _is_wanted(mutant, options):
            return mutant, mutator
    return graph, None


def _is_wanted(graph: Graph, options: Options, most_elements: int = MAX_LENGTHENED_ELEMENTS) -> bool:
    for node in graph.nodes:
        if node.type.size > (_MAX_CONSTANT_ELEMENTS if node.op == "constant" else most_elements):
            return False
    if has_transforms(graph) and sum(runs_of_nodes(graph.nodes).values()) > _MOST_UNROLLED_NODES:
        return False
    return not broken_limit(graph) and any(node.op in options.focus or not options.focus for node in graph.ops)
