"""A framework, ready to run graphs in any of its modes."""

import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from fuzzer.errors import InputError, MisfuseError
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array, cast
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import Program, UnreadAttribute, emit, environment_of
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.install.machine import gpu_mebibytes
from fuzzer.targets.run.runner import MEMORY_LIMIT, Died, OutOfTime, Runners
from fuzzer.targets.run.signature import crash_cause, headline, signature
from fuzzer.targets.target import Installed, Target, find_builds

# What the machine lacks is no fault of the framework's, in whichever exception it arrives.
_MACHINE_TROUBLE = re.compile(
    r"No space left on device|Disk quota exceeded|Too many open files|Cannot allocate memory|^MemoryError"
    r"|[oO]ut of memory|ResourceExhaustedError|InvalidCxxCompiler|Killed signal terminated program"
    r"|Python\.h: No such file"
)
# Raised by the program's own text, these mean that we wrote it wrongly.
_MISTAKES = ("SyntaxError", "NameError", "AttributeError", "TypeError")
_DESCRIBE = runtime_file(__package__, "describe")
# Of a worker's share of a GPU, what a framework may allocate. The rest is for the CUDA contexts of its runners.
_ALLOCATED_SHARE = 0.8


@dataclass(frozen=True)
class Outcome:
    """What one program did. `aborted` means that we or the machine failed, and says nothing of the framework."""

    status: Literal["ran", "error", "crash", "hang", "unsupported", "aborted"]
    calls: list[list[Array]] = field(default_factory=list)  # what Graph.observed names, for each call and the repeat
    message: str = ""
    signature: str = ""  # equal for two hits of one error or crash; "op:dtype" if unsupported
    log: str = ""
    activity: Sequence[Sequence[str]] = ()  # if probed: each thing that the compiler did, and the statement it was for
    blocks: Sequence[Sequence[str]] = ()  # likewise, each block of the compiler's code that the runner first ran
    suspects: Sequence[str] = ()  # after an error: the statements that the compiler was working on, if that is known
    is_screened: bool = False  # whether the mode's short cuts were on
    caveat: str = ""  # why the program may not mean what the graph does; see Program
    logged: "Outcome | None" = None  # an error that the framework would only have logged, before it went on


def portable(array: Array) -> tuple[str, Array]:
    """Plain NumPy has no bfloat16, so it travels as float32, which holds it exactly."""
    return array.dtype.name, array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def timeout_for(graph: Graph, mode: Mode) -> float:
    """A compile's time grows with the program, and a pack has hundreds of ops."""
    return mode.timeout * (1 + len(graph.ops) / 100)


