"""Graph to source text. The runner runs this text, and an exported reproducer contains it."""

import builtins
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fuzzer.errors import MisfuseError
from fuzzer.graph.calls import first_call, typed_for
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Style
from fuzzer.graph.memory import Memory
from fuzzer.graph.text.native_calls import targets_text
from fuzzer.graph.text.printer import is_uniform, operator_text
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported
from fuzzer.targets.emit.partition import Partition, partition
from fuzzer.targets.emit.source import global_names, runtime_file, used_helpers
from fuzzer.targets.framework import IDENTITIES, Framework, Mode
from fuzzer.targets.native.names import check_native_calls

# One thread a runner: a campaign fills the cores with runners, and sums come out in one order.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# TF32 keeps 10 bits of a float32's 23. With this, cuBLAS and cuDNN do not use it, whatever a framework asks for.
_NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}

# The names that every program defines or may use, besides those of its framework's helpers.
_RESERVED = frozenset(
    ("DEVICE", "_", "model", "forward", "compiled", "outputs", "tape", "CAPTURED", "WEIGHTS", *dir(builtins))
)
# A larger constant is made once, outside the compiled function, as a model's weights are.
MAX_SPELLED_ELEMENTS = 4096
_WEIGHTS = "WEIGHTS = {key: to_tensor(*values) for key, values in CAPTURED.items()}"


class UnreadAttribute(MisfuseError):
    """A lowering did not look at an attribute, so what it wrote may be another op than the graph's."""


@dataclass(frozen=True)
class Program:
    source: str  # defines `run(calls)`, where an argument or a result is a (dtype name, array) pair
    op_at_line: Mapping[int, str]  # "op:dtype" for each line of `model`, counted from 1
    # A plug-in may have sound reasons to skip an attribute, and no way to say so. Its program runs, with this remark.
    caveat: str = ""
    is_native: bool = False  # then its errors are the framework's answer to the graph's own calls
    # By key. Whoever runs the source first defines CAPTURED, with a (dtype name, array) pair for each.
    captured: Mapping[str, Data] = field(default_factory=dict, compare=False)


def environment_of(framework: Framework, mode: Mode, device: str) -> dict[str, str]:
    """The variables that must be set before the framework is imported."""
    is_cpu = mode.runs_on(device) == "cpu"
    for_device = {"CUDA_VISIBLE_DEVICES": ""} if is_cpu else {**_NO_TF32, **framework.cuda.environment}
    return {**ONE_THREAD, **for_device, **framework.environment, **mode.environment}


def imports_for(framework: Framework, device: str) -> str:
    parts = (
        [framework.cuda.loading, framework.imports, framework.cuda.setup] if device == "cuda" else [framework.imports]
    )
    return "\n\n".join(part.strip() for part in parts if part)


def emit(graph: Graph, framework: Framework, mode: Mode, device: str) -> Program:
    """Raises Unsupported, with "op:dtype" and the reason as its arguments."""
    if reason := mode.refuses(graph):
        raise Unsupported(mode.name, reason)
    framework, device = mode.api or framework, mode.runs_on(device)
    check_native_calls(graph, framework)
    program = _program(graph, framework, mode, device)
    for call in graph.calls[1:]:
        typed = typed_for(graph, call)
        if typed is not graph and _program(typed, framework, mode, device) != program:
            raise Unsupported("again", "some op here is written with its sizes, so one function cannot take others")
    return program


def _program(graph: Graph, framework: Framework, mode: Mode, device: str) -> Program:
    imports = imports_for(framework, device)
    reserved = _RESERVED.union(global_names(f"{imports}\n{framework.helpers}"), framework.context)
    graph = _with_safe_names(first_call(graph), reserved)
    writer = _Writer(partition(graph, framework), framework, mode)
    head = f'{imports}\n\nDEVICE = "{device}"\n\n\n'
    model = writer.model()
    parts = [
        head + function_text("model", [*framework.context, *writer.partition.parameters], [text for text, _ in model]),
        function_text("build", [], [mode.adapt(graph, mode.build).strip()]),
        function_text("call", ["compiled", *(node.name for node in graph.inputs)], writer.call()),
        runtime_file(__package__, "run").body.strip(),
    ]
    parts += [_WEIGHTS] if writer.captured else []
    parts[3:3] = used_helpers(framework.helpers, "\n".join(parts))
    first_line = head.count("\n") + 2
    if writer.caveat and not framework.is_plugin:
        raise UnreadAttribute(writer.caveat)
    op_at_line = {first_line + at: op for at, (_, op) in enumerate(model)}
    return Program("\n\n\n".join(parts) + "\n", op_at_line, writer.caveat, bool(graph.library), writer.captured)


