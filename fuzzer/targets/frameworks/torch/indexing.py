"""Indexing and writes. torch documents that it takes no negative step, so such a slice is a forward one and a flip."""

from typing import Any

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops.indexing import Index, expand_ellipsis
from fuzzer.graph.ops.record import Trait
from fuzzer.graph.text.printer import index_text
from fuzzer.graph.transforms import ops_around
from fuzzer.targets.emit.common import index_of
from fuzzer.targets.emit.lowering import Call


def _is_reversed(entry: Any) -> bool:
    return isinstance(entry, slice) and (entry.step or 1) < 0


def _forwards(index: Index, shape: tuple[int, ...]) -> tuple[Index, list[int], list[int]]:
    """The index with positive steps only, the shape that it selects, and the axes of that which were reversed."""
    entries: list[Any] = []
    region: list[int] = []
    flipped = []
    sizes = iter(shape)
    for entry in expand_ellipsis(index, len(shape)):
        size = 1 if entry is None else next(sizes)
        if not isinstance(entry, int):
            picked = range(size)[entry or slice(None)]
            if _is_reversed(entry):
                flipped.append(len(region))
                entry = slice(picked[-1], picked[0] + 1, -picked.step) if picked else slice(0, 0)
            region.append(len(picked))
        entries.append(entry)
    return (tuple(entries) if flipped else index), region, flipped


def getitem(call: Call) -> str:
    index, _, flipped = _forwards(index_of(call), call.type().shape)
    return f"{call.x}[{index_text(index)}]" + (f".flip({flipped})" if flipped else "")


def slice_axis(call: Call) -> str:
    if (call.step or 1) < 0:
        return getitem(call)
    return f"torch.ops.aten.slice({call.x}, {call.axis}, {call.start}, {call.stop}, {call.step or 1})"


def _assignment(call: Call, target: str, value: str) -> str:
    index, region, flipped = _forwards(call.index, call.type().shape)
    if flipped and not call.is_scalar(1):
        value = f"{value}.expand({region}).flip({flipped})"
    return f"{target}[{index_text(index)}] = {value}"


def write(call: Call) -> str:
    value = call.arg(1)
    # NumPy reads the whole value before it writes. torch documents that overlapping memory gives no defined result.
    overlaps = not call.is_scalar(1) and call.memory.owner[value] == call.memory.owner[call.x]
    if overlaps and (value != call.x or call.node.op == "setitem"):
        value += ".clone()"
    if call.node.op == "setitem":
        return _assignment(call, call.x, value)
    return f"{call.x} {call.node.record.symbol}= {value}"


def slice_update(call: Call) -> str:
    *before, last = call.index or (None,)
    if isinstance(last, slice) and not _is_reversed(last) and all(entry == slice(None) for entry in before):
        value = f"{call.tensor(1)}.expand({_forwards(call.index, call.type().shape)[1]})"
        return f"torch.slice_scatter({call.x}, {value}, {len(before)}, {last.start}, {last.stop}, {last.step or 1})"
    call.afterwards.append(_assignment(call, call.node.name, call.arg(1)))
    if not call.is_scalar(1) and "vmap" in ops_around(call.graph, call.node):
        # vmap is documented to write a batched value only to a batched tensor. This copy is one if the value is.
        zero = f"{call.arg(1)}.new_zeros(())"
        return f"torch.where({zero} == 0, {call.x}, {zero}).contiguous()"
    return f"{call.x}.clone(memory_format=torch.contiguous_format)"


def take(call: Call) -> str:
    axis = (call.axis or 0) % call.type().rank
    # A rank-0 tensor in brackets would be read as a Python integer.
    if call.type(1).rank == 0:
        return f"{call.x}[{':, ' * axis}{call.arg(1)}[None]].squeeze({axis})"
    return f"{call.x}[{':, ' * axis}{call.arg(1)}]"


def immutable(graph: Graph, memory: Memory) -> set[str]:
    """Written memory with a view that torch would make as a copy."""
    owners = set()
    keeps_layout = False  # torch's results follow their operands' strides, and the graph's are row-major
    for node in graph.ops:
        if node.is_write or not node.dialect.is_portable:
            continue
        view = node.record.view
        if memory.is_view(node.name) and memory.is_written(node.name):
            flips = view == "flip" or (view == "index" and _has_negative_step(node))
            computed = not graph.by_name[memory.owner[node.name]].is_leaf
            if flips or (node.op == "reshape" and computed and keeps_layout):
                owners.add(memory.owner[node.name])
        keeps_layout = keeps_layout or not memory.is_row_major(node.name)
    return owners


def _has_negative_step(node: Node) -> bool:
    return any(map(_is_reversed, node.attrs["index"])) if node.op == "getitem" else (node.attrs["step"] or 1) < 0


def wrap_result(call: Call, text: str) -> str:
    """These may return their operand's memory where the graph has a new value. That matters if either is written."""
    node, memory = call.node, call.memory
    may_alias = Trait.MAY_ALIAS in node.record.traits or node.record.view
    if may_alias and not memory.is_view(node.name) and (memory.is_written(node.name) or memory.is_written(call.x)):
        return f"({text}).clone()"
    return text
