"""Mutators that give a compiler more to fuse, or that change what it may fuse."""

from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.operation import Style
from fuzzer.graph.rewrite.editing import replaced
from mutators.generate import motifs
from mutators.generate.draft import Options
from mutators.mutate.sites import followed_by, pick_node


def extend_chain(rng: Random, graph: Graph, options: Options) -> Graph:
    return followed_by(rng, graph, options, motifs.pointwise_chain)


def fuse_slices(rng: Random, graph: Graph, options: Options) -> Graph:
    return followed_by(rng, graph, options, motifs.neighbours)


def expose_intermediate(rng: Random, graph: Graph, _options: Options) -> Graph:
    """One more output, which a fused loop must now store on its way."""
    node = pick_node(rng, graph, lambda node: not (node.is_write or node.within) and node.name not in graph.outputs)
    return Graph(graph.nodes, (*graph.outputs, node.name), graph.steps)


def with_graph_break(rng: Random, graph: Graph, _options: Options) -> Graph:
    read = {name for node in graph.ops for name in node.reads}
    target = pick_node(
        rng, graph, lambda node: node.name in read and not node.is_leaf and graph.dialect.has_graph_breaks
    )
    return replaced(graph, target, lambda builder, args: builder.call("graph_break", builder.copy(target, args)))


def respell_operator(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = pick_node(rng, graph, lambda node: not node.is_leaf and not node.is_write and node.record.symbol)
    style = Style.NAMED if node.style is Style.OPERATOR else Style.OPERATOR
    return replaced(graph, node, lambda builder, args: builder.apply(node.op, args, node.attrs, style))
