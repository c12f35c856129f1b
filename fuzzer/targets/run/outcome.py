"""What a runner's reply or death says: a result, a fault of the framework's, a refusal, or a fault of ours."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fuzzer.graph.types import Array, cast
from fuzzer.targets.child.protocol import PROGRAM_FILE
from fuzzer.targets.emit.program import Program
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.runner import Died
from fuzzer.targets.run.signature import crash_cause, headline, signature
from fuzzer.targets.target import Installed

# What the machine lacks is no fault of the framework's, in whichever exception it arrives.
_MACHINE_TROUBLE = re.compile(
    r"No space left on device|Disk quota exceeded|Too many open files|Cannot allocate memory|^MemoryError"
    r"|[oO]ut of memory|ResourceExhaustedError|InvalidCxxCompiler|Killed signal terminated program"
    r"|Python\.h: No such file"
    r"|CU[A-Z]+_(STATUS_)?ALLOC(ATION)?_FAILED|CUDNN_STATUS_INTERNAL_ERROR_\w+_ALLOCATION_FAILED|_OUT_OF_MEMORY"
    r"|busy or unavailable|is smaller than requested bytes|Failed to allocate memory"
)
# From runtime/prove_device.py, or from a framework's own check of the same.
_NOT_ON_GPU = "RuntimeError: no output was computed on the GPU"
# Raised by the program's own text, these mean that we wrote it wrongly.
_MISTAKES = ("SyntaxError", "NameError", "AttributeError", "TypeError")


@dataclass(frozen=True)
class Outcome:
    """What one program did. `aborted` means that we or the machine failed, and says nothing of the framework."""

    status: Literal["ran", "error", "crash", "hang", "unsupported", "aborted"]
    calls: list[list[Array]] = field(default_factory=list)  # what Graph.observed names, for each call and the repeat
    message: str = ""
    signature: str = ""  # equal for two hits of one error or crash; "op:dtype" if unsupported
    log: str = ""
    activity: Sequence[Sequence[str]] = ()  # if probed: each thing that the compiler did, and the statement it was for
    blocks: Sequence[str] = ()  # if probed: the blocks of the compiler's code that its runner had not run before
    answer: Any = None  # the program's variable ANSWER, if it has one
    is_screened: bool = False  # whether the mode's short cuts were on
    caveat: str = ""  # why the program may not mean what the graph does; see Program
    is_machine_fault: bool = False  # for `aborted`: the machine failed, and `message` names the cause in one line
    as_error: "Outcome | None" = None  # for `unsupported`: the error that the framework refused with, if it raised one
    logged: "Outcome | None" = None  # an error that the framework would only have logged, before it went on


def outcome_of(
    target: Installed, reply: dict[str, Any], arrays: Iterator[Array], program: Program, mode: Mode
) -> Outcome:
    """Takes this program's results from `arrays`."""
    if "error" in reply:
        return _after_error(target, reply, program, mode)
    results = [[_restored(dtype, next(arrays)) for dtype in call] for call in reply["calls"]]
    logged = next((_after_error(target, error, program, mode) for error in reply["logged"]), None)
    return Outcome(
        "ran", results, activity=reply["activity"], blocks=reply["blocks"], answer=reply["answer"], logged=logged
    )


def _after_error(target: Installed, reply: dict[str, Any], program: Program, mode: Mode) -> Outcome:
    framework, message, log = target.framework, reply["error"].strip(), reply["traceback"]
    if mode.removed and mode.removed in message:
        return Outcome("unsupported", message=f"this release has no {mode.name}: {mode.removed}", signature="mode")
    if message == _NOT_ON_GPU:
        return Outcome("unsupported", message=f"{framework.name} runs this on the CPU instead", signature="device")
    at_baseline = mode is framework.baseline_of(mode)
    refusals = framework.not_implemented if at_baseline else mode.deterministic or mode.refusals
    error = Outcome("error", message=headline(message), signature=signature(message, log), log=log)
    if program.is_native and framework.native and not at_baseline and re.search(framework.native.refusals, message):
        op = _native_op(program, reply)
        return Outcome("unsupported", message=headline(message)[:300], signature=op, as_error=error)
    if refusals and re.search(refusals, message):
        op = program.op_at_line.get(reply["line"]) or _op_named(framework, program, message, log)
        return Outcome("unsupported", message=f"{op}: {headline(message)[:300]}", signature=op, as_error=error)
    is_ours = not (program.is_native and at_baseline) and _is_our_mistake(target, reply, at_baseline=at_baseline)
    if is_ours or _MACHINE_TROUBLE.search(message):
        return Outcome("aborted", message=message, log=log)
    return error


def _native_op(program: Program, reply: dict[str, Any]) -> str:
    """The one that a compiler refused, from the line that it quotes."""
    lines = re.findall(rf'{PROGRAM_FILE}", line (\d+), in model', reply["error"])
    return program.op_at_line.get(int(lines[-1]) if lines else reply["line"], "graph")


def _is_our_mistake(target: Installed, reply: dict[str, Any], *, at_baseline: bool) -> bool:
    """Every mode runs the baseline's text for the model and its results. If only this one fails, it is at fault."""
    functions, message = reply["functions"], reply["error"]
    is_shared_text = bool(functions) and functions[-1] in ("model", "forward", "call", "to_numpy")
    if is_shared_text and not at_baseline and not message.startswith("NameError"):
        return False
    # Moving values in and out is our code, though a GPU reports a kernel's failure only then.
    if target.device == "cpu" and {"to_tensor", "to_numpy"}.intersection(functions):
        return not re.search(target.framework.late_error, message)
    return bool(reply["raised_by_program"] and message.startswith(_MISTAKES))


def _op_named(framework: Framework, program: Program, message: str, log: str) -> str:
    """Which op a refusal is about, where it came only once the whole graph was built."""
    for label in program.op_at_line.values():
        line = framework.table.get(label.partition(":")[0])
        if line and re.search(rf"\b{re.escape(line.name.rpartition('.')[2])}\b", message):
            return label
    return "grad" if "in gradients" in log else "graph"


def _restored(dtype: str, array: Array) -> Array:
    return cast(array, dtype) if dtype == "bfloat16" else array


def after_death(death: Died, timeout: float) -> Outcome:
    if death.how == "memory":
        return Outcome("aborted", message="the runner was killed, or went past its memory limit", log=death.log)
    if death.how == "hang":
        return Outcome("hang", message=f"no answer in {timeout:.0f} seconds", log=death.log)
    if death.status == 0 or death.status == -signal.SIGTERM or _MACHINE_TROUBLE.search(death.log):
        return Outcome("aborted", message=f"the runner ended with status {death.status}", log=death.log)
    message, cause_signature = crash_cause(death.status, death.log)
    return Outcome("crash", message=message, signature=cause_signature, log=death.log)
