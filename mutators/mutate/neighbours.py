"""Mutators that put other ops around a native call, so that the compiler has something to fuse it with."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph
from fuzzer.graph.rewrite.editing import copy_into, pruned, replaced
from fuzzer.graph.types import GraphError
from mutators.generate import motifs
from mutators.generate.draft import Draft, Options
from mutators.generate.grow import random_op
from mutators.mutate.sites import free_leaf
from mutators.mutate.structure import fitted

_POINTWISE = (*motifs.ARITHMETIC, *motifs.ACTIVATIONS, "where", "abs", "negative", "flip", "roll", "logical_not")


def producer(rng: Random, graph: Graph, options: Options) -> Graph:
    """A free operand is computed inside the graph, perhaps with transposed strides."""
    leaf = free_leaf(rng, graph)

    def make(builder: Builder, _: list[Arg]) -> str:
        if leaf.type.rank > 1 and rng.random() < 0.4:
            stored = leaf.type.shape[:-2] + leaf.type.shape[:-3:-1]
            x = builder.call("matrix_transpose", Draft(rng, options, builder).fresh(stored, leaf.dtype))
        else:
            x = builder.copy(leaf)
        return motifs.then(Draft(rng, options, builder), _POINTWISE, x)

    return replaced(graph, leaf, make)


def _pick_output(rng: Random, graph: Graph) -> str:
    if not (tensors := [name for name in graph.outputs if not graph.type_of(name).is_python]):
        raise GraphError("no output is a tensor")
    return rng.choice(tensors)


def _ending_with(rng: Random, graph: Graph, builder: Builder, old: str, new: list[str]) -> Graph:
    kept = [name for name in graph.outputs if name != old or rng.random() < 0.2]
    return pruned(builder.finish(list(dict.fromkeys([*kept, *new]))))


def consumer(rng: Random, graph: Graph, options: Options) -> Graph:
    """One more op, or a pair of slices, goes on from an output."""
    builder, x = Builder(), _pick_output(rng, graph)
    copy_into(builder, graph)
    draft = Draft(rng, options, builder)
    if draft.chance(0.6):
        result = motifs.then(draft, rng.choice((_POINTWISE, motifs.REDUCTIONS, motifs.MOVES)), x)
    else:
        result = motifs.neighbours(draft, x) if draft.chance(0.5) else random_op(draft, x)
    return _ending_with(rng, graph, builder, x, [result])


def second_call(rng: Random, graph: Graph, options: Options) -> Graph:
    """Another sample goes on from an output, which stands in for one of its free operands."""
    assert options.samples is not None
    x, other = _pick_output(rng, graph), options.samples.pick(rng)
    entry = free_leaf(rng, other, lambda node: node.op == "input" and node.type.size)
    if not graph.type_of(x).size:
        raise GraphError("this output is empty")
    builder = Builder()
    copy_into(builder, graph)

    def joined(joint: str) -> list[str]:
        names = copy_into(builder, other, lambda _, node, __: joint if node is entry else None)
        return [names[name] for name in other.outputs]

    try:
        outputs = joined(x)
    except GraphError:
        same_dtype = x if graph.type_of(x).dtype == entry.dtype else builder.call("astype", x, dtype=entry.dtype)
        outputs = joined(fitted(builder, same_dtype, entry.type))
    return _ending_with(rng, graph, builder, x, outputs)
