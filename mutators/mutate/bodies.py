"""Mutators that put ops into a body."""

from itertools import takewhile
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import rebuilt
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.mutate.sites import pick_node


def with_checkpoint(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Puts some consecutive ops into the body of a checkpoint."""
    start = graph.ops.index(pick_node(rng, graph, _can_enter_body))
    ops = list(takewhile(_can_enter_body, graph.ops[start : start + rng.randint(1, 8)]))
    body = 1 + max(node.operation.body for node in graph.nodes)
    inside: dict[Arg, Arg] = {}  # for a value outside the body, the one that stands for it inside

    def edit(builder: Builder, node: Node, args: list[Arg]) -> list[str] | None:
        if node not in ops:
            return None
        builder.within = (body,)
        for name in (arg for arg in args if isinstance(arg, str) and arg not in inside):
            # A body gets most values as arguments, and reads the others from the scope around it.
            inside[name] = builder.parameter(name) if picks.chance(rng, 0.8) else name
        operands = [inside[arg] if isinstance(arg, str) else arg for arg in args]
        made = builder.add(node.operation, operands, node.place_names).names
        builder.within = ()
        results = [builder.take_body("checkpoint", body, [name]) for name in made]
        inside.update(zip(results, made, strict=True))
        return results

    return rebuilt(graph, edit)


def _can_enter_body(node: Node) -> bool:
    return not (node.is_leaf or node.is_write or node.within or node.family == "boundary")