def function_text(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ")


def _listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def _indented(lines: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(f"    {text}", op) for text, op in lines]


class _Writer:
    """Writes `model`, which is compiled, and `call`, which passes it its arguments and collects what is checked."""

    def __init__(self, partition: Partition, framework: Framework, mode: Mode) -> None:
        self.partition, self.framework, self.mode = partition, framework, mode
        self.graph, self.memory = partition.graph, Memory(partition.graph.nodes)
        self.caveat, self.captured = "", dict[str, Data]()
        self.sources = list(dict.fromkeys(node.reads[1] for node in self.graph.gradients))
        self.autodiff = framework.autodiff if self.sources else None
        self.style = self.autodiff.style if self.autodiff else None
        self.returned = [*self.graph.outputs, *partition.updated.values()]
        # What the forward pass must give, where the backward pass is not in its scope.
        needs = [node.reads[0] for node in self.graph.gradients]
        needs += [dy for node in self.graph.gradients for dy in node.reads[2:] if dy not in partition.parameters]
        self.forward = [name for name in self.returned if not self.graph.by_name[name].is_gradient]
        self.forward += [name for name in dict.fromkeys(needs) if name not in self.forward]
        if self.style == "around":
            self.returned = self.forward

    def model(self) -> list[tuple[str, str]]:
        """Each line, with the "op:dtype" that it belongs to."""
        lines, returned = self._statements(self.partition.inside, self.framework), self.returned
        if self.autodiff and self.style == "inside":
            opening = [(text, "grad") for text in self.autodiff.start(self.sources)]
            lines = [*opening, *(_indented(lines) if opening else lines), *self._backward_lines(str)]
        elif self.style == "transform":
            arguments = ", ".join(self.partition.parameters)
            lines = [
                (f"def forward({arguments}):", "grad"),
                *_indented([*lines, (f"return {_listed(self.forward)}", "output")]),
                (f"outputs = forward({arguments})", "grad"),
                *self._backward_lines(self._from_forward),
            ]
            returned = list(map(self._from_forward, returned))
        elif self.autodiff:
            # A compiled backward pass would send zeros through every other output, and zero times NaN is NaN.
            others = self.graph.descendants(*self.sources) - {node.reads[0] for node in self.graph.gradients}
            others = {name for name in others if not self.graph.type_of(name).is_python}
            returned = [self.autodiff.detached.format(name) if name in others else name for name in returned]
        return [*lines, (f"return {_listed(returned)}", "output")]

    def call(self) -> list[str]:
        is_around = self.style == "around"
        lines = self.autodiff.start(self.sources) if self.autodiff and is_around else []
        lines += [f"{node.name} = {node.name}.item()" for node in self.graph.inputs if node.type.is_python]
        lines += [text for text, _ in self._statements(self.partition.outside, _outside(self.framework))]
        for backward_pass in (is_around and self.partition.backward_passes) or [[]]:
            lines.append(f"outputs = compiled({', '.join(self.partition.parameters)})")
            lines += [self._backward(backward_pass, self._received)] if backward_pass else []
        inputs = [node.name for node in self.graph.inputs]
        has_numbers = any(self.graph.type_of(name).is_python for name in self.graph.observed)
        if self.returned == list(self.graph.outputs):
            observed = ["*outputs", *inputs]
        else:
            updated = self.partition.updated
            finals = [self._received(updated[name]) if name in updated else name for name in inputs]
            observed = [*map(self._received, self.graph.outputs), *finals]
        return [*lines, f"return as_tensors({_listed(observed)})" if has_numbers else f"return {_listed(observed)}"]

    def _received(self, name: str) -> str:
        return f"outputs[{self.returned.index(name)}]" if name in self.returned else name

    def _from_forward(self, name: str) -> str:
        return f"outputs[{self.forward.index(name)}]" if name in self.forward else name

    def _backward_lines(self, text_of: Callable[[str], str]) -> list[tuple[str, str]]:
        return [(self._backward(nodes, text_of), "grad") for nodes in self.partition.backward_passes]

    def _backward(self, nodes: Sequence[Node], text_of: Callable[[str], str]) -> str:
        assert self.autodiff is not None
        pairs, parameters = dict.fromkeys(node.args[::2] for node in nodes), self.partition.parameters
        y_of, x_of = (self.forward.index, parameters.index) if self.style == "transform" else (text_of, str)
        taken = self.autodiff.take.format(
            ys=_listed(y_of(str(y)) for y, _ in pairs),
            xs=_listed(x_of(node.reads[1]) for node in nodes),
            dys=_listed(dy and text_of(str(dy)) for _, dy in pairs),
            arguments=_listed(parameters),
        )
        return f"{_listed(node.name for node in nodes)} = {taken}"

    def _statements(self, nodes: Sequence[Node], framework: Framework) -> list[tuple[str, str]]:
        statements = []
        for node in [*self.graph.inputs, *nodes, *self.graph.gradients]:
            label = label_of(node)
            try:
                _check_support(Call(framework, self.graph, self.memory, node))
                if node.op not in ("input", "grad"):
                    statements += [(text, label) for text in self._lower(node, framework)]
            except Unsupported as reason:
                raise Unsupported(label, str(reason)) from None
        return statements

    def _lower(self, node: Node, framework: Framework) -> list[str]:
        call = Call(framework, self.graph, self.memory, node)
        if node.native and framework.native:
            text, names = framework.native.text(call), node.place_names
            targets = targets_text(names, is_sequence=node.native.returns is not None)
            return [text if node.is_write else f"{targets} = {text}"]
        if node.is_write and "setitem" not in framework.table:
            raise Unsupported("it has no writes, and one to the operand of a native call cannot be made functional")
        if node.is_write:
            return [self._lowered_text(call, framework.table["setitem"])]
        return [f"{', '.join(node.names)} = {self._expression(call)}", *call.afterwards]

    def _expression(self, call: Call) -> str:
        node, framework = call.node, call.framework
        if node.op == "constant":
            return self._constant(call)
        if node.op == "argument" or (node.op in IDENTITIES and node.op not in framework.table):
            return call.x
        if self.mode.override and (text := self.mode.override(call)) is not None:
            return text
        lowering, symbol = framework.table[node.op], node.record.symbol
        if symbol and node.style is Style.OPERATOR and lowering.operator:
            text = operator_text(symbol, call.args)
        else:
            text = self._lowered_text(call, lowering)
        return framework.wrap_result(call, text) if len(node.results) == 1 else text

    def _constant(self, call: Call) -> str:
        data, captured = call.node.data, call.framework.captured
        assert data is not None
        if (
            not captured
            or data.type.size <= MAX_SPELLED_ELEMENTS
            or is_uniform(data.array)
            or self._memory_of_weights.is_written(call.node.name)
        ):
            return call.framework.constant(call)
        self.captured[data.key] = data
        return captured(f'WEIGHTS["{data.key}"]')

    @cached_property
    def _memory_of_weights(self) -> Memory:
        """Any native call may give a view. But one that reads a weight is nearly always a layer, and gives none."""
        nodes = self.graph.nodes
        return Memory(replace(node, operands=()) if node.native and not node.is_write else node for node in nodes)

    def _lowered_text(self, call: Call, lowering: Lowering) -> str:
        text = lowering.text(call)
        if unread := call.unread_attributes():
            self.caveat = f"the lowering of {call.node.op} in {call.framework.name} does not read {', '.join(unread)}"
        return text


def label_of(node: Node) -> str:
    """The "op:dtype" by which a refusal is counted."""
    return f"astype:{node.dtype}>{node.type.dtype}" if node.op == "astype" else f"{node.op}:{node.dtype}"


def _outside(framework: Framework) -> Framework:
    if framework.outside_table is None:
        return framework
    return replace(
        framework, table={**framework.table, **framework.outside_table}, wrap_result=lambda _call, text: text
    )


def _check_support(call: Call) -> None:
    framework = call.framework
    if reason := framework.lacks.get(call.result.dtype) or (
        not (call.node.is_leaf or call.node.native) and framework.why_lacking(call.node.op)
    ):
        raise Unsupported(reason)
    framework.check_support(call)


def _with_safe_names(graph: Graph, reserved: frozenset[str]) -> Graph:
    """Renames any variable that would hide a name which the program needs."""
    names: dict[str, str] = {}
    for name in sorted(reserved & graph.by_name.keys()):
        safe = f"{name}_"
        while safe in graph.by_name or safe in reserved or safe in names.values():
            safe += "_"
        names[name] = safe
    return graph.renamed(names) if names else graph
