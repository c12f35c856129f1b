"""Reads a runner's reply or death as a result, a refusal, or a fault of the framework, of misfuse or of the machine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fuzzer.errors import MachineError
from fuzzer.graph.types import Array, cast
from fuzzer.targets.child.protocol import PROGRAM_FILE
from fuzzer.targets.emit.script import Script
from fuzzer.targets.faults import outside_signal, requested_bytes
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.runner import Died, Runners
from fuzzer.targets.run.signature import crash_cause, headline, signature
from fuzzer.targets.target import Installed

# No graph within misfuse's limits needs a block of memory this large, so whoever asks for one has got a size wrong.
_ABSURD_BYTES = 2**37
# From runtime/prove_device.py, or from a framework's own check of the same.
_NOT_ON_GPU = "RuntimeError: no output was computed on the GPU"
# From objects/runtime/run.py.
_NOT_COMPILED = "RuntimeError: the compiler fell back to plain Python"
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
    is_machine_fault: bool = False  # for `aborted`: the machine failed, and `message` names the cause in one line
    as_error: "Outcome | None" = None  # for `unsupported`: the error that the framework refused with, if it raised one
    was_killed: bool = False  # for `aborted`: a signal from outside ended or suspended the runner itself
    logged: "Outcome | None" = None  # an error that the framework would only have logged, before it went on
    has_lost_device: bool = False  # a kernel's failure ended the GPU's context, as a device-side assertion does

    def check_machine(self) -> None:
        """Raises MachineError if the machine failed or the runner was killed. It is for a run that must not be lost."""
        if self.is_machine_fault or self.was_killed:
            raise MachineError(self.message)


def machine_fault(message: str, log: str = "") -> Outcome:
    return Outcome("aborted", message=message, log=log, is_machine_fault=True)


def lack_behind(runners: Runners, text: str, log: str, error_numbers: Sequence[int] = ()) -> Outcome | None:
    """The outcome of a failure that comes from a lack of memory, disk space or the like. None for any other."""
    requested = requested_bytes(text)
    if requested >= _ABSURD_BYTES:
        return None
    if not (fault := runners.server.fault_behind(text, error_numbers)):
        return None
    if requested > runners.memory_limit:
        message = f"the program asked for {requested / 2**30:.1f} GiB at once, which is past the runner's memory limit"
        return Outcome("aborted", message=message, log=log)
    return machine_fault(fault, log)


def outcome_of(
    target: Installed, runners: Runners, reply: dict[str, Any], arrays: Iterator[Array], program: Script, mode: Mode
) -> Outcome:
    """Takes this program's results from `arrays`."""
    results = [[_restored(dtype, next(arrays)) for dtype in call] for call in reply.get("calls", ())]
    for error in [reply] if "error" in reply else reply["logged"]:
        if lack := lack_behind(runners, error["error"], error["traceback"], error["error_numbers"]):
            return lack
    if "error" in reply:
        return _after_error(target, reply, program, mode)
    for problem in reply["probe_errors"]:
        if fault := runners.server.fault_behind(""):
            return machine_fault(fault, problem)
    logged = next((_after_error(target, error, program, mode) for error in reply["logged"]), None)
    return Outcome(
        "ran", results, activity=reply["activity"], blocks=reply["blocks"], answer=reply["answer"], logged=logged
    )


def _after_error(target: Installed, reply: dict[str, Any], program: Script, mode: Mode) -> Outcome:
    framework, message, log = target.framework, reply["error"].strip(), reply["traceback"]
    if mode.contract.removed and mode.contract.removed in message:
        return Outcome(
            "unsupported", message=f"this release has no {mode.name}: {mode.contract.removed}", signature="mode"
        )
    if message == _NOT_ON_GPU:
        return Outcome("unsupported", message=f"{framework.name} runs this on the CPU instead", signature="device")
    if message.startswith(_NOT_COMPILED):
        return Outcome("unsupported", message=message.partition(": ")[2], signature="uncompiled")
    at_baseline = mode is framework.baseline_of(mode)
    refusals = framework.not_implemented if at_baseline else mode.contract.refusals
    error = Outcome("error", message=headline(message), signature=signature(message, log), log=log)
    if program.is_native and framework.native and not at_baseline and re.search(framework.native.refusals, message):
        op = _native_op(program, reply)
        return Outcome("unsupported", message=headline(message)[:300], signature=op, as_error=error)
    if refusals and re.search(refusals, message):
        op = program.op_at_line.get(reply["line"]) or _op_named(framework, program, message, log)
        return Outcome("unsupported", message=f"{op}: {headline(message)[:300]}", signature=op, as_error=error)
    if not (program.is_native and at_baseline) and _is_our_mistake(target, reply, mode):
        return Outcome("aborted", message=message, log=log)
    return error


def _native_op(program: Script, reply: dict[str, Any]) -> str:
    """The one that a compiler refused, from the line that it quotes."""
    lines = re.findall(rf'{PROGRAM_FILE}", line (\d+), in model', reply["error"])
    return program.op_at_line.get(int(lines[-1]) if lines else reply["line"], "graph")


def _is_our_mistake(target: Installed, reply: dict[str, Any], mode: Mode) -> bool:
    """Every mode runs the baseline's text for the model and its results. If only this one fails, it is at fault."""
    functions, message = reply["functions"], reply["error"]
    is_shared_text = functions[-1:] == ["call"] or not {"model", "forward", "to_numpy"}.isdisjoint(functions)
    # Dynamo's bytecode passes for the model's own, so even a NameError there may be the compiler's.
    is_own_text = mode.override is not None and message.startswith("NameError")
    if is_shared_text and not is_own_text and mode is not target.framework.baseline_of(mode):
        return False
    # Moving values in and out is our code, though a GPU reports a kernel's failure only then.
    if target.device == "cpu" and {"to_tensor", "to_numpy"}.intersection(functions):
        return not re.search(target.framework.process.late_error, message)
    return bool(reply["raised_by_program"] and message.startswith(_MISTAKES))


def _op_named(framework: Framework, program: Script, message: str, log: str) -> str:
    """Which op a refusal is about, where it came only once the whole graph was built."""
    for label in program.op_at_line.values():
        line = framework.table.get(label.partition(":")[0])
        if line and re.search(rf"\b{re.escape(line.name.rpartition('.')[2])}\b", message):
            return label
    return "grad" if "in gradients" in log else "graph"


def _restored(dtype: str, array: Array) -> Array:
    return cast(array, dtype) if dtype == "bfloat16" else array


def after_death(runners: Runners, death: Died, timeout: float) -> Outcome:
    if death.how == "memory":
        return Outcome("aborted", message="the runner went past its memory limit", log=death.log)
    if death.how == "killed":
        message = f"the runner was killed by {outside_signal(death.status)}, perhaps for a lack of memory"
        return Outcome("aborted", message=message, log=death.log, was_killed=True)
    if death.how == "stopped":
        message = "the runner or its compiler was suspended from outside"
        return Outcome("aborted", message=message, log=death.log, was_killed=True)
    if lack := lack_behind(runners, death.log, death.log):
        return lack
    if death.how == "hang":
        return Outcome("hang", message=f"no answer in {timeout:.0f} seconds", log=death.log)
    if death.status == 0:
        return Outcome("aborted", message="the runner ended without an answer", log=death.log)
    message, cause_signature = crash_cause(death.status, death.log)
    return Outcome("crash", message=message, signature=cause_signature, log=death.log)
