"""Makes and types the nodes of a transform, and takes its region apart. `ops/transforms.py` has the ops' records."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fuzzer.graph.graph import Arg, Graph, Node, Value
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops.record import Op
from fuzzer.graph.ops.transforms import Signature, outer_count, slice_count, sliced_axes
from fuzzer.graph.regions import Region, flat
from fuzzer.graph.types import Array, GraphError, TensorType

if TYPE_CHECKING:
    from fuzzer.graph.builder import Builder

# Products of such numbers cannot overflow a wide integer, where the result would be undefined.
_LARGEST_COUNT = 2**15


class Part(NamedTuple):
    """One of the functions that a framework gets for a body. All of them have the body's parameters."""

    name: str
    body: Sequence[Node | Region]
    returned: Sequence[str]


def first_slice(axis: int) -> tuple[Any, ...]:
    """The index of a parameter that is a slice. If its body is inlined, the parameter is the first slice."""
    return (*[slice(None)] * axis, 0)


def typed_transform(
    builder: "Builder", op: Op, body: int, args: Sequence[Arg], attrs: Mapping[str, Any]
) -> tuple[tuple[Value, ...], Sequence[TensorType]]:
    """Gives the operands of a transform's node, and the types of its results."""
    if not all(isinstance(arg, str) and not builder.operand(arg).type.is_python for arg in args):
        raise GraphError("it takes only tensors, and its body returns only tensors")
    parameters = [node for node in builder.nodes.values() if node.is_parameter and node.within[-1:] == (body,)]
    if not body or list(args[: len(parameters)]) != [node.name for node in parameters]:
        raise GraphError(f"needs a body here, as in {op.name}(body, x) after `def body(a):`")
    passed = [node.tensors[0].type for node in parameters]
    indices = [None if axis is None else first_slice(axis) for axis in sliced_axes(op.name, passed, attrs)]
    if indices != [node.attrs.get("index") for node in parameters]:
        raise GraphError("its parameters are not the slices that it goes through")
    operands = tuple(builder.operand(str(arg)) for arg in args)
    types, inner = [operand.type for operand in operands], len(args) - outer_count(op.name, len(args))
    if inner <= len(parameters):
        raise GraphError("its body must return a value")
    signature = Signature(passed, types[: len(parameters)], types[len(parameters) : inner], types[inner:])
    rule: Any = op.infer_type
    return operands, rule(signature, **attrs)


def has_transforms(graph: Graph) -> bool:
    return any(node.is_transform for node in graph.ops)


def runs_of(node: Node, parameters: Sequence[Node]) -> int:
    """How many times the reference runs the body of a transform."""
    if node.op == "while_loop":
        return int(node.attrs["steps"]) + 1
    if node.op in ("scan", "vmap"):
        return slice_count(node.op, [parameter.tensors[0].type for parameter in parameters], node.attrs)
    return 2 if node.op == "jvp" else 1


def runs_of_nodes(nodes: Sequence[Node]) -> dict[Node, int]:
    """How many times the reference runs each node."""
    by_name = {node.name: node for node in nodes}
    runs = {}
    for node in nodes:
        if node.is_transform:
            operands = [by_name[name] for name in dict.fromkeys(node.reads) if name in by_name]
            parameters = [one for one in operands if one.is_parameter and one.within[-1:] == (node.operation.body,)]
            runs[node.operation.body] = runs_of(node, parameters)
    return {node: math.prod(runs.get(body, 1) for body in node.within) for node in nodes}


def has_test(region: Region) -> bool:
    """Whether a while_loop can end before its last step."""
    return len(region.returned) > len(region.parameters)


def ends_by_itself(graph: Graph, region: Region) -> bool:
    """Whether the test of a while_loop is sure to end it within its steps, since it only counts with constants."""
    if not has_test(region) or any(node.is_write for node in graph.ops):
        return False
    *returned, test = region.returned
    following = dict(zip((node.name for node in region.parameters), returned, strict=True))
    needed = graph.ancestors(test)
    while more := {following[name] for name in following if name in needed} - needed:
        needed |= graph.ancestors(*more)
    nodes = [node for node in graph.nodes if needed.intersection(node.names)]
    if not all(node.name in following or _is_plain_counting(node) for node in nodes):
        return False
    carries: dict[str, Array] = {}
    for _ in range(region.ends[0].attrs["steps"] + 1):
        values = dict(carries)
        for node in nodes:
            if node.data is not None:
                values[node.name] = node.data.array
            elif node.name not in carries:
                node.dialect.evaluate(node, values)
        if any((np.abs(value.astype(np.float64)) > _LARGEST_COUNT).any() for value in values.values()):
            return False
        if not values[test]:
            return True
        carries = {name: values[following[name]] for name in following if name in needed}
    return False


def _is_plain_counting(node: Node) -> bool:
    if node.is_leaf:
        return node.op == "constant" and not node.dtype.is_float
    is_counting = node.op in ("add", "subtract", "multiply") or node.family == "comparison"
    return is_counting and not node.dtype.is_float


def parts_of(region: Region, graph: Graph, memory: Memory) -> list[Part]:
    """The two branches of a cond, the test and the step of a while_loop, or the one function of any other region.

    An op that both parts need is in both.
    """
    returned, end = region.returned, region.ends[0]
    if end.op == "cond":
        halves = {"true": returned[: len(returned) // 2], "false": returned[len(returned) // 2 :]}
    elif end.op == "while_loop" and has_test(region):
        halves = {"test": returned[-1:], "body": returned[:-1]}
    else:
        return [Part(region.function_name(graph.by_name), region.body, returned)]
    return [
        Part(region.function_name(graph.by_name, role), _needed_for(names, region.body, memory), names)
        for role, names in halves.items()
    ]


def _needed_for(names: Sequence[str], body: Sequence[Node | Region], memory: Memory) -> list[Node | Region]:
    live, needed = set(names), []
    live_memory = {memory.owner[name] for name in names}
    for item in reversed(body):
        nodes = list(flat([item]))
        written = [memory.owner[name] for node in nodes if node.is_write for name in node.targets]
        if any(live.intersection(node.names) for node in nodes) or live_memory.intersection(written):
            needed.append(item)
            live.update(name for node in nodes for name in node.reads)
            live_memory.update(memory.owner[name] for node in nodes for name in node.reads)
    return needed[::-1]


def captured_by(region: Region) -> list[str]:
    """The values from outside that a body reads by their names."""
    nodes = list(flat(region.body))
    made = {name for node in (*region.parameters, *nodes) for name in node.names}
    read = [*(name for node in nodes for name in node.reads), *region.returned]
    return [name for name in dict.fromkeys(read) if name not in made]


def ops_around(graph: Graph, node: Node) -> list[str]:
    """The ops that take the bodies which a node is in. A gradient in the short form is not among them."""
    return list(dict.fromkeys(one.op for one in graph.ops if one.operation.body in node.within))


def is_differentiated(graph: Graph, node: Node) -> bool:
    """Whether some gradient may flow through a node, or through a loop that it is in."""
    related = [node, *(one for one in graph.ops if one.is_transform and one.operation.body in node.within)]
    names = {name for one in related for name in one.names}
    return any(names & graph.ancestors(one.reads[0]) & graph.descendants(one.reads[1]) for one in graph.gradients)
