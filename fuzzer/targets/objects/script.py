"""Prints a program with objects as the script that a runner runs, and that an exported reproducer contains."""

from fuzzer.graph.objects.kinds import IMPORTS
from fuzzer.targets.emit.script import Script, function_text, imports_for, listed
from fuzzer.targets.emit.source import runtime_file, used_helpers, used_imports
from fuzzer.targets.objects.program import ObjectProgram, indented


def object_script(program: ObjectProgram) -> Script:
    framework, run = program.framework, runtime_file(__package__, "run")
    function, statements = program.mode.compilation.code(program.graph)
    compiling = function_text("compiling", ["model"], [*statements.splitlines(), f"return {function}"])
    own = [*program.definitions, _scenario(program), compiling, run.body.strip()]
    definitions = [*used_helpers(framework.helpers, compiling + run.body), *own]
    imports = [*used_imports(IMPORTS, "\n".join(own)), *run.imports.splitlines()]
    imports = list(dict.fromkeys([*imports, *imports_for(framework, "cpu").splitlines()]))
    source = "\n".join(imports) + '\n\nDEVICE = "cpu"\n\n\n' + "\n\n\n".join(definitions) + "\n"
    return Script(source, {}, is_native=True, definitions=definitions)


def _scenario(program: ObjectProgram) -> str:
    """A generator. After each call it yields whether that was compiled, its outputs and inputs, and the objects."""
    graph, is_baseline = program.graph, program.mode is program.framework.baseline_of(program.mode)
    inputs, outputs = [node.name for node in graph.inputs], [f"y{at}" for at in range(len(graph.outputs))]
    is_traced = [] if is_baseline or not program.support.is_traced else [program.support.is_traced]
    calls = []
    for number in range(len(graph.calls)):
        calls += ["", f"{listed(inputs)} = calls[{number}]", *program.before_call(number)]
        calls.append(program.call([*outputs, *["is_traced"] * len(is_traced)]))
        states = listed(map(program.state_of, graph.objects))
        calls.append(f"yield {'is_traced' if is_traced else True}, {listed([*outputs, *inputs])}, {states}")
    if program.resets:  # later programs run in the same process
        calls = ["try:", *indented(calls[1:]), "finally:", *indented(program.resets)]
    return function_text("scenario", ["compile", "calls"], [*program.beginning([*program.outputs, *is_traced]), *calls])
