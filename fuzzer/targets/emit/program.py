"""Writes a graph as a Program, for one mode of one framework."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from fuzzer.errors import MisfuseError
from fuzzer.graph.calls import first_call, typed_for
from fuzzer.graph.data import Data
from fuzzer.graph.gradients.flow import feeding
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.native import CHOICE
from fuzzer.graph.operation import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.regions import Region, final_gradients, implied_region, nested
from fuzzer.graph.text.native_calls import targets_text
from fuzzer.graph.text.printer import is_uniform, operator_text
from fuzzer.graph.transforms import parts_of
from fuzzer.targets.emit.choices import with_lazy_choice
from fuzzer.targets.emit.lowering import Call, Lowering, Surroundings, Unsupported
from fuzzer.targets.emit.partition import Partition, partition
from fuzzer.targets.emit.script import Script, imports_for, listed, script_of
from fuzzer.targets.emit.source import global_names
from fuzzer.targets.emit.structure import (
    Backward,
    Block,
    Caller,
    Function,
    Invoke,
    Operand,
    Output,
    Program,
    Receive,
    Statement,
    Step,
)
from fuzzer.targets.framework import IDENTITIES, Framework, Mode, Writing
from fuzzer.targets.native.names import check_native_calls
from fuzzer.targets.objects.program import ObjectProgram
from fuzzer.targets.objects.script import object_script

# One thread a runner: a campaign fills the cores with runners, and sums come out in one order.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# TF32 keeps 10 bits of a float32's 23. With this, cuBLAS and cuDNN do not use it, whatever a framework asks for.
_NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}

# The names that every program defines or may use, besides those of its framework's helpers.
_RESERVED = frozenset(
    ("DEVICE", "_", "model", "forward", "compiled", "outputs", "tape", "ctx", "CAPTURED", "WEIGHTS", *dir(builtins))
)
# A larger constant is made once, outside the compiled function, as a model's weights are.
MAX_SPELLED_ELEMENTS = 4096


class UnreadAttribute(MisfuseError):
    """A lowering did not look at an attribute, so what it wrote may be another op than the graph's."""


def environment_of(framework: Framework, mode: Mode, device: str) -> dict[str, str]:
    """The variables that must be set before the framework is imported."""
    is_cpu = mode.runs_on(device) == "cpu"
    for_device = {"CUDA_VISIBLE_DEVICES": ""} if is_cpu else {**_NO_TF32, **framework.cuda.environment}
    return {**ONE_THREAD, **for_device, **framework.process.environment, **mode.environment}


def emit(graph: Graph, framework: Framework, mode: Mode, device: str) -> Script:
    """Gives the text that a runner runs. It raises what `program_for` raises."""
    program = program_for(graph, framework, mode, device)
    return script_of(program) if isinstance(program, Program) else object_script(program)


def program_for(graph: Graph, framework: Framework, mode: Mode, device: str) -> Program | ObjectProgram:
    """Raises Unsupported, with "op:dtype" and the reason as its arguments."""
    if reason := mode.why_refused(graph):
        raise Unsupported(mode.name, reason)
    if graph.objects:
        return ObjectProgram(graph, framework, mode, device)
    framework, device = mode.api or framework, mode.runs_on(device)
    check_native_calls(graph, framework)
    if graph.states and graph.steps and not graph.is_portable:
        raise Unsupported(
            "state", "the reference for native calls begins each call afresh, so it cannot follow a state"
        )
    program = _program(graph, framework, mode, device)
    for call in graph.calls[1:]:
        typed = typed_for(graph, call)
        if typed is not graph and _program(typed, framework, mode, device) != program:
            raise Unsupported("again", "some op here is written with its sizes, so one function cannot take others")
    return program


def _program(graph: Graph, framework: Framework, mode: Mode, device: str) -> Program:
    imports = imports_for(framework, device)
    reserved = _RESERVED.union(global_names(f"{imports}\n{framework.helpers}"), framework.context)
    graph = _with_safe_names(graph, reserved)
    writer = _Writer(partition(first_call(graph), framework), framework, mode)
    model, definitions = writer.model(), writer.surroundings.definitions
    return Program(tuple(definitions), model, writer.caller(), graph, framework, mode, device, writer.captured)


