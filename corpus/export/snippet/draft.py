"""The text of a snippet. It is made from the program that the campaign ran, and may have lost the bug on the way."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping

import numpy as np

from corpus.export.evidence import ABOUT_VALUES, evidence_for
from corpus.export.snippet import tidy
from corpus.export.snippet.inputs import input_text
from corpus.store.finding import Finding
from corpus.triage.caveats import TOLERATED, caveats_of, relative_error
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.types import Array
from fuzzer.targets.emit.program import emit, environment_of
from fuzzer.targets.emit.source import used_helpers
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.idiom import Idiom, Tolerance
from oracles.verdicts import FAILED_TO_RUN

_MOST_EXPECTED_ELEMENTS = 24
_ATTRIBUTES = {"wrong-shape": "shape", "wrong-dtype": "dtype"}


class Draft:
    """Its last line is the one that fails.

    A plain one leaves out the settings that only a fuzzer needs. One without eager spells out the right answer.
    """

    def __init__(
        self, finding: Finding, framework: Framework, idiom: Idiom, mode: Mode, *, is_plain: bool, has_eager: bool
    ) -> None:
        self._finding, self._framework, self._idiom, self._mode = finding, framework, idiom, mode
        self._graph, self._is_plain, self._has_eager = finding.parsed, is_plain, has_eager
        self._source = emit(self._graph, framework, mode, finding.device).source
        tree = ast.parse(self._source)
        functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self._model, self._call = functions["model"], functions["call"]
        self._imports = [ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        if is_plain:
            tidy.with_plain_gradients(tree, idiom)
            tidy.without_temporaries(self._model)
        self._has_one_result = is_plain and tidy.return_one_value(self._model)

    def text(self) -> str:
        body = "\n\n".join([tidy.text_of(self._model), "\n".join(self._test())])
        helpers = [one for one in used_helpers(self._framework.helpers, body) if one.startswith(("def ", "class "))]
        body = "\n\n".join([*(tidy.text_of(ast.parse(helper)) for helper in helpers), body])
        body = tidy.on_device(body, self._finding.device)
        return f"{self._heading(body)}\n\n{body}\n"

    def _heading(self, body: str) -> str:
        words = set(re.findall(r"\w+", body))
        variables = {**({} if self._is_plain else self._idiom.environment), **self._mode.environment}
        is_wide = not self._is_plain or any(node.type.dtype.numpy.itemsize == 8 for node in self._graph.nodes)
        setup = [self._idiom.wide_types] if is_wide and self._idiom.wide_types else []
        if self._finding.device == "cuda":
            # A GPU trades precision for speed by default. With that left on, a test could fail after the bug is fixed.
            runners = environment_of(self._framework, self._mode, "cuda")
            variables |= {name: value for name, value in runners.items() if "TF32" in name}
            variables |= self._framework.cuda.environment
            setup += self._framework.cuda.setup.strip().splitlines()
        imports = [line for line in self._imports if line.split()[-1] in words or any(line[7:] in one for one in setup)]
        environment = ["import os", f"os.environ.update({variables})".replace("'", '"')] if variables else []
        return "\n".join([*environment, *imports, *setup])

    def _test(self) -> Iterator[str]:
        finding, baseline = self._finding, self._framework.baseline_of(self._mode)
        preparation, use = self._preparation()
        yield from preparation
        for name, mode in (
            [("eager", baseline), ("compiled", self._mode)] if self._has_eager else [("actual", self._mode)]
        ):
            *setup, function = self._build(mode).split("\n")
            result = use.format(function.removeprefix("return "))
            yield from setup
            yield f'print("{name}:", {result})' if finding.verdict in FAILED_TO_RUN else f"{name} = {result}"
        if finding.verdict not in FAILED_TO_RUN:
            yield from self._against_eager() if self._has_eager else self._against_reference()

    def _build(self, mode: Mode) -> str:
        build = mode.adapt(self._graph, mode.build).strip()
        return self._idiom.plain_build(mode.name, build, self._graph) if self._is_plain else build

    def _preparation(self) -> tuple[list[str], str]:
        """Some lines, and a format string that then gives the result of a function."""
        *statements, _ = (line for line in self._call_lines() if not re.fullmatch(r"(\w+) = \1\.item\(\)", line))
        calls, result = self._calls(), self._result()
        is_one_call = len(calls) == len(statements) == 1 and not any(node.is_write for node in self._graph.ops)
        if is_one_call and result.startswith("outputs"):
            arguments = statements[0].removeprefix("outputs = fn")
            return self._inputs(calls[0]), "{}" + arguments + result.removeprefix("outputs")
        lines = [line for call in calls for line in (*self._inputs(call), *statements)]
        return ["def run(fn):", textwrap.indent("\n".join([*lines, f"return {result}"]), "    "), ""], "run({})"

    def _call_lines(self) -> list[str]:
        lines = [re.sub(r"\bcompiled\(", "fn(", tidy.text_of(statement)) for statement in self._call.body]
        return [line.replace("outputs[0]", "outputs") for line in lines] if self._has_one_result else lines

    def _calls(self) -> list[dict[str, Data]]:
        """Up to the one that went wrong, which may be the repeat of the first."""
        calls, wrong = [*self._graph.calls, self._graph.calls[0]], self._finding.call
        return calls[: len(self._graph.calls) + (not self._is_plain) if wrong is None else wrong + 1]

    def _inputs(self, call: Mapping[str, Data]) -> list[str]:
        names = [one.arg for one in self._call.args.args[1:]]
        texts = (input_text(data, self._idiom, self._finding.device) for data in call.values())
        return [f"{name} = {text}" for name, text in zip(names, texts, strict=True)]

    def _result(self) -> str:
        """The tensor that is wrong, or else all that was returned."""
        returned = next(node for node in ast.walk(self._call.body[-1]) if isinstance(node, ast.List))
        texts = list(map(ast.unparse, returned.elts))
        if texts[0] == "*outputs":
            texts[:1] = [f"outputs[{at}]" for at in range(len(self._graph.outputs))]
        chosen = (
            texts[: len(self._graph.outputs)] if self._finding.position is None else [texts[self._finding.position]]
        )
        text = ", ".join(chosen)
        return text.replace("outputs[0]", "outputs") if self._has_one_result else text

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
        if finding.native or graph.library or finding.verdict == "clobbered-input":
            evidence = evidence_for(finding, graph, ())
            return evidence.bounds.low
        return evaluate(graph, graph.calls[(finding.call or 0) % len(graph.calls)])[self._observed]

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
