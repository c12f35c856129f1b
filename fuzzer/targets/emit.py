"""Graph to source text. The runner runs this text, and an exported reproducer contains it."""

import builtins
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from fuzzer.graph.functional import without_writes
from fuzzer.graph.graph import Graph, Style
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops import OPS
from fuzzer.graph.printer import is_uniform, operator_text, shortest_values
from fuzzer.graph.types import Array
from fuzzer.targets.framework import Call, Framework, Mode, Unsupported, number_text

# One thread a runner: a campaign fills the cores with runners, and sums come out in one order.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

_RUN = '''
def run(calls):
    """For each call: the outputs, then the inputs as the call left them."""
    compiled = build()
    results = [call(compiled, *[to_tensor(*argument) for argument in arguments]) for arguments in calls]
    return [[to_numpy(tensor) for tensor in tensors] for tensors in results]
'''


@dataclass(frozen=True)
class Program:
    source: str  # defines `run(calls)`, where an argument or a result is a (dtype name, array) pair
    op_at_line: Mapping[int, str]  # "op:dtype" for each line of `model`, counted from 1


def environment_of(framework: Framework, mode: Mode, device: str) -> dict[str, str]:
    """The variables that must be set before the framework is imported."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    return {**ONE_THREAD, **hidden, **framework.environment, **mode.environment}


def emit(graph: Graph, framework: Framework, mode: Mode, device: str) -> Program:
    """Raises Unsupported, with "op:dtype" and the reason as its arguments."""
    graph = _with_safe_names(graph, _words_of(framework.imports + framework.helpers))
    functional = without_writes(graph, framework.immutable(graph, Memory(graph.nodes)))
    arguments = ", ".join(node.name for node in graph.inputs)
    head = f'{framework.imports.strip()}\n\nDEVICE = "{device}"\n\n\ndef model({arguments}):\n'
    statements = _statements(functional.graph, framework, mode)
    returned = [*functional.graph.outputs, *functional.updated.values()]
    received = ", ".join(["*outputs", *functional.updated]) if functional.updated else "outputs"
    parts = [
        head + "".join(f"    {text}\n" for text, _ in statements) + f"    return [{', '.join(returned)}]",
        f"def build():\n{textwrap.indent(mode.build.strip(), '    ')}",
        f"def call({', '.join(['compiled', *(node.name for node in graph.inputs)])}):\n"
        f"    {received} = compiled({arguments})\n"
        f"    return [{', '.join(['*outputs', *(node.name for node in graph.inputs)])}]",
        framework.helpers.strip(),
        _RUN.strip(),
    ]
    first_line = head.count("\n") + 1
    return Program("\n\n\n".join(parts) + "\n", {first_line + at: op for at, (_, op) in enumerate(statements)})


def _statements(graph: Graph, framework: Framework, mode: Mode) -> list[tuple[str, str]]:
    memory = Memory(graph.nodes)
    statements = []
    for node in graph.nodes:
        call = Call(framework, graph, memory, node)
        label = f"{node.op}:{call.type().dtype if node.reads else node.type.dtype}"
        if node.op == "astype":
            label += f">{node.type.dtype}"
        try:
            _check_support(call)
            if node.op != "input":
                statements += [(text, label) for text in (_statement(call, mode), *call.afterwards)]
        except Unsupported as reason:
            raise Unsupported(label, str(reason)) from None
    return statements


def _check_support(call: Call) -> None:
    for key in (call.node.op, call.result.dtype):
        if key in call.framework.lacks:
            raise Unsupported(call.framework.lacks[key])


def _statement(call: Call, mode: Mode) -> str:
    node, framework = call.node, call.framework
    if node.op == "constant":
        return f"{node.name} = {framework.constant(call)}"
    if node.is_write:
        return framework.table["setitem"].text(call)
    line, symbol = framework.table[node.op], OPS[node.op].symbol
    text = mode.override(call) if mode.override else None
    if text is not None:
        return f"{node.name} = {text}"
    as_operator = node.style is Style.OPERATOR and line.operator
    text = operator_text(symbol, call.args) if symbol and as_operator else line.text(call)
    return f"{node.name} = {framework.detach(call, text)}"


@cache
def _words_of(source: str) -> frozenset[str]:
    """The global names that a program defines or may use."""
    defined = re.findall(r"(?:^def|^import| as) (\w+)", source, re.M)
    return frozenset(("DEVICE", "model", "compiled", "outputs", *defined, *dir(builtins)))


def _with_safe_names(graph: Graph, reserved: frozenset[str]) -> Graph:
    """Renames any variable that would hide a name which the program needs."""
    names: dict[str, str] = {}
    for name in sorted(reserved & graph.by_name.keys()):
        safe = f"{name}_"
        while safe in graph.by_name or safe in reserved or safe in names.values():
            safe += "_"
        names[name] = safe
    return graph.renamed(names) if names else graph


def nested_text(array: Array) -> str:
    """A non-empty array as nested Python lists."""
    items = [number_text(value) for value in shortest_values(array)]
    for size in reversed(array.shape):
        items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return items[0]


def fill_text(array: Array) -> str | None:
    """The one number that fills the array, if there is one. Any number fills an empty array."""
    if array.size == 0:
        return "False" if array.dtype == bool else "0"
    return number_text(shortest_values(array.ravel()[:1])[0]) if is_uniform(array) else None
