"""Tells a fault of the machine from one of a framework, by the evidence that a failure leaves.

Each function gives one line that names the cause and says what to do, or "" if the machine is not to blame.
"""

import errno
import math
import os
import re
import resource
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fuzzer.errors import MachineError

# A process gets these for what it did itself. Any other signal comes from outside, or from a limit of the machine's.
_OWN_SIGNALS = {signal.Signals[f"SIG{name}"] for name in ("SEGV", "ABRT", "BUS", "ILL", "FPE", "TRAP", "SYS", "PIPE")}
_OUTSIDE_SIGNALS = {number: number.name for number in signal.Signals if number not in _OWN_SIGNALS}
# How GCC, its linker, Clang and a shell report the death of a program that they started.
_DEATHS = (
    r"error: (?P<how>[\w /-]+) signal terminated program (?P<name>\S+)",
    r"error: (?P<how>[\w /-]+) \(program (?P<name>\S+)\)",
    r"(?P<name>\S+) terminated with signal \d+ \[(?P<how>[\w /-]+)\]",
    r"(?P<name>\S+): error: unable to execute command: (?P<how>[\w /-]+)",
)
_DISK_PROBLEMS = {
    errno.ENOSPC: "is full",
    errno.EDQUOT: "is over its disk quota",
    errno.EROFS: "is read-only",
    errno.EFBIG: "takes no file this large (see `ulimit -f`)",
}
_NO_MEMORY = "the machine has run out of memory; free some, or use fewer --workers"
_NO_FILES = "the machine has no file handles left; raise `ulimit -n`, or use fewer --workers"
_NO_PROCESSES = "the machine cannot start another process or thread; raise `ulimit -u`, or use fewer --workers"
_FAILED_READ = "a file could not be read or written ({}); check the disks and the network mounts"
_OTHER_PROBLEMS = {
    errno.ENOMEM: _NO_MEMORY,
    errno.EMFILE: _NO_FILES,
    errno.ENFILE: _NO_FILES,
    errno.EAGAIN: _NO_PROCESSES,
    errno.EIO: _FAILED_READ.format("input/output error"),
    errno.ESTALE: _FAILED_READ.format("stale file handle"),
}
# Libraries in C++ give no error number, so their own words are all the evidence that there is.
_PHRASES = {
    r"CUDA (error: )?out of memory|CU[A-Z]+_(STATUS_)?ALLOC(ATION)?_FAILED|CUDA_ERROR_OUT_OF_MEMORY"
    r"|CUDNN_STATUS_INTERNAL_ERROR_\w+_ALLOCATION_FAILED|is smaller than requested bytes": (
        "the GPU has run out of memory; free some, or use fewer --workers-per-gpu"
    ),
    r"busy or unavailable": "the GPU is busy or unavailable; see what `nvidia-smi` says",
    r"^MemoryError|\b[oO]ut of memory\b(?! (bound|range))|OOM when allocating|Failed to allocate memory"
    r"|memory exhausted": _NO_MEMORY,
    r"can't start new thread": _NO_PROCESSES,
    r"failed to map segment from shared object": (
        "a library could not be loaded; the machine is short of memory, or its folder is mounted with noexec"
    ),
    r"InvalidCxxCompiler": "the C++ compiler does not run; install one, or set CXX",
    r"Python\.h: No such file": "Python's C headers are missing; install them, as with the package python3-dev",
}
# A compiler quotes the code that it complains of, and that may have any words in it.
_QUOTED_CODE = re.compile(r"^\s*\d+ \|.*", re.M)
_ALLOCATION = re.compile(r"(?:allocat(?:e|ing)|buffer of size) (\d+(?:\.\d+)?)\.? ?([KMGTPE](?=i?B))?")
_ALLOCATED_SHAPE = re.compile(r"allocating tensor with shape ?\[([\d,]+)\]")
_PROBE_BYTES = 2**20
_LITTLE_MEMORY = 2**28


@dataclass(frozen=True)
class Folder:
    """One that misfuse writes to."""

    role: str
    path: Path
    variable: str  # the one that moves it

    def problem(self, what: str) -> str:
        return f"the {self.role} folder {self.path} {what}; fix that, or set {self.variable} to another folder"


