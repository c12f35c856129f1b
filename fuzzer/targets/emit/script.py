"""Prints a program as a script. A runner runs this text, and an exported reproducer contains it."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import assert_never

from fuzzer.graph.data import Data
from fuzzer.targets.emit.source import runtime_file, used_helpers
from fuzzer.targets.emit.structure import (
    Backward,
    Block,
    Function,
    Invoke,
    Operand,
    Output,
    Program,
    Receive,
    Return,
    Statement,
    Step,
)
from fuzzer.targets.framework import Framework

_WEIGHTS = "WEIGHTS = {key: to_tensor(*values) for key, values in CAPTURED.items()}"


@dataclass(frozen=True)
class Script:
    source: str  # defines `run(calls)`, where an argument or a result is a (dtype name, array) pair
    op_at_line: Mapping[int, str]  # "op:dtype" for each line of `model`, counted from 1
    is_native: bool = False  # then its errors are the framework's answer to the graph's own calls
    # By key. Whoever runs the source first defines CAPTURED, with a (dtype name, array) pair for each.
    captured: Mapping[str, Data] = field(default_factory=dict, compare=False)
    definitions: Sequence[str] = ()  # the parts of `source` that follow the imports


def imports_for(framework: Framework, device: str) -> str:
    if device != "cuda":
        return framework.imports.strip()
    parts = [framework.cuda.loading, framework.imports, framework.cuda.setup]
    return "\n\n".join(part.strip() for part in parts if part)


def function_text(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ")


def listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"


class Printer:
    """Turns a program's steps into lines. The snippet printer overrides how some of them are spelled."""

    compiled = "compiled"  # the caller's name for the compiled function

    def __init__(self, program: Program) -> None:
        self.program = program

    def lines(self, steps: Iterable[Step], indent: str = "") -> Iterator[tuple[str, str]]:
        """Yields each line, with the "op:dtype" that it belongs to."""
        for step in self.spelled(steps):
            if isinstance(step, Block):
                yield from ((indent + line, step.op) for line in (step.decorator, step.header) if line)
                yield from self.lines(step.body, indent + "    ")
            elif isinstance(step, Return):
                yield f"{indent}return {step.value}", step.op
            elif step.targets:
                yield f"{indent}{step.targets} = {step.value}", step.op
            else:
                yield indent + step.value, step.op

    def text(self, steps: Iterable[Step]) -> str:
        return "\n".join(line for line, _ in self.lines(steps))

    def spelled(self, steps: Iterable[Step]) -> list[Statement | Return | Block]:
        """Gives the steps of one body as Python's own statements."""
        return [self._spelled(step) for step in steps]

    def _spelled(self, step: Step) -> Statement | Return | Block:
        match step:
            case Statement() | Return() | Block():
                return step
            case Function():
                header = f"def {step.name}({', '.join(step.parameters)}):"
                return Block(header, (*step.body, Return(self.results(step))), step.op)
            case Backward():
                ys, dys = [self.operand(y) for y in step.ys], [self.operand(dy) for dy in step.dys]
                return Statement(self.gradients(ys, step.xs, dys, step.arguments), listed(step.targets), "grad")
            case Invoke():
                return Statement(f"{self.compiled}({', '.join(step.arguments)})", "outputs")
            case Receive():
                return Statement(self.operand(step.output), step.name)
        assert_never(step)

    def operand(self, operand: Operand) -> str:
        return f"outputs[{operand.at}]" if isinstance(operand, Output) else operand

    def results(self, function: Function) -> str:
        if self.program.framework.returns_tuple:
            return f"({''.join(f'{result}, ' for result in function.results)})"
        return listed(function.results)

    def gradients(self, ys: Sequence[str], xs: Sequence[str], dys: Sequence[str], arguments: Sequence[str]) -> str:
        autodiff = self.program.framework.autodiff
        assert autodiff is not None
        return autodiff.take.format(ys=listed(ys), xs=listed(xs), dys=listed(dys), arguments=listed(arguments))


def script_of(program: Program) -> Script:
    printer = Printer(program)
    head = f'{imports_for(program.framework, program.device)}\n\nDEVICE = "{program.device}"\n\n\n'
    model = list(printer.lines([program.model]))
    own = ["\n".join(line for line, _ in model), _build_text(program), _call_text(printer)]
    has_steps = program.graph.states or program.graph.restarted
    ending = _run_with_steps(program) if has_steps else [runtime_file(__package__, "run").body.strip()]
    if program.captured:
        ending.append(_WEIGHTS)
    ending += [printer.text([step]) for step in program.definitions]  # they may call helpers as they are made
    definitions = [*own, *used_helpers(program.framework.helpers, "\n".join([*own, *ending])), *ending]
    op_at_line = {number: op for number, (_, op) in enumerate(model[1:], start=head.count("\n") + 2)}
    source = head + "\n\n\n".join(definitions) + "\n"
    return Script(source, op_at_line, not program.graph.is_portable, program.captured, definitions)


def _build_text(program: Program) -> str:
    function, statements = program.mode.compilation.code(program.graph)
    lines = statements.splitlines()
    if function:
        lines.append(f"return {function}")
    return function_text("build", [], lines)


def _run_with_steps(program: Program) -> list[str]:
    graph, position = program.graph, program.caller.inputs.index
    carried = [list(map(position, graph.carried_into(call))) for call in range(len(graph.calls))]
    write = program.framework.writing.overwrite.format("state", "values")
    return [
        "# The positions of the inputs that are states, and for each call, of those that the caller does not set.\n"
        f"STATES, CARRIED = {list(map(position, graph.states))}, {carried}",
        function_text("overwritten", ["state", "values"], [write, "return state"]),
        f"# The calls before which the compiler starts afresh.\nRESTARTED = {list(graph.restarted)}",
        function_text("restart", [], [program.mode.compilation.restart or "pass"]),
        runtime_file(__package__, "run_with_steps").body.strip(),
    ]


def _call_text(printer: Printer) -> str:
    """The function `call`, which passes the compiled function its arguments and returns what is judged."""
    graph, caller, count = printer.program.graph, printer.program.caller, len(printer.program.model.results)
    texts = [printer.operand(operand) for operand in caller.observed]
    if caller.observed == (*map(Output, range(count)), *caller.inputs):
        texts = ["*outputs", *caller.inputs]  # so a result that the compiler adds or loses is seen too
    # A runner receives and sends only tensors, so Python numbers are converted both ways.
    steps = [Statement(f"{node.name}.item()", node.name) for node in graph.inputs if node.type.is_python]
    has_numbers = any(graph.type_of(name).is_python for name in graph.observed)
    returned = f"as_tensors({listed(texts)})" if has_numbers else listed(texts)
    return function_text(
        "call", ["compiled", *caller.inputs], [printer.text([*steps, *caller.steps, Return(returned)])]
    )
