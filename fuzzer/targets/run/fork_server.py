"""misfuse's end of a fork server (child/server.py is the other): the process that has imported a framework."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fuzzer.errors import MisfuseError
from fuzzer.targets.child import protocol, start
from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.run.scratch import Scratch

PREPARE_SECONDS = 600


def environment_for(own: Mapping[str, str]) -> dict[str, str]:
    """For a framework's interpreter, which must not find the packages of misfuse's."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")} | dict(own)


class ForkServer:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._scratch = Scratch()
        self._work, self.log = self._scratch.path / "work", self._scratch.path / "log"
        self._work.mkdir()
        self._permanent: set[Path] = set()  # what the fork server itself wrote to the work folder, and counts on
        self._children: set[int] = set()
        self._control, theirs = socket.socketpair()
        folders = {"MISFUSE_SCRATCH": str(self._work), "MISFUSE_CACHE": str(cache_dir())}
        with theirs, self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [python, start.__file__, str(theirs.fileno()), str(self._scratch.path)],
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

    def execute(self, source: str) -> Any:
        """Runs `source` in the fork server, for all later runners to inherit. Gives its variable `answer`."""
        self.clear_work()
        reply = self._ask({"prepare": source})
        self._permanent = set(self._work.rglob("*"))
        if "error" in reply:
            raise MisfuseError(reply["error"].strip())
        return reply["answer"]

    def fork(self) -> tuple[int, socket.socket]:
        """A new runner's process id, and the socket that it listens on."""
        ours, theirs = socket.socketpair()
        with theirs:
            pid = int(self._ask({"fork": True}, theirs)["pid"])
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
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._scratch.remove()

    def clear_work(self) -> None:
        for path in sorted(set(self._work.rglob("*")) - self._permanent, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def take_current_program(self) -> int:
        path = self._scratch.path / protocol.CURRENT_FILE
        try:
            return int(path.read_text())
        except (OSError, ValueError):
            return 0
        finally:
            path.unlink(missing_ok=True)

    def log_text(self) -> str:
        try:
            return self.log.read_bytes()[-8000:].decode(errors="replace")
        except OSError:
            return ""

    def _ask(self, request: dict[str, Any], pass_on: socket.socket | None = None) -> dict[str, Any]:
        try:
            self._control.settimeout(PREPARE_SECONDS)
            protocol.send(self._control, request)
            if pass_on is not None:
                socket.send_fds(self._control, [b"."], [pass_on.fileno()])
            return protocol.receive(self._control.recv)[0]
        except (EOFError, OSError):
            log = self.log_text()
            self._kill_orphans()
            self.close()
            raise MisfuseError(f"the process that starts runners ended or stopped answering\n{log}".strip()) from None

    def _kill_orphans(self) -> None:
        while self._children:
            with contextlib.suppress(OSError):
                os.killpg(self._children.pop(), signal.SIGKILL)
