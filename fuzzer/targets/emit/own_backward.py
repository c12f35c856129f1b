"""Takes a region apart into the forward function and the backward function that a framework asks for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fuzzer.graph.gradients.own import backwards_of, passed_for
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.regions import Region, flat
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.structure import Block, Return, Statement, Step

Items = Sequence[Node | Region]


@dataclass(frozen=True)
class Share:
    """A body that gives one parameter its share of the gradient of one result."""

    result: int
    parameter: str
    region: Region


@dataclass(frozen=True)
class Pieces:
    """A region as a function that closes over nothing."""

    parameters: list[str]  # the body's own, and then the values that it reads from the scope around it
    passed: list[str]
    forward: Items
    results: list[str]
    shares: list[Share]

    @property
    def saved(self) -> list[str]:
        """The values of the forward pass that the backward pass reads."""
        return list(dict.fromkeys(name for share in self.shares for name in _free_names(share.region)))

    def incoming(self, ends: Sequence[Node]) -> list[str]:
        """A name for the gradient of each result."""
        names = [end.name for end in ends]
        for share in reversed(self.shares):
            names[share.result] = share.region.parameters[0].name
        return names


def pieces_of(graph: Graph, region: Region) -> Pieces:
    own = [node.name for node in region.parameters]
    if region.ends[0].op == "hook":
        captured = _free_names(region)
        return Pieces([*own, *captured], [*region.passed, *captured], [], own, [Share(0, own[0], region)])
    inner = {item.ends[0]: item for item in region.body if isinstance(item, Region) and item.ends[0].op == "backward"}
    results, shares = [], []
    for at, end in enumerate(region.ends):
        chain = backwards_of(graph, end)
        results.append(passed_for(graph, chain[0].reads[1]) if chain else end.reads[0])
        shares += [Share(at, node.reads[2], inner[node]) for node in chain]
    forward, captured = [item for item in region.body if item not in inner.values()], _free_names(region)
    return Pieces([*own, *captured], [*region.passed, *captured], forward, results, shares)


def _free_names(region: Region) -> list[str]:
    nodes = list(flat(region.body))
    made = {name for node in (*region.parameters, *nodes) for name in node.names}
    read = [*(name for node in nodes for name in node.reads), *(end.reads[0] for end in region.ends)]
    return [name for name in dict.fromkeys(read) if name not in made]


def backward_steps(call: Call, pieces: Pieces, incoming: Sequence[str]) -> list[Step]:
    """Ends by returning a gradient for each parameter, which is None where there is no share."""
    steps: list[Step] = []
    terms: dict[str, list[str]] = {name: [] for name in pieces.parameters}
    for share in pieces.shares:
        if (name := share.region.parameters[0].name) != incoming[share.result]:
            steps.append(Statement(incoming[share.result], name))
        steps += call.surroundings.statements(share.region.body)
        terms[share.parameter].append(share.region.ends[0].reads[0])
    return [*steps, Return(as_tuple(" + ".join(parts) or "None" for parts in terms.values()))]


def as_tuple(texts: Iterable[str]) -> str:
    parts = list(texts)
    return f"({parts[0]},)" if len(parts) == 1 else ", ".join(parts)


def bound_parameters(region: Region) -> list[Step]:
    """For a body that is written in line, gives each parameter the value that is passed for it."""
    return [Statement(passed, node.name) for node, passed in zip(region.parameters, region.passed, strict=True)]


def stopping_gradients(function: str) -> Lowering:
    """For no_grad, in a framework that has a function which stops the gradient of one value."""

    def steps(call: Call) -> list[Step]:
        region = call.region
        assert region is not None
        results = [Statement(f"{function}({end.reads[0]})", end.name) for end in region.ends]
        return [*bound_parameters(region), *call.surroundings.statements(region.body), *results]

    return Lowering(function, steps=steps)


def returning_backward(decorator: str, *, gets_tuple: bool, dense: str = "") -> Lowering:
    """For custom_gradient and hook, in a framework whose decorated function returns its results and its backward.

    With `gets_tuple`, the backward gets the gradients of several results as one argument. `dense` makes a tensor of
    a gradient that may come in another form.
    """

    def steps(call: Call) -> list[Step]:
        region = call.region
        assert region is not None
        call.disregard("stashes")
        pieces, name = pieces_of(call.graph, region), region.function_name(call.graph.by_name)
        incoming, is_several = pieces.incoming(region.ends), len(region.ends) > 1
        backward, arguments = backward_steps(call, pieces, incoming), ", ".join(incoming)
        if dense:
            used = dict.fromkeys(incoming[share.result] for share in pieces.shares)
            backward = [*(Statement(dense.format(gradient), gradient) for gradient in used), *backward]
        if gets_tuple and is_several:
            backward, arguments = [Statement("incoming", arguments), *backward], "incoming"
        results = f"({', '.join(pieces.results)})" if is_several else pieces.results[0]
        body = (
            *call.surroundings.statements(pieces.forward),
            Block(f"def {name}_backward({arguments}):", tuple(backward)),
            Return(f"{results}, {name}_backward"),
        )
        return [
            Block(f"def {name}({', '.join(pieces.parameters)}):", body),
            Statement(f"{decorator}({name})({', '.join(pieces.passed)})", ", ".join(end.name for end in region.ends)),
        ]

    return Lowering(decorator, steps=steps)
