"""Prints a program's steps as a person would write them."""

import ast
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fuzzer.targets.emit.script import Printer
from fuzzer.targets.emit.source import words_in
from fuzzer.targets.emit.structure import Block, Function, Operand, Output, Program, Return, Statement, Step
from fuzzer.targets.idiom import Idiom
from fuzzer.targets.mode import Code, Mode

_LONGEST_LINE = 90


class SnippetPrinter(Printer):
    """A plain snippet has fewer variables, takes gradients without a helper, and returns a lone result as it is."""

    compiled = "fn"

    def __init__(self, program: Program, idiom: Idiom, *, is_plain: bool) -> None:
        super().__init__(program)
        self._idiom, self._is_plain = idiom, is_plain
        self._has_one_result = is_plain and len(program.model.results) == 1
        self._mentions = Counter[str]()  # of each word in `model`, while its variables are being merged

    def model_text(self) -> str:
        return "\n\n".join(self._merged_text(step) for step in (*self.program.definitions, self.program.model))

    def _merged_text(self, step: Step) -> str:
        text = self.text([step])
        if self._is_plain:
            self._mentions.update(words_in(text))
            text = self.text([step])
            self._mentions.clear()
        return text

    def compiling(self, mode: Mode) -> Code:
        """Gives the code that compiles `model` in a mode."""
        compilation = mode.compilation
        if self._is_plain:
            wrapper = self._idiom.wrappers.get(compilation.wrapper, compilation.wrapper)
            compilation = replace(
                compilation, backend=compilation.plain_backend or compilation.backend, wrapper=wrapper
            )
        function, statements = compilation.code(self.program.graph)
        return Code(self.formatted(function), self.formatted(statements))

    def selector(self, output: Output) -> str:
        """Gives the subscript that takes one output from what the compiled function returns."""
        return "" if self._has_one_result else f"[{output.at}]"

    def operand(self, operand: Operand) -> str:
        return f"outputs{self.selector(operand)}" if isinstance(operand, Output) else operand

    def results(self, function: Function) -> str:
        if function is self.program.model and self._has_one_result:
            return function.results[0]
        return super().results(function)

    def gradients(self, ys: Sequence[str], xs: Sequence[str], dys: Sequence[str], arguments: Sequence[str]) -> str:
        if self._is_plain and (text := self._idiom.gradients(ys, xs, dys, arguments)):
            return text
        return super().gradients(ys, xs, dys, arguments)

    def spelled(self, steps: Iterable[Step]) -> list[Statement | Return | Block]:
        kept: list[Statement | Return | Block] = []
        for step in super().spelled(steps):
            if not isinstance(step, Block):
                step = replace(step, value=self.formatted(step.value))
                while kept and (value := self._merged(kept[-1], step)):
                    step = replace(step, value=value)
                    kept.pop()
            kept.append(step)
        return kept

    def _merged(self, first: Statement | Return | Block, second: Statement | Return) -> str | None:
        """Gives the second statement's value with the first's written into it, if nothing else reads the first."""
        if not isinstance(first, Statement) or self._mentions[first.targets] != 2:
            return None
        if isinstance(second, Statement) and not second.targets.isidentifier():
            return None
        is_read = any(getattr(node, "id", None) == first.targets for node in ast.walk(ast.parse(second.value)))
        if not is_read or len(self.text([second])) + len(first.value) > _LONGEST_LINE:
            return None
        return self.formatted(second.value, {first.targets: first.value})

    def formatted(self, code: str, values: Mapping[str, str] | None = None) -> str:
        """Gives an expression or a helper without comments or blank lines, and with `values` in place of variables."""
        tree = _Formatting(self.program.device, values or {}).visit(ast.parse(code))
        return "\n".join(line for line in ast.unparse(tree).splitlines() if line.strip())


class _Formatting(ast.NodeTransformer):
    """Puts values in place of variables, spells out the device, and gives strings double quotes."""

    def __init__(self, device: str, values: Mapping[str, str]) -> None:
        self._device, self._values = device, {**values, "DEVICE": repr(device)}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._values:
            return self.visit(ast.parse(self._values[node.id], mode="eval").body)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST | None:
        if self._device == "cpu" and ast.unparse(node) == "device=DEVICE":
            return None
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        # `ast.unparse` would choose single quotes for a string, but it prints a name as it is.
        return ast.Name(json.dumps(node.value, ensure_ascii=False)) if isinstance(node.value, str) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return node
