"""misfuse's end of a fork server (child/server.py is the other): the process that has imported a framework."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from fuzzer.errors import MachineError, MisfuseError
from fuzzer.targets import faults
from fuzzer.targets.child import protocol, start
from fuzzer.targets.install.environments import cache_dir, cache_folder
from fuzzer.targets.pulse import PULSE
from fuzzer.targets.run.scratch import Scratch

PREPARE_SECONDS = 600
_SERVE = f"from {start.PRIVATE}.targets.child.server import main; main()"
# Each of these makes a compiler step aside. Left over in a user's shell, it would have eager compared with eager.
_TURNS_A_COMPILER_OFF = (
    *("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "TORCHDYNAMO_SUPPRESS_ERRORS", "PYTORCH_JIT"),
    *("TORCH_BISECT_BACKEND", "TORCH_BISECT_SUBSYSTEM", "TORCH_BISECT_MAX"),
    *("JAX_DISABLE_JIT", "JAX_DISABLE_MOST_OPTIMIZATIONS", "NUMBA_DISABLE_JIT"),
)
# With any of these, a run would pass for a stock one although it could meet no bug of the graph caches.
_TURNS_A_CACHE_OFF = (
    *("TORCHINDUCTOR_FX_GRAPH_CACHE", "TORCHINDUCTOR_FX_GRAPH_CACHE_DEFAULT", "TORCHINDUCTOR_AUTOGRAD_CACHE"),
    *("TORCHINDUCTOR_FORCE_DISABLE_CACHES", "TORCH_COMPILE_FORCE_DISABLE_CACHES"),
)
_NOT_INHERITED = frozenset(["PYTHONPATH", "PYTHONHOME", *_TURNS_A_COMPILER_OFF, *_TURNS_A_CACHE_OFF])


def environment_for(own: Mapping[str, str]) -> dict[str, str]:
    """For a framework's interpreter, which must not find the packages of misfuse's."""
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    # The messages of compilers and of the system are read for signs of a machine's fault, so they must be in English.
    return {**inherited, "LANGUAGE": "C", **own}


class ServerKilled(MachineError):
    """A signal from outside ended the fork server."""


class Process(Protocol):
    """The part of `subprocess.Popen` that a fork server needs."""

    pid: int
    returncode: int | Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class ForkServer:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._scratch = Scratch()
        self._work, self.log = self._scratch.path / "work", self._scratch.path / "log"
        self._permanent: set[Path] = set()  # what the fork server itself wrote to the work folder, and counts on
        self._children: set[int] = set()
        # Python falls back to another folder if TMPDIR is full, but a C++ compiler does not.
        self.folders = [self._scratch.folder, faults.scratch_folder(), cache_folder()]
        try:
            with faults.machine_errors(*self.folders):
                self._start(python, environment)
        except BaseException:
            self._scratch.remove()
            raise

    def _start(self, python: str, environment: Mapping[str, str]) -> None:
        self._work.mkdir()
        self._control, theirs = socket.socketpair()
        folders = {"MISFUSE_SCRATCH": str(self._work), "MISFUSE_CACHE": str(cache_dir())}
        with theirs, self.log.open("ab") as log:
            self._process: Process = subprocess.Popen(
                [python, start.__file__, _SERVE, str(theirs.fileno()), str(self._scratch.path)],
                env=environment_for({**folders, **environment}),
                cwd=self._scratch.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                # Ctrl-C in a terminal must not reach a runner, where it would look like a crash.
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def pid(self) -> int:
        return self._process.pid

    @contextlib.contextmanager
    def detached(self) -> Iterator[tuple[socket.socket, Process]]:
        """Gives up its socket and its process, so that the rest can be pickled. The block must outlast the server."""
        control, process = self._control, self._process
        del self._control, self._process
        try:
            yield control, process
        finally:
            self._scratch.remove()

    def attach(self, control: socket.socket, process: Process) -> None:
        """Completes a copy of a detached fork server, in the process that has taken it over."""
        control.set_inheritable(False)
        self._control, self._process = control, process

    def kill(self) -> None:
        """Ends the fork server at once, even in the middle of an import. It must still be closed."""
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def execute(self, source: str) -> Any:
        """Runs `source` in the fork server, for all later runners to inherit. Gives its variable `answer`.

        Raises MachineError if the machine failed meanwhile, even if the framework went on: Inductor takes a killed
        compiler for a CPU without vector instructions. The fork server is then closed, since it remembers such things.
        """
        self.clear_work()
        reply = self._ask({"prepare": source})
        self._permanent = set(self._work.rglob("*"))
        fault = faults.fault_of_tools(reply["tools"], self.folders)
        if "error" in reply:
            fault = fault or self.fault_behind(reply["error"], reply["error_numbers"])
        if fault:
            self.close()
            raise MachineError(fault)
        if "error" in reply:
            raise MisfuseError(reply["error"].strip())
        return reply["answer"]

    def fault_behind(self, text: str, error_numbers: Sequence[int] = ()) -> str:
        """The machine's fault that explains an error with this text, or "" if there is none."""
        return (
            faults.fault_of_errors(error_numbers, self.folders)
            or faults.fault_in_text(text, self.folders)
            or faults.fault_of_disk(self._scratch.folder, self._work)
        )

    def begin_request(self) -> None:
        """Forgets the log and the program's number of the request before."""
        try:
            os.truncate(self.log, 0)
            self.take_current_program()
        except OSError as error:
            fault = self.fault_behind("", [error.errno or 0]) or self._scratch.folder.problem("has lost its files")
            self.close()
            raise MachineError(fault) from error

    def fork(self) -> tuple[int, socket.socket]:
        """A new runner's process id, and the socket that it listens on."""
        with faults.machine_errors(*self.folders):
            ours, theirs = socket.socketpair()
        with theirs:
            reply = self._ask({"fork": True}, theirs)
        if "error" in reply:
            ours.close()
            raise MachineError(self.fault_behind(reply["error"], reply["error_numbers"]) or reply["error"])
        pid = int(reply["pid"])
        self._children.add(pid)
        return pid, ours

    def end(self, pid: int) -> int:
        """Ends a runner, unless it has ended by itself, and gives its exit status."""
        status = int(self._ask({"end": pid})["status"])
        self._children.remove(pid)
        return status

    def close(self) -> None:
        self._control.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:  # still importing, so it has no runner yet
            self.kill()
            self._process.wait()
        self._scratch.remove()

    def clear_work(self) -> None:
        for path in sorted(set(self._work.rglob("*")) - self._permanent, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def take_current_program(self) -> int:
        path = self._scratch.path / protocol.CURRENT_FILE
        try:
            text = path.read_text()
            path.unlink()
            return int(text)
        except (OSError, ValueError):
            return 0

    def log_text(self) -> str:
        try:
            return self.log.read_bytes()[-8000:].decode(errors="replace")
        except OSError:
            return ""

    @PULSE.waiting()
    def _ask(self, request: dict[str, Any], pass_on: socket.socket | None = None) -> dict[str, Any]:
        try:
            self._control.settimeout(PREPARE_SECONDS)
            protocol.send(self._control, request)
            if pass_on is not None:
                socket.send_fds(self._control, [b"."], [pass_on.fileno()])
            return protocol.receive(self._control.recv)[0]
        except (EOFError, OSError):
            raise self._lost() from None

    def _lost(self) -> MisfuseError:
        """Closes a fork server that no longer answers, and says why it does not."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        log, signal_name = self.log_text(), faults.outside_signal(self._process.returncode or 0)
        # A fork server that ends by itself takes its folder with it.
        fault = faults.fault_in_text(log, self.folders) or faults.fault_of_disk(self._scratch.folder)
        self._kill_orphans()
        self.close()
        if signal_name:
            return ServerKilled(faults.killed("the process that starts runners", signal_name))
        if fault:
            return MachineError(fault)
        return MisfuseError(f"the process that starts runners ended or stopped answering\n{log}".strip())

    def _kill_orphans(self) -> None:
        while self._children:
            with contextlib.suppress(OSError):
                os.killpg(self._children.pop(), signal.SIGKILL)
