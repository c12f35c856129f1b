"""A mutator that puts some consecutive ops of any graph into the body of a transform."""

from dataclasses import replace
from itertools import takewhile
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.rewrite.editing import copy_into, pruned
from mutators.generate import picks
from mutators.generate.draft import Options
from mutators.mutate.sites import pick_node
from mutators.mutate.wrapping import Wrapping

_WEIGHTS = {"cond": 3, "while_loop": 3, "scan": 3, "vmap": 4, "jvp": 2, "grad": 1}
# Most of a framework's own ops have a batching rule and a formula for forward mode, and few have more to do with loops.
_NATIVE_WEIGHTS = {"cond": 1, "while_loop": 1, "scan": 0.5, "vmap": 5, "jvp": 3}


def with_transform(rng: Random, graph: Graph, options: Options) -> Graph:
    weights = dict(_WEIGHTS if graph.is_portable else _NATIVE_WEIGHTS)
    if not (options.gradients and graph.dialect.has_gradients):
        weights = {op: weight for op, weight in weights.items() if op not in ("jvp", "grad")}
    return wrapped_in(picks.weighted(rng, weights), rng, graph, options)


def wrapped_in(op: str, rng: Random, graph: Graph, _options: Options) -> Graph:
    """The ops may be in a body already. What read their results now reads values of the same types from the new op."""
    ops = _some_ops(rng, graph)
    # A derivative is of one value, which must be all that later ops need.
    while op in ("jvp", "grad") and len(ops) > 1 and len(_needed_later(graph, ops)) > 1:
        ops.pop(0)
    builder = Builder()
    wrapping = Wrapping(rng, builder, graph, ops, _needed_later(graph, ops))
    stand_ins: dict[str, str] = {}

    def edit(_builder: Builder, node: Node, _args: list[Arg]) -> list[str] | None:
        if node is ops[0]:
            stand_ins.update(zip(wrapping.made, getattr(wrapping, op)(), strict=True))
        return [stand_ins.get(name, "") for name in node.names] if node in ops else None

    # With the leaves first, all that the ops read is there when the first of them is reached.
    leaves_first = replace(graph, nodes=(*(node for node in graph.nodes if node.is_leaf), *graph.ops))
    names = copy_into(builder, leaves_first, edit)
    outputs = [*(names[name] for name in graph.outputs), *wrapping.further_outputs]
    return pruned(builder.finish(list(dict.fromkeys(outputs)), graph.steps))


def _some_ops(rng: Random, graph: Graph) -> list[Node]:
    # Other bodies have rules of their own. That of a custom op, for example, is not traced at all.
    open_bodies = {node.operation.body for node in graph.ops if node.is_transform or node.op in ("checkpoint", "grad")}
    chosen = pick_node(rng, graph, lambda node: _can_be_wrapped(node) and open_bodies.issuperset(node.within))

    def fits(node: Node) -> bool:
        return _can_be_wrapped(node) and node.within == chosen.within

    at = graph.ops.index(chosen)
    before = list(takewhile(fits, reversed(graph.ops[:at])))[: rng.randint(0, 6)]
    return [*reversed(before), *takewhile(fits, graph.ops[at : at + rng.randint(1, 6)])]


def _can_be_wrapped(node: Node) -> bool:
    if node.is_leaf or node.is_write or node.is_parameter or node.operation.body or node.family == "boundary":
        return False
    return not any(result.type.is_python for result in node.results)


def _needed_later(graph: Graph, ops: list[Node]) -> list[str]:
    read = {*graph.outputs, *(name for node in graph.ops if node not in ops for name in node.reads)}
    return [name for node in ops for name in node.names if name in read]