class _Writer:
    """Writes `model`, which is compiled, and its caller, which passes the arguments and collects what is judged."""

    def __init__(self, partition: Partition, framework: Framework, mode: Mode) -> None:
        self.partition, self.framework, self.mode = partition, framework, mode
        self.graph, self.memory = partition.graph, Memory(partition.graph.nodes)
        self.captured: dict[str, Data] = {}
        self.gradients = final_gradients(self.graph)
        self.sources = list(dict.fromkeys(node.reads[1] for node in self.gradients))
        self.autodiff = framework.autodiff if self.sources else None
        self.style = self.autodiff.style if self.autodiff else None
        self.surroundings = Surroundings(lambda items: self._statements(items, framework))
        # Autograd refuses a write to a leaf. So a source that is written is a copy of one, which has another name.
        written = [name for name in self.sources if self.memory.is_written(name)] if self.style == "around" else []
        self.leaves = {name: _unused(f"{name}_leaf", self.graph) for name in written}
        made_later = {name for node in partition.afterwards for name in node.names}
        read_later = dict.fromkeys(name for node in partition.afterwards for name in node.reads)
        # The results that the caller goes on to read or write.
        self.received = [name for name in read_later if name not in made_later and name not in partition.parameters]
        self.returned = [name for name in (*self.graph.outputs, *partition.updated.values()) if name not in made_later]
        self.returned += [name for name in self.received if name not in self.returned]
        # What the forward pass must give, where the backward pass is not in its scope.
        needs = [node.reads[0] for node in self.gradients]
        needs += [dy for node in self.gradients for dy in node.reads[2:] if dy not in partition.parameters]
        self.forward = [name for name in self.returned if self.graph.by_name[name] not in self.gradients]
        self.forward += [name for name in dict.fromkeys(needs) if name not in self.forward and name not in made_later]
        if self.style == "around":
            self.returned = self.forward

    def model(self) -> Function:
        items = [*self.graph.inputs, *nested(self.partition.inside), *self.gradients]
        body, returned = self._statements(items, self.framework), self.returned
        parameters, passes = tuple(self.partition.parameters), self.partition.backward_passes
        if self.autodiff and self.style == "inside":
            body = [*self._tracking(), *body]
            if self.autodiff.block:
                body = [Block(self.autodiff.block, tuple(body), "grad")]
            body += [self._backward(nodes, str) for nodes in passes]
        elif self.style == "transform":
            body = [
                Function("forward", parameters, tuple(body), tuple(self.forward), "grad"),
                Statement(f"forward({', '.join(parameters)})", "outputs", "grad"),
                *(self._backward(nodes, self._from_forward) for nodes in passes),
            ]
            returned = list(map(self._from_forward, returned))
        elif self.autodiff:
            # A compiled backward pass would send zeros through every other output, and zero times NaN is NaN.
            ys = {node.reads[0] for node in self.gradients}
            others = (set(returned) if self.memory.written else self.graph.descendants(*self.sources)) - ys
            others -= {name for y in ys for name in feeding(self.graph, y, self.memory)}.intersection(self.received)
            others = {name for name in others if not self.graph.type_of(name).is_python}
            returned = [self.autodiff.detached.format(name) if name in others else name for name in returned]
        return Function("model", (*self.framework.context, *parameters), tuple(body), tuple(returned))

    def caller(self) -> Caller:
        is_around, invoke = self.style == "around", Invoke(tuple(self.partition.parameters))
        steps = self._tracking() if is_around else []
        steps += self._statements(self.partition.outside, _outside(self.framework))
        before, around = self.surroundings.before_call, self.surroundings.around_call
        forward: list[Step] = [Statement(before)] if before else []
        forward.append(Block(around, (invoke,)) if around else invoke)
        forward += [Receive(name, Output(self.returned.index(name))) for name in self.received]
        forward += self._statements(nested(self.partition.afterwards), self.framework)
        if is_around:
            for nodes in self.partition.backward_passes:
                steps += [*forward, self._backward(nodes, self._received)]
        else:
            steps += forward
        inputs, updated = tuple(node.name for node in self.graph.inputs), self.partition.updated
        outputs = [self._received(name) for name in self.graph.outputs]
        if self.returned == list(self.graph.outputs):
            outputs = [Output(at) for at in range(len(outputs))]  # a value that is returned twice is judged twice
        finals = [self._received(updated[name]) if name in updated else name for name in inputs]
        return Caller(inputs, tuple(steps), (*outputs, *finals))

    def _received(self, name: str) -> Operand:
        return Output(self.returned.index(name)) if name in self.returned else name

    def _from_forward(self, name: str) -> str:
        return f"outputs[{self.forward.index(name)}]" if name in self.forward else name

    def _tracking(self) -> list[Step]:
        assert self.autodiff is not None
        steps: list[Step] = [Statement(text, op="grad") for text in self.autodiff.start(self.sources)]
        for name, leaf in self.leaves.items():
            steps.append(Statement(f"{name}, {self.autodiff.writable.format(name)}", f"{leaf}, {name}", "grad"))
        return steps

    def _backward(self, nodes: Sequence[Node], operand_for: Callable[[str], Operand]) -> Backward:
        pairs, parameters = dict.fromkeys(node.args[::2] for node in nodes), self.partition.parameters
        ys = tuple(operand_for(str(y)) for y, _ in pairs)
        xs = tuple(self.leaves.get(node.reads[1], node.reads[1]) for node in nodes)
        if self.style == "transform":
            ys = tuple(str(self.forward.index(str(y))) for y, _ in pairs)
            xs = tuple(str(parameters.index(x)) for x in xs)
        dys = tuple(operand_for(str(dy)) if dy else "None" for _, dy in pairs)
        return Backward(tuple(node.name for node in nodes), ys, xs, dys, tuple(parameters))

    def _statements(self, items: Sequence[Node | Region], framework: Framework) -> list[Step]:
        statements: list[Step] = []
        for item in items:
            if isinstance(item, Node) and item.is_gradient and item not in self.gradients:
                statements += self._region(implied_region(self.graph, item))
            elif isinstance(item, Region):
                statements += self._region(item)
            elif item not in self.surroundings.absorbed:
                with _refusing(item):
                    _check_support(Call(framework, self.graph, self.memory, item))
                    if item.op not in ("input", "grad"):
                        statements += self._lower(item, framework)
                    if item.op == item.dialect.operators.get(CHOICE):
                        statements = with_lazy_choice(statements, item, self.graph)
        return statements

    def _region(self, region: Region) -> list[Step]:
        """Gives the body as an inner function or two, and then the op's call."""
        end = region.ends[0]
        call = Call(self.framework, self.graph, self.memory, end, region, self.surroundings)
        with _refusing(end):
            _check_support(call)
            lowering = self.framework.table[end.op]
            if lowering.steps:
                return [_labelled(step, label_of(end)) for step in lowering.steps(call)]
            if lowering.emit is None:
                raise Unsupported("misfuse can take its gradients only as outputs, and without a body")
            overridden = self.mode.override(call) if self.mode.override and end.is_transform else None
            text = overridden or self._lowered_text(call, lowering)
        parameters, label = (*(node.name for node in region.parameters), *call.further_parameters), label_of(end)
        functions = []
        for name, body, returned in parts_of(region, self.graph, self.memory):
            steps, results = self._statements(body, self.framework), lowering.returned(call, returned)
            functions.append(Function(name, parameters, tuple(steps), tuple(results), label))
        return [
            *functions,
            Statement(text, listed(region.results), label),
            *(Statement(line, op=label) for line in call.afterwards),
        ]

    def _lower(self, node: Node, framework: Framework) -> list[Statement]:
        call, label = Call(framework, self.graph, self.memory, node, None, self.surroundings), label_of(node)
        if framework.native and node.dialect is framework.native.dialect:
            targets = targets_text(node)
            return [Statement(framework.native.text(call), "" if node.is_write else targets, label)]
        if node.is_write and "setitem" not in framework.table:
            raise Unsupported("it has no writes, and one to the operand of a native call cannot be made functional")
        if node.is_write:
            return [Statement(self._lowered_text(call, framework.table["setitem"]), op=label)]
        assignment = Statement(self._expression(call), ", ".join(node.names), label)
        return [assignment, *(Statement(text, op=label) for text in call.afterwards)]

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
        return framework.writing.wrap_result(call, text) if len(node.results) == 1 else text

    def _constant(self, call: Call) -> str:
        data, captured = call.node.data, call.framework.writing.captured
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
        return Memory(replace(node, operands=()) if node.may_alias and not node.is_write else node for node in nodes)

    def _lowered_text(self, call: Call, lowering: Lowering) -> str:
        text = lowering.text(call)
        if unread := call.unread_attributes():
            names = ", ".join(unread)
            raise UnreadAttribute(f"the lowering of {call.node.op} in {call.framework.name} does not read {names}")
        return text


