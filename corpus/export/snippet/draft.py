"""The text of a snippet. It prints the program that the campaign ran, but more plainly, which may lose the bug."""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from corpus.export.evidence import ABOUT_VALUES, evidence_for
from corpus.export.snippet.inputs import input_text
from corpus.export.snippet.printer import SnippetPrinter
from corpus.store.finding import Finding
from corpus.triage.caveats import TOLERATED, caveats_of, relative_error
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate, evaluated_calls
from fuzzer.graph.types import Array
from fuzzer.targets.emit.program import environment_of, program_for
from fuzzer.targets.emit.script import function_text, imports_for
from fuzzer.targets.emit.source import used_definitions, used_imports
from fuzzer.targets.emit.structure import Invoke, Operand, Output, Program
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.idiom import Idiom, Tolerance
from oracles.verdicts import FAILED_TO_RUN, MISSING_ERROR

_MOST_EXPECTED_ELEMENTS = 24
_ATTRIBUTES = {"wrong-shape": "shape", "wrong-dtype": "dtype"}


class SnippetWriter:
    """One way to write a finding as a snippet, whose last line is the one that fails.

    A plain snippet leaves out the settings that only a fuzzer needs.
    Without eager, a snippet spells out the right answer.
    """

    def __init__(
        self, finding: Finding, framework: Framework, idiom: Idiom, mode: Mode, *, is_plain: bool, has_eager: bool
    ) -> None:
        self._finding, self._framework, self._idiom, self._mode = finding, framework, idiom, mode
        self._graph, self._is_plain, self._has_eager = finding.parsed, is_plain, has_eager
        program = program_for(self._graph, framework, mode, finding.device)
        assert isinstance(program, Program)
        self._program = program
        self._printer = SnippetPrinter(self._program, idiom, is_plain=is_plain)

    def text(self) -> str:
        body = "\n\n".join([self._printer.model_text(), "\n".join(self._test())])
        helpers = [self._printer.formatted(helper) for helper in used_definitions(self._framework.helpers, body)]
        body = "\n\n".join([*helpers, body])
        return f"{self._heading(body)}\n\n{body}\n"

    def _heading(self, body: str) -> str:
        variables = {**({} if self._is_plain else self._idiom.environment), **self._mode.environment}
        is_wide = not self._is_plain or any(node.type.dtype.numpy.itemsize == 8 for node in self._graph.nodes)
        setup = [self._idiom.wide_types] if is_wide and self._idiom.wide_types else []
        if self._finding.device == "cuda":
            # A GPU trades precision for speed by default. With that left on, a test could fail after the bug is fixed.
            runners = environment_of(self._framework, self._mode, "cuda")
            variables |= {name: value for name, value in runners.items() if "TF32" in name}
            variables |= self._framework.cuda.environment
            setup += self._framework.cuda.setup.strip().splitlines()
        imports = used_imports(imports_for(self._framework, self._program.device), "\n".join([*setup, body]))
        environment = ["import os", f"os.environ.update({json.dumps(variables)})"] if variables else []
        return "\n".join([*environment, *imports, *setup])

    def _test(self) -> Iterator[str]:
        finding, baseline = self._finding, self._framework.baseline_of(self._mode)
        preparation, use = self._preparation()
        yield from preparation
        if finding.verdict == MISSING_ERROR:
            yield from self._both_must_raise(use)
            return
        for name, mode in (
            [("eager", baseline), ("compiled", self._mode)] if self._has_eager else [("actual", self._mode)]
        ):
            function, statements = self._printer.compiling(mode)
            result = use.format(function)
            yield from statements.splitlines()
            yield f'print("{name}:", {result})' if finding.verdict in FAILED_TO_RUN else f"{name} = {result}"
        if finding.verdict not in FAILED_TO_RUN:
            yield from self._against_eager() if self._has_eager else self._against_reference()

    def _both_must_raise(self, use: str) -> list[str]:
        lines = ["try:", f'    print("returned:", {use.format("function")})', "except Exception as error:"]
        lines += ['    print("raised:", repr(error))', "    return True", "return False"]
        function, statements = self._printer.compiling(self._mode)
        return [
            "",
            function_text("raises", ["function"], lines),
            "",
            "assert raises(model)",
            *statements.splitlines(),
            f'assert raises({function}), "only eager raises"',
        ]

    def _preparation(self) -> tuple[list[str], str]:
        """Gives the lines that come first, and a format string that then takes a function to the result."""
        printer, calls = self._printer, self._calls()
        steps, shown = self._program.caller.steps, self._shown()
        is_one_call = len(calls) == len(steps) == 1 and not any(node.is_write for node in self._graph.ops)
        if is_one_call and isinstance(invoke := steps[0], Invoke) and isinstance(first := shown[0], Output):
            selector = printer.selector(first) if len(shown) == 1 else ""
            return self._inputs(calls[0]), f"{{}}({', '.join(invoke.arguments)}){selector}"
        lines = [line for at, call in enumerate(calls) for line in (*self._inputs(call, at), printer.text(steps))]
        lines.append(f"return {', '.join(map(printer.operand, shown))}")
        return [function_text("run", [printer.compiled], lines), ""], "run({})"

    def _calls(self) -> list[dict[str, Data]]:
        """Gives the calls up to the one that went wrong, which may be the repeat of the first."""
        calls, wrong = [*self._graph.calls, self._graph.calls[0]], self._finding.call
        return calls[: len(self._graph.calls) + (not self._is_plain) if wrong is None else wrong + 1]

    def _inputs(self, call: Mapping[str, Data], number: int = 0) -> list[str]:
        """Gives the lines that set a call's inputs. A state keeps its tensor after the first call."""
        graph, caller = self._program.graph, self._program.caller
        lines = self._mode.compilation.restart.splitlines() if number in graph.restarted else []
        for name, data, final in zip(caller.inputs, call.values(), caller.observed[len(graph.outputs) :], strict=True):
            values = input_text(data, self._idiom, self._finding.device)
            if number == 0 or name not in graph.states:
                lines.append(f"{name} = {values}")
            elif name not in graph.carried_into(number):
                lines.append(self._framework.writing.overwrite.format(name, values))
            elif final != name:  # its write became a functional update
                lines.append(self._framework.writing.overwrite.format(name, self._printer.operand(final)))
        return lines

    def _shown(self) -> Sequence[Operand]:
        """Gives the value that is wrong. If the program failed to run, it gives all of the outputs."""
        observed, position = self._program.caller.observed, self._finding.position
        return observed[: len(self._graph.outputs)] if position is None else [observed[position]]

    def _against_eager(self) -> list[str]:
        return ['print("eager:", eager, "compiled:", compiled, sep="\\n")', self._assertion("compiled", "eager")]

    def _against_reference(self) -> list[str]:
        kind, index = self._graph.type_of(self._observed), tuple(self._finding.index)
        if self._finding.verdict == "wrong-shape":
            return [f"assert tuple(actual.shape) == {kind.shape}, actual.shape"]
        if self._finding.verdict == "wrong-dtype":
            return [f'assert "{kind.dtype}" in str(actual.dtype), actual.dtype']
        expected, lines = self._expected(), []
        if expected.size > _MOST_EXPECTED_ELEMENTS:
            expected, lines = np.asarray(expected[index]), [f"actual = actual[{', '.join(map(str, index))}]"]
        lines.append(f"expected = {input_text(Data(expected.copy()), self._idiom, self._finding.device)}")
        return [
            *lines,
            'print("expected:", expected, "actual:", actual, sep="\\n")',
            self._assertion("actual", "expected"),
        ]

    @property
    def _observed(self) -> str:
        return self._graph.observed[self._finding.position or 0]

    def _expected(self) -> Array:
        finding, graph = self._finding, self._graph
        if finding.native or not graph.is_portable or finding.verdict == "clobbered-input":
            evidence = evidence_for(finding, graph, ())
            return evidence.bounds.low
        return evaluate(graph, evaluated_calls(graph)[(finding.call or 0) % len(graph.calls)])[self._observed]

    def _assertion(self, actual: str, expected: str) -> str:
        finding = self._finding
        if finding.verdict not in ABOUT_VALUES:
            part = _ATTRIBUTES[finding.verdict]
            return f"assert {actual}.{part} == {expected}.{part}, ({actual}.{part}, {expected}.{part})"
        dtype = next(tensor["dtype"] for tensor in finding.actual)
        if TOLERATED not in caveats_of(finding):
            return self._idiom.assertion(actual, expected, dtype, None)
        tolerance = Tolerance(float(f"{min(relative_error(finding), 1) / 2:.1g}"), 0)
        return f"{self._idiom.assertion(actual, expected, dtype, tolerance)}  # the default tolerances let it pass"
