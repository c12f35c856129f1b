"""A framework, ready to run graphs in any of its modes."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fuzzer.errors import InputError, MachineError, MisfuseError, NoDevice
from fuzzer.graph.calls import may_compile_twice
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from fuzzer.log import log
from fuzzer.targets.child.blocks import Span, is_within
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import UnreadAttribute, emit, environment_of
from fuzzer.targets.emit.script import Script, imports_for
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.faults import fault_of_tools
from fuzzer.targets.framework import Mode
from fuzzer.targets.install.packages import folder_with
from fuzzer.targets.run import on_gpu
from fuzzer.targets.run.fork_server import ServerKilled
from fuzzer.targets.run.outcome import Outcome, after_death, machine_fault, outcome_of
from fuzzer.targets.run.request import Request
from fuzzer.targets.run.resources import Resources
from fuzzer.targets.run.runner import Died, OutOfTime, Runners
from fuzzer.targets.run.signature import headline
from fuzzer.targets.target import Installed

_DESCRIBE = runtime_module(__package__, "describe")


def portable(array: Array) -> tuple[str, Array]:
    """Plain NumPy has no bfloat16, so it travels as float32, which holds it exactly."""
    return array.dtype.name, array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def timeout_for(graphs: Sequence[Graph], mode: Mode) -> float:
    """A compile's time grows with the program, and a pack has hundreds of ops."""
    return mode.execution.timeout * (1 + sum(len(graph.ops) for graph in graphs) / 100)


