"""Temporary folders. One whose owner was killed is removed by whoever looks next."""

import fcntl
import io
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from fuzzer.errors import MachineError
from fuzzer.targets.faults import Folder, fault_of_disk, fault_of_errors, scratch_folder

_PREFIX = "misfuse-"
_LOCK = "in-use"
# For a folder whose path must be short, whatever TMPDIR says.
SHORT_PARENT = "/tmp"


class Scratch:
    def __init__(self, kind: str = "runner-", parent: str | None = None) -> None:
        """Raises MachineError if the folder cannot be made."""
        try:
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX + kind, dir=parent))
            # The lock gets its name only once it is held, so that nobody takes a new folder for an abandoned one.
            self._lock = (self.path / "new").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            os.rename(self.path / "new", self.path / _LOCK)
        except OSError as error:
            folder = Folder("scratch", Path(parent), "TMPDIR") if parent else scratch_folder()
            fault = fault_of_errors([error.errno], [folder]) or fault_of_disk(folder)
            raise MachineError(fault or folder.problem(f"cannot be used ({error.strerror})")) from error
        self.folder = Folder("scratch", self.path.parent, "TMPDIR")

    def __getstate__(self) -> dict[str, object]:
        """A copy for another process has no lock. The process that made the folder goes on holding it."""
        return {**vars(self), "_lock": io.StringIO()}

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.close()


def remove_abandoned() -> None:
    for parent in {tempfile.gettempdir(), SHORT_PARENT}:
        for path in Path(parent).glob(f"{_PREFIX}*/{_LOCK}"):
            with suppress(OSError), path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path.parent, ignore_errors=True)
