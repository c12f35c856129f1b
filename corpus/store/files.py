"""Where a corpus lies: a folder, or a prefix in S3. A file appears whole or not at all."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from fuzzer.errors import InputError


def is_uri(location: str) -> bool:
    return "://" in location


class Files:
    """Names are relative to the corpus, as in "findings/a.parquet". Failures are OSErrors."""

    def __init__(self, location: str) -> None:
        self.is_local = not location.startswith("s3://")
        if is_uri(location) and not location.startswith(("s3://", "file://")):
            raise InputError(f"a corpus is a folder or an s3:// URI, and {location.partition(':')[0]}:// is neither")
        try:
            if is_uri(location) and "@" in urlsplit(location).netloc:
                raise InputError("a corpus URI is shown and stored, so give its keys in AWS_* variables instead")
            self._system, self._root = pyarrow.fs.FileSystem.from_uri(
                location if is_uri(location) else Path(os.path.expanduser(location)).absolute()
            )
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"cannot open the corpus {location}: {error}") from None

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def check_is_no_link(self, folder: str) -> None:
        """Refuses a table whose folder is a link, since a write or a delete there would land outside the corpus."""
        if self.is_local and os.path.islink(self._path(folder)):
            raise InputError(
                f"{self._path(folder)} is a link, and misfuse writes through no link in a corpus;"
                " replace it with a folder"
            )

    def exists(self, name: str) -> bool:
        return bool(self._system.get_file_info(self._path(name)).type != pyarrow.fs.FileType.NotFound)

    def names(self, folder: str) -> list[str]:
        """As readers of a dataset do, this passes over names that start with a dot or an underscore."""
        if self.is_local:  # several times as fast, since it asks for no file's size
            found = os.listdir(self._path(folder)) if self.exists(folder) else []
        else:
            selector = pyarrow.fs.FileSelector(self._path(folder), allow_not_found=True)
            found = [info.base_name for info in self._system.get_file_info(selector)]
        return sorted(f"{folder}/{name}" for name in found if name.endswith(".parquet") and name[0] not in "._")

    def open(self, name: str) -> pa.NativeFile:
        """Raises ValueError for a pipe, a device or a folder, since reading one of those might never end."""
        if self.is_local and os.path.lexists(path := self._path(name)) and _is_no_file(path):
            raise ValueError("it is not a regular file")
        return self._system.open_input_file(self._path(name))

    def delete(self, name: str) -> None:
        self.check_is_no_link(name.partition("/")[0])
        with suppress(FileNotFoundError):
            self._system.delete_file(self._path(name))

    def remove_unfinished(self, folder: str) -> None:
        """Those whose writer was killed. A living one holds a lock from before its first byte."""
        self.check_is_no_link(folder)
        for path in Path(self._path(folder)).glob(f".{'?' * 32}.tmp") if self.is_local else ():
            if not path.is_file():
                continue
            with suppress(OSError), path.open("rb") as file:
                status = path.stat()
                if status.st_size or time.time() - status.st_mtime > 60:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()

    def write(self, name: str, fill: Callable[[BinaryIO], None]) -> None:
        self.check_is_no_link(name.partition("/")[0])
        if self.is_local:
            _write_locally(Path(self._path(name)), fill)
            return
        # An upload is completed when its stream closes, even after an error. So it starts only from a whole file.
        with tempfile.TemporaryFile() as whole:
            fill(whole)
            whole.seek(0)
            with self._system.open_output_stream(self._path(name)) as upload:
                shutil.copyfileobj(whole, upload)


def _is_no_file(path: str) -> bool:
    if os.path.islink(path):
        return not os.path.isfile(path)
    return not stat.S_ISREG(os.stat(path).st_mode)


def _write_locally(path: Path, fill: Callable[[BinaryIO], None]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with unfinished.open("wb") as file:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            fill(file)
            file.flush()
            os.fsync(file.fileno())
            unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    # The new name must be on disk too, before any file that it replaces is deleted.
    folder = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(folder)
    os.close(folder)
