"""The fork server, which imports the framework once and runs no graph.

Each runner is forked from it, so a fresh one costs milliseconds. When misfuse goes away, however it died, the fork
server sees its socket close, ends the runners and removes its scratch folder.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import os
import resource
import shutil
import signal
import socket
import sys
import traceback
from typing import Any

from fuzzer.targets.child.coverage import COVERAGE
from fuzzer.targets.child.program import describe_error, run_programs
from fuzzer.targets.child.protocol import receive, send
from fuzzer.targets.child.tools import take_failed_tools, watch_tools

_PR_SET_PDEATHSIG = 1


def _with_room_for_frames(function: Any) -> Any:
    """Python 3.11 maps 16 KiB for frames whenever calls go deeper than it has room for, and unmaps it on the way back.

    A compiler crosses such a border all the time. One huge frame makes Python map a chunk with a MiB to spare.
    """
    function.__code__ = function.__code__.replace(co_stacksize=2**17)
    return function


@_with_room_for_frames
def _be_runner(channel: socket.socket) -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            send(channel, *run_programs(*receive(channel.recv)))


def _end_with_parent() -> None:
    """Ray kills an actor's children outright, and then no fork server is left to end a runner that hangs."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _fork_runner(control: socket.socket) -> int:
    """Forks a runner on the socket that misfuse sends."""
    _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
    if not descriptors:
        raise EOFError
    # The compilers that a runner starts must not keep its socket open, or its death would go unseen.
    os.set_inheritable(descriptors[0], False)
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            _end_with_parent()
            control.close()
            _be_runner(socket.socket(fileno=descriptors[0]))
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.close(descriptors[0])
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    return pid


def _end_runner(pid: int) -> int:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _prepare(source: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {"COVERAGE": COVERAGE}
    try:
        exec(source, namespace)
    except Exception as error:
        return describe_error(error)
    # Compilers make millions of small objects. By default, the collector would go through the framework's as often.
    gc.freeze()
    gc.set_threshold(100_000)
    return {"answer": namespace.get("answer")}


def _be_fork_server(control: socket.socket) -> None:
    runners: set[int] = set()
    try:
        while True:
            request, _ = receive(control.recv)
            if "prepare" in request:
                send(control, {**_prepare(request["prepare"]), "tools": take_failed_tools()})
            elif "end" in request:
                runners.remove(request["end"])
                send(control, {"status": _end_runner(request["end"])})
            else:
                try:
                    runners.add(pid := _fork_runner(control))
                    send(control, {"pid": pid})
                except OSError as error:  # the machine has no room for another process
                    send(control, describe_error(error))
    except (EOFError, ConnectionError):
        pass
    finally:
        for pid in runners:
            _end_runner(pid)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    watch_tools()
    descriptor, scratch = int(sys.argv[1]), sys.argv[2]
    os.set_inheritable(descriptor, False)
    try:
        _be_fork_server(socket.socket(fileno=descriptor))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # a framework's exit handlers take seconds, and have nothing to save
