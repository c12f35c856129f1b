"""Regions: ops that take a body.

A graph is one flat tuple of nodes, and the nodes of a body are in it like any others. `Node.within` says which bodies a
node is in, and `Operation.body` says which body an op takes. The values that a body returns are that op's operands. So
code that follows operands, as the mutators and the shrinker do, needs to know nothing of regions. Nor does the
reference, once `rewrite/unroll.py` has written out the transforms, whose bodies do not run exactly once.

`nested` is the one walker. The printers show what it gives, and `settled` uses it to put every new graph in order.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.operation import Style
from fuzzer.graph.ops.transforms import outer_count
from fuzzer.graph.types import GraphError


@dataclass(frozen=True)
class Region:
    """A body, and the op that takes it."""

    parameters: tuple[Node, ...]  # the operand of each is the value that is passed for it
    body: tuple["Node | Region", ...]
    ends: tuple[Node, ...]  # the op has one node for each of its results, but a transform has one for all

    @property
    def passed(self) -> list[str]:
        return [(node.reads or node.names)[0] for node in self.parameters]

    @property
    def returned(self) -> list[str]:
        """A gradient's body returns one value, however many parameters it has."""
        if (end := self.ends[0]).is_transform:
            return end.reads[len(self.parameters) : len(end.reads) - len(self.outer)]
        return [node.reads[0] for node in (self.ends[:1] if end.is_gradient else self.ends)]

    @property
    def outer(self) -> list[str]:
        """The op's operands that come from outside its body."""
        return self.ends[0].reads[_inner_count(self.ends[0]) :]

    @property
    def results(self) -> list[str]:
        return [name for node in self.ends for name in node.names]

    def function_name(self, taken: Container[str], role: str = "body") -> str:
        name = f"{self.ends[0].name}_{role}"
        while name in taken:
            name += "_"
        return name


def _inner_count(end: Node) -> int:
    """How many of the operands of an op that takes a body, the first ones, are values of that body."""
    return len(end.reads) - outer_count(end.op, len(end.reads)) if end.is_transform else 2


def nested(nodes: Sequence[Node], depth: int = 0) -> list[Node | Region]:
    """Gathers the nodes of each body, with those of the op that takes it, into a Region."""
    inside, ends = defaultdict[int, list[Node]](list), defaultdict[int, list[Node]](list)
    place_of: dict[int, Node] = {}  # a region stands where its op first follows the whole body
    for node in nodes:
        if len(node.within) > depth:
            inside[node.within[depth]].append(node)
            place_of[node.within[depth]] = node
        elif body := node.operation.body:
            if place_of.get(body) not in ends[body]:
                place_of[body] = node
            ends[body].append(node)
    body_at = {node: body for body, node in place_of.items()}
    items: list[Node | Region] = []
    for node in nodes:
        if node in body_at:
            items.append(_region(nested(inside[body_at[node]], depth + 1), ends[body_at[node]]))
        elif len(node.within) == depth and not node.operation.body:
            items.append(node)
    return items


def _region(items: Sequence[Node | Region], ends: Sequence[Node]) -> Region:
    parameters = [item for item in items if isinstance(item, Node) and item.is_parameter]
    if len({(node.op, node.args[::2] if node.is_gradient else ()) for node in ends}) > 1:
        raise GraphError("only one op may take a body")
    if ends[0].is_transform and len(ends) > 1:
        raise GraphError("only one op may take a body")
    if ends[0].is_gradient:
        ends = sorted(ends, key=lambda node: node.reads[1])
        if [node.reads[1] for node in ends] != sorted(node.name for node in parameters):
            raise GraphError("grad: with a body, it gives one gradient for each parameter")
        ends = [node for parameter in parameters for node in ends if node.reads[1] == parameter.name]
    return Region(tuple(parameters), tuple(item for item in items if item not in parameters), tuple(ends))


def flat(items: Sequence[Node | Region]) -> Iterator[Node]:
    for item in items:
        if isinstance(item, Region):
            yield from flat([*item.parameters, *item.body, *item.ends])
        else:
            yield item


def has_regions(nodes: Sequence[Node]) -> bool:
    return any(node.within or node.operation.body for node in nodes)


