"""Compiles Inductor's kernels for an H100, with no device. A process that interprets Triton cannot also compile it."""

import contextlib
import os
import runpy
import signal
import socket
import sys

import triton
from torch._inductor.runtime import triton_helpers, triton_heuristics  # noqa: F401
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

SECONDS = 120


def compile_kernel(path: str, name: str) -> None:
    os.environ["TRITON_CACHE_DIR"] = os.path.join(os.path.dirname(path), "cubins")
    tuner = runpy.run_path(path)[name]
    meta, config = tuner.triton_meta, tuner.configs[0]
    source = ASTSource(tuner.fn, meta["signature"], {**meta["constants"], **config.kwargs}, meta["configs"][0])
    options = {"num_warps": config.num_warps, "num_stages": config.num_stages, "sanitize_overflow": False}
    triton.compile(source, GPUTarget("cuda", 90, 32), {**options, "debug": True})


def answer(path: str, name: str) -> str:
    signal.alarm(SECONDS)
    try:
        compile_kernel(path, name)
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        kind = "refused" if isinstance(error, triton.TritonError) or "PassManager" in str(error) else "broken"
        text = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
        return f"{kind} {text}"
    return "compiled"


def serve() -> None:
    """Each request brings a socket for its answer: "compiled", or "refused" or "broken" and a reason."""
    triton_helpers.set_driver_to_cpu = triton_helpers.set_driver_to_gpu = lambda: None
    triton.runtime.cache.triton_key()  # it hashes all of Triton, once for every fork to come
    requests = socket.socket(fileno=int(sys.argv[1]))
    while (request := socket.recv_fds(requests, 4096, 1))[1]:
        with socket.socket(fileno=request[1][0]) as reply, contextlib.suppress(ConnectionError):
            # In a process of its own, since LLVM aborts on some errors.
            if (child := os.fork()) == 0:
                try:
                    name, _, path = request[0].decode().partition(" ")
                    reply.sendall(answer(path, name).encode())
                finally:
                    os._exit(0)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                kind = "refused" if -status in (signal.SIGSEGV, signal.SIGABRT) else "broken"
                reply.sendall(f"{kind} the compiler ended with status {status}".encode())
