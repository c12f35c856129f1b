"""The runner process, and the messages that it exchanges with misfuse.

This file is run by the framework's own interpreter, where misfuse is not installed. So it imports only the standard
library and NumPy, and keeps to Python 3.9.

The process that starts is a *fork server*: it imports the framework once, and runs no graph. Each runner is forked from
it, so a fresh one costs milliseconds. When misfuse goes away, however it died, the fork server sees its socket close,
ends the runner and removes its scratch folder.

A message is a JSON header and the raw bytes of its arrays. Nothing is pickled.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import functools
import gc
import json
import linecache
import os
import resource
import shutil
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

PROGRAM_FILE = "<misfuse program>"
_LENGTH = struct.Struct("<Q")
_PR_SET_PDEATHSIG = 1


def send(channel: socket.socket, header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    text = json.dumps({**header, "arrays": [(array.dtype.name, array.shape) for array in arrays]}).encode()
    channel.sendall(b"".join([_LENGTH.pack(len(text)), text, *(array.tobytes() for array in arrays)]))


def receive(read: Callable[[int], bytes]) -> tuple[dict[str, Any], list[Any]]:
    """`read(n)` gives at most n bytes, and none at the end of the stream. That raises EOFError."""
    import numpy as np

    def exactly(count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            chunk = read(min(count - len(data), 2**20))
            if not chunk:
                raise EOFError
            data += chunk
        return data

    header = json.loads(exactly(_LENGTH.unpack(exactly(_LENGTH.size))[0]))
    arrays = []
    for dtype, shape in header.pop("arrays"):
        size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
        arrays.append(np.frombuffer(exactly(size), dtype).reshape(shape))
    return header, arrays


def _describe(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    in_model = [f.lineno for f in frames if f.filename == PROGRAM_FILE and f.name in ("model", "forward")]
    return {
        "error": f"{type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "line": in_model[-1] if in_model else None,
        "in_conversion": any(f.filename == PROGRAM_FILE and f.name in ("to_tensor", "to_numpy") for f in frames),
        "raised_by_program": frames[-1].filename in (PROGRAM_FILE, __file__),
    }


def _loaded_program(source: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": "program"}
    exec(compile(source, PROGRAM_FILE, "exec"), namespace)
    return namespace


@functools.lru_cache(1)
def _kept_program(source: str) -> dict[str, Any]:
    """Builds once, however often it is run in a row."""
    namespace = _loaded_program(source)
    namespace["build"] = functools.lru_cache(1)(namespace["build"])
    return namespace


@functools.cache
def _set_up(source: str) -> None:
    """Once in each runner. What touches a GPU cannot be done before the fork."""
    exec(source, {})


class Probe:
    """Runs a mode's probe around one program. The probe's text has these methods as functions, and may define `done`.

    A probe leans on a compiler's internals. Where another version differs it sees less, and the program runs as ever.
    """

    def __init__(self, source: str) -> None:
        self.notes: set[tuple[str, str]] = set()
        self._undo = contextlib.ExitStack()
        self._names: dict[str, Any] = {"note": self.note, "spy": self.spy, "current_line": self.current_line}
        with contextlib.suppress(Exception):
            exec(source, self._names)

    def note(self, text: str, line: int = 0) -> None:
        """Something that the compiler did. In a pack, only the line of the program tells which graph it was for."""
        self.notes.add((text, linecache.getline(PROGRAM_FILE, line)[:80]))

    def spy(self, owner: Any, name: str, before: Any = None, after: Any = None) -> None:
        """Each of these is called with the arguments of `owner.name`."""
        stock = getattr(owner, name)

        def tell(listener: Any, arguments: Any, keywords: Any) -> None:
            with contextlib.suppress(Exception):
                listener and listener(*arguments, **keywords)

        @functools.wraps(stock)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            tell(before, arguments, keywords)
            result = stock(*arguments, **keywords)
            tell(after, arguments, keywords)
            return result

        setattr(owner, name, watched)
        self._undo.callback(setattr, owner, name, stock)

    def current_line(self) -> int:
        frames = traceback.walk_stack(sys._getframe())
        return next((line for frame, line in frames if frame.f_code.co_filename == PROGRAM_FILE), 0)

    def close(self) -> None:
        self._undo.close()
        with contextlib.suppress(Exception):
            self._names.get("done", tuple)()


def _run_program(request: dict[str, Any], arrays: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    source = request["source"]
    # Tracebacks, and compilers that read a function's source, find it here.
    linecache.cache[PROGRAM_FILE] = (len(source), None, source.splitlines(keepends=True), PROGRAM_FILE)
    # A mode's warm-up may have installed short cuts that are for packs only.
    os.environ["MISFUSE_IS_PACK"] = "1" if request.get("is_pack") else ""
    remaining = iter(arrays)
    calls = [[(dtype, next(remaining)) for dtype in dtypes] for dtypes in request["calls"]]
    try:
        _set_up(request.get("setup", ""))
        with contextlib.closing(Probe(request.get("probe", ""))) as probe:
            results = (_kept_program if request.get("keep") else _loaded_program)(source)["run"](calls)
    except Exception as error:
        return _describe(error), []
    dtypes = [[dtype for dtype, _ in call] for call in results]
    return {"calls": dtypes, "activity": sorted(probe.notes)}, [array for call in results for _, array in call]


def _be_runner(channel: socket.socket) -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            send(channel, *_run_program(*receive(channel.recv)))


def _end_with_parent() -> None:
    """Ray kills an actor's children outright, and then no fork server is left to end a runner that hangs."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _fork_runner(control: socket.socket) -> None:
    """Forks a runner on the socket that misfuse sends, and ends it at misfuse's next word, or at its silence."""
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
    try:
        send(control, {"pid": pid})
        receive(control.recv)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    send(control, {"status": status})


def _prepare(source: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {}
    try:
        exec(source, namespace)
    except Exception as error:
        return _describe(error)
    # Compilers make millions of small objects. By default, the collector would go through the framework's as often.
    gc.freeze()
    gc.set_threshold(100_000)
    return {"answer": namespace.get("answer")}


def _be_fork_server(control: socket.socket) -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, _ = receive(control.recv)
            if "prepare" in request:
                send(control, _prepare(request["prepare"]))
            else:
                _fork_runner(control)


def main() -> None:
    # This folder's modules must not hide the framework's.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    descriptor, scratch = int(sys.argv[1]), sys.argv[2]
    os.set_inheritable(descriptor, False)
    try:
        _be_fork_server(socket.socket(fileno=descriptor))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # a framework's exit handlers take seconds, and have nothing to save


if __name__ == "__main__":
    main()
