"""How transforms are written in PyTorch, within the limits that it documents for its higher-order ops."""

from collections.abc import Sequence

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops.record import Trait
from fuzzer.graph.regions import final_gradients, flat
from fuzzer.graph.transforms import captured_by, is_differentiated, ops_around
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported
from fuzzer.targets.emit.transforms import helper_call, helper_call_on

_CONTIGUOUS_COPY = "{}.clone(memory_format=torch.contiguous_format)"


def _base_of(graph: Graph, name: str) -> str:
    """The earliest value whose memory PyTorch may give for this one. A slice of a body's argument counts as new."""
    node = graph.by_name[name]
    if node.is_leaf or node.is_parameter or not node.reads:
        return name
    if node.may_alias or node.record.view or Trait.MAY_ALIAS in node.record.traits:
        return _base_of(graph, node.reads[0])
    return name


def _distinct(call: Call, names: Sequence[str], taken: set[str]) -> list[str]:
    """Clones each value that may share memory with another of them, or with one of the bases in `taken`.

    The strides of a carry, and of the results of two branches, must agree too. They do if all are contiguous.
    """
    graph, texts, taken = call.graph, [], set(taken)
    has_strides = not graph.is_portable or not all(map(call.memory.is_row_major, call.memory.owner))
    has_strides = has_strides or graph.has_empty_value  # NumPy gives an empty array other strides than PyTorch does
    for name in names:
        base = _base_of(graph, name)
        # The result of another body may be any value that it could read.
        is_shared = base in taken or graph.by_name[base].op in ("checkpoint", "grad", "vmap", "jvp")
        if is_shared or (has_strides and graph.type_of(name).rank):
            texts.append(_CONTIGUOUS_COPY.format(name) if has_strides or base != name else f"{name}.clone()")
        else:
            texts.append(name)
        taken.add(base)
    return texts


def _returned(call: Call, names: Sequence[str]) -> list[str]:
    assert call.region is not None
    made = {name for node in flat(call.region.body) for name in node.names}
    return _distinct(call, names, call.graph.by_name.keys() - made)


def _control_flow(call: Call) -> str:
    graph, region, op = call.graph, call.region, call.node.op
    assert region is not None
    around = ops_around(graph, call.node)
    is_under_vjp = "grad" in around or (not final_gradients(graph) and is_differentiated(graph, call.node))
    if is_under_vjp or "jvp" in around or "vmap" in around:
        raise Unsupported(f"the transforms of torch.func are documented not to take control flow such as {op}")
    if (
        op == "while_loop"
        and {"cond", "while_loop", "scan"}.intersection(around)
        and is_differentiated(graph, call.node)
    ):
        raise Unsupported("while_loop is documented not to support training, and has no gradient in other control flow")
    if any(node.op == "graph_break" for node in flat(region.body)):
        raise Unsupported(f"the body of {op} must be one graph")
    captured = [_base_of(graph, name) for name in captured_by(region)]
    if len(set(captured)) < len(captured):
        raise Unsupported(f"the values that the body of {op} reads may not share memory")
    _copy_results(call)
    return helper_call_on(call, _distinct(call, region.passed, set(captured)))


def _functional(call: Call) -> str:
    _copy_results(call)
    return helper_call(call)


def _copy_results(call: Call) -> None:
    """A result may share memory with a value that the body can read. That matters only if the graph writes."""
    if call.memory.written:
        call.afterwards += [f"{name} = {_CONTIGUOUS_COPY.format(name)}" for name in call.node.names]


TRANSFORMS = {
    "cond": Lowering("torch.cond", _control_flow, returned=_returned),
    "while_loop": Lowering("torch.while_loop", _control_flow, returned=_returned),
    "scan": Lowering("torch._higher_order_ops.scan", _control_flow, returned=_returned),
    "vmap": Lowering("torch.vmap", _functional),
    "jvp": Lowering("torch.func.jvp", _functional),
}