class Session:
    """Owns the runners of one installed framework: one for each set of environment variables that its modes need."""

    def __init__(self, target: Installed, memory_limit: int = MEMORY_LIMIT, gpu_share: float = 1) -> None:
        self.target = target
        self.framework = target.framework
        self.deadline: float | None = None  # on time.monotonic(); past it, `run` raises OutOfTime
        self.busy_seconds = 0.0  # spent waiting for programs
        self.covered: set[str] = set()  # the blocks of the compiler's code that probed programs ran
        self._memory_limit = memory_limit
        self._broken_short_cuts: set[str] = set()
        self._warned_of: set[str] = set()
        self._warnings: list[str] = []
        self._runners: dict[tuple[tuple[str, str], ...], Runners] = {}
        self._setup = _gpu_limit(self.framework, gpu_share) if target.device == "cuda" else ""
        # The same install without the GPU, whose results the GPU's are compared with.
        self.on_cpu = Session(replace(target, device="cpu"), memory_limit) if target.device == "cuda" else None

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()
        if self.on_cpu:
            self.on_cpu.close()

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            self._warnings.append(message)

    def warn_of_probe(self, mode: Mode, problem: str) -> None:
        """Several modes may share a probe. The message names the first of them, so that it is the same from each."""
        first = next((other for other in self.target.modes if other.probe == mode.probe), mode)
        where = f"{self.target.label}:{first.name}"
        self.warn_once(
            mode.probe,
            f"The probe of {where} does not work on this version, so feedback may miss what its compiler does:"
            f" {headline(problem)[:200]}",
        )

    def give_up_short_cuts(self, mode: Mode, problem: str) -> None:
        self._broken_short_cuts.add(mode.short_cuts)
        message = f"Screening does not work on this version of {self.target.label}, so every compile is a stock one"
        self.warn_once(mode.short_cuts, f"{message}: {headline(problem)[:200]}")

    def take_warnings(self) -> list[str]:
        """What the user has yet to hear about probes, switches and short cuts that do not work here."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def commit(self) -> str:
        """The one that the framework says it was built from, or else that of the checkout which it is imported from."""
        framework = self.framework
        question = f"import {framework.module}\nanswer = commit_of({framework.module}, lambda: {framework.commit})"
        source = _DESCRIBE.then(f"{framework.imports}\n{question}")
        return str(self.start(self.framework.baseline).prepare(source))

    def version(self) -> str:
        module = self.framework.module
        return str(self.start(self.framework.baseline).prepare(f"import {module}\nanswer = {module}.__version__"))

    def system(self) -> str:
        """What else a bug report must name."""
        return str(self.start(self.framework.baseline).prepare(_DESCRIBE.then("answer = system()")))

    def check_device(self) -> None:
        if self.target.device == "cuda":
            source = f"{self.framework.imports}\nassert {self.framework.has_cuda}\ndef run(calls): return []"
            # Asked of a runner, since a process that has touched CUDA cannot be forked.
            reply, _ = self.start(self.framework.baseline).run(
                {"source": source, "calls": [], "setup": self._setup}, [], 120
            )
            if "error" in reply:
                raise InputError(f"{self.target.label} sees no CUDA device; use --device cpu, or a CUDA build")

    def start(self, mode: Mode, hash_seed: int = 0) -> Runners:
        """The runners for this mode, with the framework imported."""
        environment = {**environment_of(self.framework, mode, self.target.device), "PYTHONHASHSEED": str(hash_seed)}
        key = tuple(sorted(environment.items()))
        if key not in self._runners or not self._runners[key].alive:
            self._replace_runner(key, environment)
        runners = self._runners[key]
        try:
            runners.prepare(self.framework.before_import + self.framework.imports)
            runners.prepare(mode.warmup)
        except MisfuseError as error:
            raise InputError(f"{self.target.label}:{mode.name} cannot start in {self.target.python}: {error}") from None
        return runners

    def _replace_runner(self, key: tuple[tuple[str, str], ...], environment: Mapping[str, str]) -> None:
        if key in self._runners:
            self._runners.pop(key).close()
        self._runners[key] = Runners(self.target.python, environment, self._memory_limit)

    def refresh(self, mode: Mode, hash_seed: int = 0) -> None:
        """The next program in this mode runs in a process that has run no other."""
        self.start(mode, hash_seed).retire()

    def run(
        self,
        graph: Graph,
        mode: Mode,
        hash_seed: int = 0,
        *,
        keep: bool = False,
        screen: bool = False,
        probe: bool = False,
        addition: str = "",
    ) -> Outcome:
        """With `keep`, a run of the same program on other values reuses the compiled function.

        With `screen`, the mode takes its short cuts. `addition` is source text that follows the program's own.
        """
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise OutOfTime
        try:
            program = emit(graph, self.framework, mode, self.target.device)
        except Unsupported as refusal:
            return Outcome("unsupported", message=f"{refusal.args[0]}: {refusal.args[1]}", signature=refusal.args[0])
        except UnreadAttribute as error:
            return Outcome("aborted", message=str(error))
        program = replace(program, source=program.source + addition)
        screen = screen and bool(mode.short_cuts) and mode.short_cuts not in self._broken_short_cuts
        options = {
            "keep": keep,
            "setup": f"{self._setup}\n{mode.short_cuts}" if screen else self._setup,
            "probe": mode.probe if probe else "",
            "covered_modules": self.framework.covered_modules if probe else "",
            "locator": self.framework.locator,
        }
        runners, started = self.start(mode, hash_seed), time.monotonic()
        try:
            outcome = self._run_program(runners, program, graph, mode, options, screen=screen)
        finally:
            self.busy_seconds += time.monotonic() - started
        return replace(outcome, caveat=program.caveat, is_screened=screen)

    def _run_program(
        self, runners: Runners, program: Program, graph: Graph, mode: Mode, options: Mapping[str, Any], *, screen: bool
    ) -> Outcome:
        calls = [[portable(data.array) for data in call.values()] for call in graph.calls]
        request = {"source": program.source, "calls": [[dtype for dtype, _ in call] for call in calls], **options}
        arrays, timeout = [array for call in calls for _, array in call], timeout_for(graph, mode)
        state = options["setup"] + (mode.build if mode.needs_own_process else "")
        try:
            reply, arrays = runners.run(request, arrays, timeout, self.deadline, screening=screen, state=state)
        except Died as death:
            return _after_death(death, timeout)
        except MisfuseError as error:
            return Outcome("aborted", message=str(error))
        self.covered.update(block for block, _ in reply.get("blocks", ()))
        # A CUDA error stays with the process.
        if ("error" in reply or reply["logged"]) and (
            self.framework.restarts_after_error or self.target.device == "cuda"
        ):
            runners.retire(screening=screen)
        if "error" in reply:
            return replace(self._after_error(reply, program, mode), suspects=reply["suspects"])
        for error_text in reply["probe_errors"]:
            self.warn_of_probe(mode, error_text)
        remaining = iter(arrays)
        results = [[_restored(dtype, next(remaining)) for dtype in call] for call in reply["calls"]]
        logged = next((self._after_error(error, program, mode) for error in reply["logged"]), None)
        return Outcome("ran", results, activity=reply["activity"], blocks=reply.get("blocks", ()), logged=logged)

    def _after_error(self, reply: dict[str, Any], program: Program, mode: Mode) -> Outcome:
        message, log = reply["error"].strip(), reply["traceback"]
        if mode.removed and mode.removed in message:
            return Outcome("unsupported", message=f"this release has no {mode.name}: {mode.removed}", signature="mode")
        at_baseline = mode is self.framework.baseline_of(mode)
        refusals = self.framework.not_implemented if at_baseline else mode.deterministic
        if refusals and re.search(refusals, message):
            op = program.op_at_line.get(reply["line"]) or self._op_named(program, message, log)
            return Outcome("unsupported", message=f"{op}: {headline(message)[:300]}", signature=op)
        if _MACHINE_TROUBLE.search(message) or self._is_our_mistake(reply, at_baseline=at_baseline):
            return Outcome("aborted", message=message, log=log)
        return Outcome("error", message=headline(message), signature=signature(message, log), log=log)

    def _is_our_mistake(self, reply: dict[str, Any], *, at_baseline: bool) -> bool:
        """Every mode runs the baseline's text for the model and its results. If only this one fails, it is at fault."""
        functions, message = reply["functions"], reply["error"]
        is_shared_text = bool(functions) and functions[-1] in ("model", "forward", "call", "to_numpy")
        if is_shared_text and not at_baseline and not message.startswith("NameError"):
            return False
        # Moving values in and out is our code, though a GPU reports a kernel's failure only then.
        if self.target.device == "cpu" and {"to_tensor", "to_numpy"}.intersection(functions):
            return not re.search(self.framework.late_error, message)
        return bool(reply["raised_by_program"] and message.startswith(_MISTAKES))

    def _op_named(self, program: Program, message: str, log: str) -> str:
        """Which op a refusal is about, where it came only once the whole graph was built."""
        for label in program.op_at_line.values():
            line = self.framework.table.get(label.partition(":")[0])
            if line and re.search(rf"\b{re.escape(line.name.rpartition('.')[2])}\b", message):
                return label
        return "grad" if "in gradients" in log else "graph"


