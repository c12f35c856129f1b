"""Starts compile_server.py, which ends once this process and all its forks have."""

import functools
import os
import socket
import subprocess
import sys

from fuzzer.targets.child.provided import COMPILE_SERVER

requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
subprocess.Popen(
    [sys.executable, "-c", COMPILE_SERVER, str(theirs.fileno())],
    env={**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
    pass_fds=[theirs.fileno()],
    stdout=subprocess.DEVNULL,
    stderr=subprocess.DEVNULL,
)
theirs.close()


def interpreter_fault(reason: object) -> Exception:
    return NotImplementedError(f"the interpreter cannot run this kernel: {reason}")


@functools.cache
def check_that_it_compiles(path: str, name: str) -> None:
    ours, reply = socket.socketpair()
    with ours:
        with reply:
            socket.send_fds(requests, [f"{name} {path}".encode()], [reply.fileno()])
        kind, _, reason = ours.makefile().read().partition(" ")
    if kind == "refused":
        raise RuntimeError(f"Triton cannot compile a kernel for sm_90: {reason}")
    if kind != "compiled":
        raise interpreter_fault(f"it could not be compiled for sm_90 here: {reason}")
