"""Graph to text. `parse(to_text(graph))` is the same graph, with the same bits in every value but a NaN."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.operation import Slot, Style, Symbol
from fuzzer.graph.ops.record import REQUIRED, Op
from fuzzer.graph.ops.transforms import OUTER_KEYWORDS
from fuzzer.graph.regions import Region, nested
from fuzzer.graph.types import Array, cast, holds_floats

# Up to this size, a tensor is printed in full unless it is plain normal data, so that a reader sees its odd values.
MAX_LISTED_ELEMENTS = 64


def to_text(graph: Graph, remarks: Mapping[str, str] | None = None) -> str:
    """A node's remark is written above it, where it differs from the one before."""
    lines, last = [], ""
    for node, line in _lines(graph, nested([node for node in graph.nodes if not node.operation.after_call])):
        if (remark := " ".join((remarks or {}).get(node.name, last).replace("\0", "").split())) != last:
            lines.append(f"# {remark}".rstrip())
        lines.append(line)
        last = remark
    lines.append(f"output({', '.join(graph.outputs)})")
    changes, calls = [node for node in graph.nodes if node.operation.after_call], 1
    for step in graph.steps:
        if step.kind == "again":
            lines += [statement(node) for node in changes if node.operation.after_call == calls]
            calls += 1
        arguments = ", ".join(f"{name}={_leaf('input', data)}" for name, data in step.values.items())
        lines.append(f"{step.kind}({arguments})")
    return "\n".join(lines) + "\n"


def _lines(graph: Graph, items: Sequence[Node | Region], indent: str = "") -> Iterator[tuple[Node, str]]:
    """Yields each line, with the node that it belongs to."""
    for item in items:
        if isinstance(item, Node):
            yield item, indent + statement(item)
            continue
        end, function = item.ends[0], item.function_name(graph.by_name)
        call = f"{end.op}({', '.join([function, *item.passed, *_keywords_of(item)])})"
        yield end, f"{indent}def {function}({', '.join(node.name for node in item.parameters)}):"
        yield from _lines(graph, item.body, indent + "    ")
        yield end, f"{indent}    return {', '.join(item.returned)}"
        yield end, f"{indent}{', '.join(item.results)} = {call}"


def _keywords_of(region: Region) -> list[str]:
    """The arguments of an op that takes a body, after those for the body's parameters."""
    end = region.ends[0]
    if not end.is_transform:
        pairs = zip(end.record.operands[2:], end.args[2:], strict=True)
        keywords = [f"{param.name}={arg}" for param, arg in pairs if arg]
    elif len(region.outer) > 1:
        keywords = [f"{OUTER_KEYWORDS[end.op]}=[{', '.join(region.outer)}]"]
    else:
        keywords = [f"{OUTER_KEYWORDS[end.op]}={name}" for name in region.outer]
    given = [param.name for param in end.record.attributes if repr(end.attrs[param.name]) != repr(param.default)]
    return [*keywords, *(f"{name}={literal(end.attrs[name])}" for name in given)]


def literal(value: Any, operands: Sequence[str] = (), number: Callable[[Any], str] = repr) -> str:
    """The text of an argument. A Slot is written as the name of its operand."""

    def text(part: Any) -> str:
        return literal(part, operands, number)

    match value:
        case Slot(at):
            return operands[at]
        case Symbol(name):
            return name
        case list():
            return f"[{', '.join(map(text, value))}]"
        case tuple():
            return f"({', '.join(map(text, value))}{',' if len(value) == 1 else ''})"
        case slice():
            parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
            return ":".join("" if part is None else text(part) for part in parts)
        case str():
            return json.dumps(value)
    return "..." if value is ... else number(value)


def index_text(index: Sequence[Any], operands: Sequence[str] = (), number: Callable[[Any], str] = repr) -> str:
    """What stands between the brackets."""
    return ", ".join(literal(entry, operands, number) for entry in index) or "()"


def operator_text(symbol: str, operands: Sequence[str]) -> str:
    if len(operands) == 1:
        return f"{symbol}{operands[0]}"
    # ** binds tighter than a minus sign on its left.
    left = f"({operands[0]})" if symbol == "**" and operands[0].startswith("-") else operands[0]
    return f"{left} {symbol} {operands[1]}"


def shortest_values(array: Array) -> list[Any]:
    """The elements as Python numbers, each float with the fewest digits that still give it in its dtype."""
    flat = array.ravel()
    dtype = array.dtype.name
    if not holds_floats(array) or dtype == "float64":
        return list(flat.tolist())
    exact = flat.astype("float64").tolist()
    shortest = list(exact)
    # Whole numbers read better in full (256.0, not 260.0), and NaN equals nothing.
    open_ = [at for at, value in enumerate(exact) if math.isfinite(value) and not (value % 1 == 0 and abs(value) < 1e9)]
    for digits in range(1, 10):
        tried = [float(f"{exact[at]:.{digits}g}") for at in open_]
        fits = cast(tried, dtype) == flat[open_]
        for at, value, fit in zip(open_, tried, fits, strict=True):
            if fit:
                shortest[at] = value
        open_ = [at for at, fit in zip(open_, fits, strict=True) if not fit]
    return shortest


def is_uniform(array: Array) -> bool:
    flat = array.ravel()
    # Its start is tried first, which settles it for a model's weights.
    return flat.size > 0 and all(part.tobytes() == flat[:1].tobytes() * part.size for part in (flat[:64], flat))


def values_text(array: Array, spell: Callable[[Any], str] = repr) -> str:
    """A flat list, or the one number that fills the array."""
    if is_uniform(array):
        return spell(shortest_values(array.ravel()[:1])[0])
    return f"[{', '.join(map(spell, shortest_values(array)))}]"


def _leaf(op: str, data: Data) -> str:
    if data.is_python:
        return f"scalar({data.array.item()!r})"
    return f"{op}({literal(data.type.shape)}, {literal(data.type.dtype)}, {_source_of(data)})"


def _source_of(data: Data) -> str:
    distribution = data.distribution
    if data.is_stored:
        return f"stored={literal(data.key)}"
    if data.seed is None or (distribution != NORMAL and data.type.size <= MAX_LISTED_ELEMENTS):
        return f"values={values_text(data.array)}"
    if distribution == NORMAL:
        return f"seed={data.seed}"
    bounds = "" if distribution.low is None else f", low={distribution.low!r}, high={distribution.high!r}"
    return f"seed={data.seed}, kind={literal(distribution.kind)}{bounds}"


def statement(node: Node) -> str:
    if node.data is not None:
        kind = "state" if node.style is Style.STATE else node.op
        return f"{node.name} = {_leaf(kind, node.data)}"
    return node.dialect.statement(node)


def signature_of(op: Op) -> str:
    """How the op is written, for users."""
    if op.name in ("getitem", "setitem"):
        return "x[index]" if op.name == "getitem" else "x[index] = value"
    params = [param.name + ("" if param.default is REQUIRED else f"={literal(param.default)}") for param in op.params]
    if op.body == "required":
        outer = [OUTER_KEYWORDS[op.name]] if op.name in OUTER_KEYWORDS else []
        has_source = any(param.kind == "source" for param in op.operands)
        params = ["body", "x", *params[2:]] if has_source else ["body", "x", "...", *outer, *params[1:]]
    return f"{op.name}({', '.join(params)})" + (f" or {op.symbol}" if op.symbol else "")
