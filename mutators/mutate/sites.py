"""Picks the place in a graph that a mutator changes."""

from collections.abc import Callable
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import replaced
from fuzzer.graph.types import GraphError
from mutators.generate import values
from mutators.generate.draft import Draft, Options


def pick_node(rng: Random, graph: Graph, fits: Callable[[Node], object]) -> Node:
    nodes = [node for node in graph.nodes if fits(node)]
    if not nodes:
        raise GraphError("no node fits")
    return rng.choice(nodes)


def followed_by(rng: Random, graph: Graph, options: Options, step: Callable[[Draft, str], str]) -> Graph:
    """Puts `step` between some value and all that reads it."""
    constrained = values.constrained_leaves(graph)
    target = pick_node(rng, graph, lambda node: not node.is_write and node.name not in constrained)

    def make(builder: Builder, args: list[Arg]) -> str:
        name = builder.copy(target, args)
        return step(Draft(rng, options, builder), name)

    return replaced(graph, target, make)


def free_leaf(rng: Random, graph: Graph, fits: Callable[[Node], object] = lambda _: True) -> Node:
    constrained = values.constrained_leaves(graph)
    return pick_node(rng, graph, lambda node: node.is_leaf and node.name not in constrained and fits(node))