def settled(graph: Graph) -> Graph:
    """Puts the nodes of each region together, and inlines any body that no op takes.

    Raises GraphError if a value is read where it is not in scope.
    """
    if not has_regions(graph.nodes):
        return graph
    taken = dict.fromkeys(node.operation.body for node in graph.nodes if node.operation.body)
    numbers = {body: number for number, body in enumerate(taken, start=1)}
    differentiated = {node.operation.body for node in graph.gradients}
    sources = {node.reads[1] for node in graph.gradients}
    nodes = []
    for node in graph.nodes:
        body = node.within[-1] if node.within else 0
        is_needless = body not in taken or (body in differentiated and node.name not in sources)
        if node.is_parameter and is_needless:  # it becomes a plain copy
            nodes.append(_renumbered(replace(node, operation=replace(node.operation, style=Style.NAMED)), numbers))
        else:
            nodes.append(_renumbered(node, numbers))
    graph = replace(graph, nodes=tuple(flat(nested(nodes))))
    _check_scopes(graph)
    return graph


def with_bodies_after(count: int, nodes: Sequence[Node]) -> Sequence[Node]:
    """Gives the bodies numbers above `count`, so that these nodes can follow those of another graph."""
    numbers = {node.operation.body: count + node.operation.body for node in nodes if node.operation.body}
    return [_renumbered(node, numbers) for node in nodes] if numbers else nodes


def _renumbered(node: Node, numbers: Mapping[int, int]) -> Node:
    operation = replace(node.operation, body=numbers.get(node.operation.body, 0))
    return replace(node, operation=operation, within=tuple(numbers[body] for body in node.within if body in numbers))


def _check_scopes(graph: Graph) -> None:
    made_within: dict[str, tuple[int, ...]] = {}
    body_of = {name: node.operation.body for node in graph.nodes for name in node.names}

    def check(names: Sequence[str], scope: tuple[int, ...]) -> None:
        for name in names:
            if name not in made_within or scope[: len(made_within[name])] != made_within[name]:
                raise GraphError(f"{name} is read outside the body that makes it")

    for node in graph.nodes:
        if node.operation.body:
            if own := [name for name in node.reads if body_of.get(name) == node.operation.body]:
                raise GraphError(f"{own[0]} is read in the body of the op that gives it")
            check(node.reads[: _inner_count(node)], (*node.within, node.operation.body))
            check(node.reads[_inner_count(node) :], node.within)
        else:
            check(node.reads, node.within[:-1] if node.is_parameter else node.within)
        made_within.update(dict.fromkeys(node.names, node.within))
    check(graph.outputs, ())


def implied_region(graph: Graph, gradient: Node) -> Region:
    """The short form `grad(y, x)` as a region. Its parameter is x, and its body is all that lies between x and y."""
    y, x = gradient.reads[:2]
    between = (graph.ancestors(y) & graph.descendants(x)) - {x}
    body = [item for item in nested(graph.nodes) if any(between.intersection(node.names) for node in flat([item]))]
    return Region((graph.by_name[x],), tuple(body), (gradient,))


def final_gradients(graph: Graph) -> tuple[Node, ...]:
    """The gradients, if they can all be taken last, by a backward pass over the graph itself. Otherwise none."""
    names = {node.name for node in graph.gradients}
    if not names or any(node.operation.body for node in graph.gradients):
        return ()
    return () if any(names.intersection(node.reads) for node in graph.ops) else graph.gradients


def is_straight(graph: Graph) -> bool:
    """Whether it has no regions and reads no gradient, so that any run of its other ops is a graph too."""
    return not has_regions(graph.nodes) and final_gradients(graph) == graph.gradients


def has_second_order(graph: Graph) -> bool:
    """Whether some gradient flows through another one."""
    if len(graph.gradients) < 2 or final_gradients(graph):
        return False
    memory = Memory(graph.nodes)
    for gradient in graph.gradients:
        # The memory that depends on the gradient's source, and that which does so by way of a gradient.
        varying, second_order = {gradient.reads[1]}, set[str]()
        for node in graph.nodes[: graph.nodes.index(gradient)]:
            read = {memory.owner[name] for name in node.reads}
            changed = {memory.owner[name] for name in (node.targets if node.is_write else node.names)}
            if read & second_order or (node.is_gradient and read & varying):
                second_order |= changed
            if read & varying:
                varying |= changed
        if memory.owner[gradient.reads[0]] in second_order:
            return True
    return False