@contextmanager
def _refusing(node: Node) -> Iterator[None]:
    """Gives a refusal the label of the node that it is about."""
    try:
        yield
    except Unsupported as reason:
        raise Unsupported(label_of(node), str(reason)) from None


def _labelled(step: Step, label: str) -> Step:
    return replace(step, op=label) if isinstance(step, Statement | Block) and not step.op else step


def _unused(name: str, graph: Graph) -> str:
    while name in graph.by_name:
        name += "_"
    return name


def label_of(node: Node) -> str:
    """The "op:dtype" by which a refusal is counted."""
    return f"astype:{node.dtype}>{node.type.dtype}" if node.op == "astype" else f"{node.op}:{node.dtype}"


def _outside(framework: Framework) -> Framework:
    if framework.writing.outside_table is None:
        return framework
    return replace(framework, table={**framework.table, **framework.writing.outside_table}, writing=Writing())


def _check_support(call: Call) -> None:
    framework = call.framework
    if reason := framework.lacks.get(call.result.dtype) or (
        call.node.op in OPS and framework.why_lacking(call.node.op)
    ):
        raise Unsupported(reason)
    framework.writing.check_support(call)


def _with_safe_names(graph: Graph, reserved: frozenset[str]) -> Graph:
    """Renames any variable that would hide a name which the program needs."""
    names: dict[str, str] = {}
    for name in sorted(reserved & graph.by_name.keys()):
        safe = f"{name}_"
        while safe in graph.by_name or safe in reserved or safe in names.values():
            safe += "_"
        names[name] = safe
    return graph.renamed(names) if names else graph