def scratch_folder() -> Folder:
    return Folder("scratch", Path(os.environ.get("TMPDIR") or "/tmp"), "TMPDIR")


def outside_signal(status: int) -> str:
    """The name of the signal that ended a process with this status, unless the process brought it on itself."""
    return _OUTSIDE_SIGNALS.get(signal.Signals(-status), "") if -status in set(signal.Signals) else ""


def killed(name: str, signal_name: str) -> str:
    if signal_name == "SIGXFSZ":
        return scratch_folder().problem(_DISK_PROBLEMS[errno.EFBIG])
    if signal_name == "SIGXCPU":
        return f"{name} went past the machine's limit on CPU time; raise `ulimit -t`"
    return f"{name} was killed by {signal_name}; look for a lack of memory, or for whatever else ends processes here"


def fault_of_tools(tools: Iterable[Mapping[str, Any]], folders: Sequence[Folder]) -> str:
    """For the records of child/tools.py. A compiler that crashes, or that rejects its input, is no such fault."""
    for tool in tools:
        # A script around a compiler gives 128 plus the number of the signal.
        status = 128 - tool["status"] if tool["status"] > 128 else tool["status"]
        if signal_name := outside_signal(status):
            return killed(tool["name"], signal_name)
        if fault := fault_in_text(tool["output"], folders):
            return fault
    return ""


def fault_in_text(text: str, folders: Sequence[Folder]) -> str:
    """For an error's message or a program's output."""
    text = _QUOTED_CODE.sub("", text)
    for death in (death for pattern in _DEATHS for death in re.finditer(pattern, text)):
        for number, signal_name in _OUTSIDE_SIGNALS.items():
            if death["how"].strip() == str(signal.strsignal(number)).partition(":")[0]:
                return killed(death["name"], signal_name)
    numbers = [number for number in (*_DISK_PROBLEMS, *_OTHER_PROBLEMS) if os.strerror(number) in text]
    if numbers:
        return fault_of_errors(numbers, folders)
    if "bad_alloc" in text and _is_short_of_memory():
        return _NO_MEMORY
    return next((fault for phrase, fault in _PHRASES.items() if re.search(phrase, text, re.M)), "")


def fault_of_errors(numbers: Iterable[int | None], folders: Sequence[Folder]) -> str:
    """For values of `errno`. A disk's error is put down to the folder that shows it, or else to the fullest one."""
    for number in numbers:
        if number in _DISK_PROBLEMS:
            shown = next((folder for folder in folders if _write_error(folder.path) == number), None)
            return (shown or min(folders, key=_free_bytes)).problem(_DISK_PROBLEMS[number])
        if number in _OTHER_PROBLEMS:
            return _OTHER_PROBLEMS[number]
    return ""


def fault_of_disk(folder: Folder, inside: Path | None = None) -> str:
    """Tries a write, in the folder or in one `inside` it. A short write often comes out as quite another error."""
    number = _write_error(inside or folder.path)
    if number is None:
        return ""
    return fault_of_errors([number], [folder]) or folder.problem(f"cannot be written to ({os.strerror(number)})")


@contextmanager
def machine_errors(*folders: Folder) -> Iterator[None]:
    """Turns an OSError into a MachineError, if the machine is to blame for it."""
    try:
        yield
    except OSError as error:
        if fault := fault_of_errors([error.errno], folders):
            raise MachineError(fault) from error
        raise


def requested_bytes(text: str) -> float:
    """The size of the allocation that failed, or 0 if the error does not say."""
    if shape := _ALLOCATED_SHAPE.search(text):
        return math.prod(int(size) for size in shape[1].split(",") if size)
    if size := _ALLOCATION.search(text):
        return float(size[1]) * 1024 ** " KMGTPE".index(size[2] or " ")
    return 0


def _write_error(folder: Path) -> int | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error.errno
    return None


def _free_bytes(folder: Folder) -> float:
    try:
        return int(psutil.disk_usage(str(folder.path)).free)
    except OSError:
        return math.inf


def _is_short_of_memory() -> bool:
    is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    return is_limited or psutil.virtual_memory().available < _LITTLE_MEMORY