class Session:
    """Owns the runners of one installed framework: one for each set of environment variables that its modes need."""

    def __init__(self, target: Installed, resources: Resources | None = None) -> None:
        self.target = target
        self.framework = target.framework
        self.resources = resources or Resources()
        self.request = Request()
        self.covered: set[str] = set()  # the blocks of the compiler's code that probed programs ran
        self.statements: dict[str, list[int]] = {}  # for each of the compiler's files, the lines that could run
        self.watched: Sequence[Span] = ()  # code whose blocks are reported for every program, and not only the first
        self.reaching_modes: set[str] = set()  # those in which some of that code has run
        self.switch_problems: dict[str, str | None] = {}  # by id, for the switches that blame has checked
        self._broken_short_cuts: set[str] = set()
        self._runners: dict[tuple[tuple[str, str], ...], Runners] = {}
        self._setup = on_gpu.runner_setup(self.framework, self.resources.gpu_share) if target.device == "cuda" else ""
        self._cpu_twin = Session(replace(target, device="cpu"), self.resources) if target.device == "cuda" else None

    def asking(self, **changes: Any) -> Self:
        """Gives a session whose `Request` has these changes. The two share their runners and all that they learn."""
        other = copy.copy(self)
        other.request = replace(self.request, **changes)
        return other

    def plain(self) -> Self:
        """Gives a session that keeps only the deadline of this one's request."""
        return self.asking(**vars(Request(self.request.deadline)))

    def cpu_twin(self, mode: Mode) -> "Session | None":
        """Gives the same install without its GPU, to compare with. There is none on a CPU, or for a GPU-only mode."""
        if self._cpu_twin is None or "cpu" not in mode.devices:
            return None
        return self._cpu_twin.asking(deadline=self.request.deadline)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()
        if self._cpu_twin:
            self._cpu_twin.close()

    @property
    def was_evicted(self) -> bool:
        return bool(self._runners) and not any(runners.alive for runners in self._runners.values())

    def warn_of_probe(self, mode: Mode, problem: str) -> None:
        """Several modes may share a probe. The message names the first of them, so that it is the same from each."""
        first = next((other for other in self.target.modes if other.instruments.probe == mode.instruments.probe), mode)
        where = f"{self.target.label}:{first.name}"
        log.warning(
            f"The probe of {where} does not work on this version, so feedback may miss what its compiler does:"
            f" {headline(problem)[:200]}",
            extra={"subject": (self.target.label, mode.instruments.probe)},
        )

    def give_up_short_cuts(self, mode: Mode, problem: str) -> None:
        self._broken_short_cuts.add(mode.screening.short_cuts)
        message = f"Screening does not work on this version of {self.target.label}, so every compile is a stock one"
        log.warning(f"{message}: {headline(problem)[:200]}")

    def commit(self) -> str:
        """Gives the commit that the framework says it was built from, or else that of the checkout it lies in."""
        framework = self.framework
        module, commit = framework.module, framework.installation.commit
        question = f"import {module}\nanswer = {_DESCRIBE}.commit_of({module}, lambda: {commit})"
        source = f"{framework.imports}\n{question}"
        return str(self.start(self.framework.baseline).prepare(source))

    def version(self) -> str:
        module = self.framework.module
        return str(self.start(self.framework.baseline).prepare(f"import {module}\nanswer = {module}.__version__"))

    def system(self) -> str:
        """Describes the system, as far as a bug report must name it."""
        return str(self.start(self.framework.baseline).prepare(f"answer = {_DESCRIBE}.system()"))

    def check_device(self) -> None:
        if self.target.device == "cuda" and (problem := self._why_no_gpu()):
            needs = f" It needs {self.framework.cuda.needs}." if self.framework.cuda.needs else ""
            raise NoDevice(f"{self.target.label} sees no CUDA device: {problem}.{needs} Or use --device cpu.")

    def _why_no_gpu(self) -> str:
        """Asks a runner why there is no GPU, since a process that has touched CUDA cannot be forked."""
        question = f"assert {self.framework.has_cuda}, 'it reports none'"
        source = f"{imports_for(self.framework, 'cuda')}\n{question}\ndef run(calls): return []"
        runners = self.start(self.framework.baseline)
        try:
            answer, _ = runners.run({"programs": [{"source": source, "calls": []}], "setup": self._setup}, [], 120)
        except Died as death:
            outcome = after_death(runners, death, 120)
            outcome.check_machine()
            return outcome.message
        error = answer["replies"][0].get("error", "").removeprefix("AssertionError: ")
        return " ".join(error.split())[:400].rstrip(".")

    def environment_for(self, mode: Mode) -> dict[str, str]:
        """Gives the variables of this mode's fork server. Modes with the same variables share one."""
        hash_seed = {"PYTHONHASHSEED": str(self.request.hash_seed)}
        return {**environment_of(self.framework, mode, self.target.device), **hash_seed}

    def runners_for(self, mode: Mode) -> Runners:
        """Gives the runners for this mode, whose fork server may have imported nothing yet."""
        environment = self.environment_for(mode)
        key = tuple(sorted(environment.items()))
        if key in self._runners and not self._runners[key].alive:
            self._runners.pop(key).close()
        if key not in self._runners:
            self._runners[key] = self.resources.start_runners(self.target.python, environment)
        return self._runners[key]

    def start(self, mode: Mode) -> Runners:
        """Gives the runners for this mode, with the framework imported. Raises MachineError, or else InputError."""
        return self.prepared(self.runners_for(mode), mode)

    def prepared(self, runners: Runners, mode: Mode) -> Runners:
        folders = [folder_with(package, self.target.python) for package in mode.needs.packages]
        try:
            for folder in filter(None, folders):
                runners.prepare(f"import sys\nsys.path.append({str(folder)!r})")
            # A CUDA build needs its libraries even where it is kept to the CPU.
            runners.prepare(self.framework.process.before_import + self.framework.cuda.loading + self.framework.imports)
            runners.prepare(mode.execution.warmup)
        except MachineError:
            raise
        except MisfuseError as error:
            raise InputError(f"{self.target.label}:{mode.name} cannot start in {self.target.python}: {error}") from None
        return runners

    def refresh(self, mode: Mode) -> None:
        """Makes the next stock run in this mode use a process that has run no other."""
        self.start(mode).retire()

    def run(self, graph: Graph, mode: Mode, *, addition: str = "") -> Outcome:
        """Runs a graph as `self.request` says. `addition` is source text that follows the program's own."""
        return self.run_each([graph], mode, addition=addition)[0]

    def run_guarded(self, graph: Graph, mode: Mode, *, addition: str) -> Outcome:
        """Runs a program that catches errors and goes on, as a reference does.

        On a GPU an invalid operand may end the context, where on a CPU it only raises. Such a program then runs again
        under the framework's guard, which is too slow to be always on.
        """
        outcome = self.run(graph, mode, addition=addition)
        if outcome.has_lost_device and self.framework.cuda.guard:
            return self.run(graph, mode, addition=addition + on_gpu.guarding(self.framework))
        return outcome

    def run_each(self, graphs: Sequence[Graph], mode: Mode, *, addition: str = "") -> list[Outcome]:
        """Runs each graph as its own program. They are sent at once, so that short cuts can compile them together."""
        screen, probe = self.screens(mode), self.request.probes
        setup = self._setup if self.is_on_gpu(mode) else ""
        options = {
            "keep": self.request.keeps_compiled,
            "setup": f"{setup}\n{mode.screening.short_cuts}" if screen else setup,
            "probe": mode.instruments.probe if probe else "",
            "covered_modules": self.framework.installation.covered_modules if probe else "",
            "watched": self.watched,
        }
        emitted = [self._emit(graph, mode, addition) for graph in graphs]
        outcomes = {at: refusal for at, refusal in enumerate(emitted) if isinstance(refusal, Outcome)}
        scripts = {at: (graphs[at], program) for at, program in enumerate(emitted) if isinstance(program, Script)}
        while left := {at: pair for at, pair in scripts.items() if at not in outcomes}:
            runners, started = self._ready(mode, options["covered_modules"]), time.monotonic()
            try:
                ended = self._run_scripts(runners, left, mode, options, screen=screen)
                if any(outcome.is_machine_fault for outcome in ended.values()):
                    runners.start_afresh()  # a compiler remembers its failures, and trusts its half-written files
            except MisfuseError as error:
                ended = dict.fromkeys(left, _after_loss(error))
            finally:
                self.resources.busy_seconds += time.monotonic() - started
            outcomes |= {at: replace(ended[at], is_screened=screen) for at in ended}
        return [outcomes[at] for at in range(len(graphs))]

    def screens(self, mode: Mode) -> bool:
        """Whether a run in this mode takes short cuts: they were asked for, and the mode has some that work."""
        short_cuts = mode.screening.short_cuts
        return self.request.screens and bool(short_cuts) and short_cuts not in self._broken_short_cuts

    def _emit(self, graph: Graph, mode: Mode, addition: str) -> Script | Outcome:
        try:
            program = emit(graph, self.framework, mode, self.target.device)
        except Unsupported as refusal:
            return Outcome("unsupported", message=f"{refusal.args[0]}: {refusal.args[1]}", signature=refusal.args[0])
        except UnreadAttribute as error:
            return Outcome("aborted", message=str(error))
        proof = on_gpu.device_proof(self.framework, graph) if self.is_on_gpu(mode) else ""
        if self.request.cures and mode.instruments.parts and not addition:
            addition = in_place_of_run(f"{mode.instruments.parts}.cured(own_run, calls, {self.request.cures!r})")
        return replace(program, source=program.source + proof + addition)

    def is_on_gpu(self, mode: Mode) -> bool:
        return mode.runs_on(self.target.device) == "cuda"

    def _ready(self, mode: Mode, covered_modules: object) -> Runners:
        if time.monotonic() > self.request.deadline:
            raise OutOfTime
        runners = self.start(mode)
        if covered_modules:
            # Each warm-up imports more. If this fails, so will the runner's own try, which is reported.
            try:
                runners.prepare(f"COVERAGE.preload({covered_modules!r})  # after {mode.execution.warmup!r}")
            except MisfuseError:
                if not runners.alive:
                    raise
        return runners

    def _run_scripts(
        self,
        runners: Runners,
        scripts: Mapping[int, tuple[Graph, Script]],
        mode: Mode,
        options: Mapping[str, Any],
        *,
        screen: bool,
    ) -> dict[int, Outcome]:
        """If the runner dies or loses its GPU, some programs have no outcome, and must be sent again."""
        programs, arrays = [], []
        for graph, program in scripts.values():
            calls = [[portable(data.array) for data in call.values()] for call in graph.calls]
            captured = {key: portable(data.array) for key, data in program.captured.items()}
            programs.append(
                {
                    "source": program.source,
                    "may_compile_twice": may_compile_twice(graph),
                    "calls": [[dtype for dtype, _ in call] for call in calls],
                    "captured": {key: dtype for key, (dtype, _) in captured.items()},
                }
            )
            arrays += [array for call in (*calls, captured.values()) for _, array in call]
        timeout = timeout_for([graph for graph, _ in scripts.values()], mode)
        state = options["setup"] + mode.compilation.process_state
        try:
            answer, arrays = runners.run(
                {"programs": programs, **options}, arrays, timeout, self.request.deadline, screening=screen, state=state
            )
        except Died as death:
            return {list(scripts)[death.program if len(scripts) > 1 else 0]: after_death(runners, death, timeout)}
        self.statements |= answer.get("statements", {})
        replies = {at: reply for at, reply in zip(scripts, answer["replies"], strict=True) if reply}
        results = iter(arrays)
        # Programs may share a compile, and a framework may go on without what its compiler should have made.
        if fault := fault_of_tools(answer["tools"], runners.server.folders):
            return {at: machine_fault(fault, reply.get("traceback", "")) for at, reply in replies.items()}
        outcomes = {}
        for at, reply in replies.items():
            graph, program = scripts[at]
            outcomes[at] = outcome_of(self.target, runners, reply, results, program, mode)
            if graph.fatal_call and graph.fatal_call.hides_rest and mode is self.framework.baseline_of(mode):
                outcomes[at] = _for_part_of_file(graph.fatal_call.name)
            if reply.get("lost_device"):
                outcomes[at] = replace(outcomes[at], has_lost_device=True)
            if not outcomes[at].is_machine_fault:
                self._take_notes(reply, mode)
        if any(map(self._leaves_runner_unsound, outcomes.values())):
            runners.retire(screening=screen)
        return outcomes

    def _leaves_runner_unsound(self, outcome: Outcome) -> bool:
        """A new CUDA context takes seconds, so a runner is kept if its context is known to have outlived the error."""
        if outcome.status == "ran" and not outcome.logged:
            return False
        if outcome.has_lost_device or self.framework.process.restarts_after_error:
            return True
        may_have_lost_device = self.target.device == "cuda" and not self.framework.cuda.check_context
        return may_have_lost_device and outcome.status != "unsupported"

    def _take_notes(self, reply: Mapping[str, Any], mode: Mode) -> None:
        self.covered.update(reply["blocks"])
        if self.watched and any(is_within(block, self.watched) for block in reply["blocks"]):
            self.reaching_modes.add(mode.name)
        for problem in reply.get("probe_errors", ()):
            self.warn_of_probe(mode, problem)


def _after_loss(error: MisfuseError) -> Outcome:
    """The outcome of a request that the fork server could not serve."""
    if isinstance(error, ServerKilled):
        return Outcome("aborted", message=str(error), was_killed=True)
    return Outcome("aborted", message=str(error), is_machine_fault=isinstance(error, MachineError))


def _for_part_of_file(name: str) -> Outcome:
    """A graph that is only the start of its file can show a crash, but it cannot pass for the whole."""
    message = f"the graph was read only up to {name}, which crashed or hung then and does not now; replay it here alone"
    return Outcome("aborted", message=message)
