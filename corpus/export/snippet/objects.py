"""The snippet of a finding with objects: one function that takes `compile`, and that is run without it and with it."""

import re
from dataclasses import replace

from corpus.export.snippet.inputs import input_text
from corpus.store.finding import Finding
from fuzzer.graph.objects.dialect import is_tensor
from fuzzer.graph.objects.kinds import IMPORTS
from fuzzer.targets.emit.script import function_text
from fuzzer.targets.emit.source import used_definitions, used_imports
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.idiom import Idiom
from fuzzer.targets.objects.program import ObjectProgram


def object_snippet(finding: Finding, framework: Framework, idiom: Idiom, mode: Mode, *, is_plain: bool) -> str:
    """Its last line is the one that fails. A plain snippet leaves out the settings that only a fuzzer needs."""
    program = ObjectProgram(finding.parsed, framework, mode, finding.device)
    compilation = mode.compilation
    if is_plain:
        compilation = replace(compilation, backend=compilation.plain_backend or compilation.backend)
    function, statements = compilation.code(program.graph)
    shown, is_a_tensor = _shown(program, finding.position)
    run = function_text("run", ["compile"], [*_calls(program, finding, idiom), f"return {shown}"])
    ending = ["eager = run(lambda model: model)", *statements.splitlines(), f"compiled = run(lambda model: {function})"]
    if finding.position is not None:
        ending.append('print("eager:", eager, "compiled:", compiled, sep="\\n")')
        ending.append(
            idiom.assertion("compiled", "eager", "float32", None) if is_a_tensor else "assert compiled == eager"
        )
    body = "\n\n".join([*program.definitions, run, "\n".join(ending)])
    body = "\n\n".join([*used_definitions(framework.helpers, f"{statements}\n{function}"), body])
    # A method such as `copy` has the name of a module, so only what stands before a dot counts.
    imports = used_imports(f"{IMPORTS}\n{framework.imports}", " ".join(re.findall(r"(?<![\w.])(\w+)\.", body)))
    return "\n".join(dict.fromkeys(imports)) + f"\n\n{body}\n"


def _calls(program: ObjectProgram, finding: Finding, idiom: Idiom) -> list[str]:
    """The lines up to the call that went wrong. An input is made anew only if it differs, or may have been written."""
    graph, lines = program.graph, program.beginning(program.outputs)
    calls = graph.calls if finding.call is None else graph.calls[: finding.call + 1]
    is_kept = any(node.is_write and len(node.reads) > 1 for node in graph.ops)
    for number, call in enumerate(calls):
        for name, data in call.items():
            if number == 0 or is_kept or data.key != calls[number - 1][name].key:
                lines.append(f"{name} = {input_text(data, idiom, finding.device)}")
        lines += [*program.before_call(number), program.call(_targets(program))]
    return lines


def _targets(program: ObjectProgram) -> list[str]:
    return ["y"] if len(program.outputs) == 1 else [f"y{at}" for at in range(len(program.outputs))]


def _shown(program: ObjectProgram, position: int | None) -> tuple[str, bool]:
    """An expression for the value that is wrong, and whether that is a tensor. Any other is compared by its repr."""
    graph, targets = program.graph, _targets(program)
    if position is None:
        return ", ".join(targets), False
    name = graph.observed[position]
    if name in graph.objects:
        return f"repr({program.state_of(name)})", False
    value = targets[position] if position < len(targets) else name
    return (value, True) if is_tensor(graph.by_name[name]) else (f"repr({value})", False)