def _gpu_limit(framework: Framework, share: float) -> str:
    if share >= 1 or not framework.limit_gpu:
        return ""
    numbers = f"SHARE, MEBIBYTES = {share * _ALLOCATED_SHARE}, {gpu_mebibytes() or 8192}"
    return f"import os\n{framework.imports}\n{numbers}\n{framework.limit_gpu}"


def check_build(target: Target, builds: Mapping[str, str]) -> None:
    """That the target's named build is on this machine, and has the framework."""
    python = find_builds({str(target.build): builds[str(target.build)]})[str(target.build)]
    with Session(Installed(target.name, build=target.build, python=python, device="cpu")) as session:
        session.version()


def _restored(dtype: str, array: Array) -> Array:
    return cast(array, dtype) if dtype == "bfloat16" else array


def _after_death(death: Died, timeout: float) -> Outcome:
    if death.how == "memory":
        return Outcome("aborted", message="the runner was killed, or went past its memory limit", log=death.log)
    if death.how == "hang":
        return Outcome("hang", message=f"no answer in {timeout:.0f} seconds", log=death.log)
    if death.status == 0 or death.status == -signal.SIGTERM or _MACHINE_TROUBLE.search(death.log):
        return Outcome("aborted", message=f"the runner ended with status {death.status}", log=death.log)
    message, cause_signature = crash_cause(death.status, death.log)
    return Outcome("crash", message=message, signature=cause_signature, log=death.log)
