"""Mutators that put ops into a body."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops.autograd import SAVED
from fuzzer.graph.regions import Region, flat, nested
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import GraphError
from mutators.generate import picks
from mutators.generate.draft import Options

Item = Node | Region
# Gets a value that the body returns, the body's parameters, and all that the body makes. It may add ops to the body,
# and gives what is returned instead.
Ending = Callable[[Builder, str, Sequence[str], Sequence[str]], str]
_BOUNDARIES_IN_BODIES = ("flip_signs", "memory_budget")


def with_checkpoint(rng: Random, graph: Graph, _options: Options) -> Graph:
    """Puts some consecutive ops into the body of a checkpoint."""
    saves = rng.choice(SAVED) if picks.chance(rng, 0.4) else "nothing"
    return enclosed(rng, graph, pick_run(rng, graph, 8), "checkpoint", {"saves": saves})


def pick_run(rng: Random, graph: Graph, longest: int, around: Callable[[Node], bool] | None = None) -> list[Item]:
    """Some consecutive ops and regions that can go into a body. One of them is a node that `around` accepts."""
    items = [item for item in nested(graph.nodes) if not (isinstance(item, Node) and item.is_leaf)]
    fitting = [at for at, item in enumerate(items) if _can_enter_body(item) and any(map(around or bool, flat([item])))]
    if not fitting:
        raise GraphError("no op fits")
    at, length = rng.choice(fitting), rng.randint(1, longest)
    before = rng.randrange(length)
    earlier = list(takewhile(_can_enter_body, reversed(items[max(at - before, 0) : at])))
    return [*reversed(earlier), *takewhile(_can_enter_body, items[at : at + length - before])]


def _can_enter_body(item: Item) -> bool:
    if isinstance(item, Region):
        return not item.ends[0].is_gradient
    return not item.is_write and (item.family != "boundary" or item.op in _BOUNDARIES_IN_BODIES)


def unused_body(graph: Graph) -> int:
    """A number that no body of the graph has, nor any higher one."""
    return 1 + max(node.operation.body for node in graph.nodes)


def end_body(builder: Builder, op: str, body: int, args: Sequence[Arg], attrs: Mapping[str, Any] | None = None) -> str:
    """Adds one result of the op that takes the innermost open body."""
    inside, builder.within = builder.within, builder.within[:-1]
    result = builder.take_body(op, body, args, None, **attrs or {})
    builder.within = inside
    return result


def enclosed(
    rng: Random,
    graph: Graph,
    run: Sequence[Item],
    op: str,
    attrs: Mapping[str, Any],
    ending: Ending = lambda _builder, value, *_: value,
) -> Graph:
    """Puts these items into the body of an op. Now and then the body also returns a parameter as it is."""
    builder, body, inner = Builder(), unused_body(graph), list(flat(run))
    names = {node.name: builder.copy(node) for node in graph.nodes if node.is_leaf}
    ops, start = [node for node in graph.ops if node not in inner], graph.ops.index(inner[0])

    def copy(node: Node, scope: dict[str, str], within: tuple[int, ...]) -> None:
        builder.within, args = within, node.map_operands(scope.__getitem__)
        if node.is_gradient and not node.operation.body:
            args[1] = node.args[1]
        scope.update(
            zip(node.names, builder.nodes[builder.copy(replace(node, within=within), args)].names, strict=True)
        )

    for node in ops[:start]:
        copy(node, names, node.within)
    builder.within = (body,)
    read = [name for name in dict.fromkeys(name for node in inner for name in node.reads) if name in names]
    # A body gets most values as arguments, and reads the others from the scope around it. A backward needs them all.
    tensors = [name for name in read if not graph.type_of(name).is_python]
    passed = [name for name in tensors if op == "custom_gradient" or picks.chance(rng, 0.8)]
    inside = {**names, **{name: builder.parameter(names[name]) for name in passed}}
    for node in inner:
        copy(node, inside, (body, *node.within))
    made = [name for node in inner if not node.within and not node.is_write for name in node.names]
    later = {*graph.outputs, *(name for node in ops[start:] for name in node.reads)}
    returned = [name for name in made if name in later]
    returned += [name for name in passed if name in later and picks.chance(rng, 0.4)]
    further = [name for name in made if name not in later and picks.chance(rng, 0.15)]  # these become outputs
    builder.within = (body,)
    parameters, values = [inside[name] for name in passed], [inside[name] for name in made]
    endings = {name: ending(builder, inside[name], parameters, values) for name in (*returned, *further)}
    names.update((name, end_body(builder, op, body, [value], attrs)) for name, value in endings.items())
    for node in ops[start:]:
        copy(node, names, node.within)
    return pruned(builder.finish([names[name] for name in (*graph.outputs, *further)], graph.steps))
