"""The one reader of .npz files. A file may be a stranger's, so nothing pickled or too large is ever loaded."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from io import FileIO
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from fuzzer.graph.builder import MAX_TOTAL_ELEMENTS
from fuzzer.graph.types import MAX_ELEMENTS, Array, GraphError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError, SyntaxError, TokenError)
Opener = Callable[[], IO[bytes]]


def read_arrays(path: str | Path, only: str = "", most_elements: int = MAX_ELEMENTS) -> dict[str, Array]:
    """Reads every array, or only the one that is named. An .npy file counts as an archive of one array."""
    try:
        if str(path).endswith(".npy") and not zipfile.is_zipfile(path):
            return _read_members(path, {"arr_0": partial(FileIO, path)}, most_elements)
        with zipfile.ZipFile(path) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy") and "/" not in name]
            members = {name: partial(archive.open, f"{name}.npy") for name in names if not only or name == only}
            return _read_members(path, members, most_elements)
    except OSError as error:
        raise GraphError(f"{path}: cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise GraphError(f"{path}: is truncated, or is no .npz file ({error}); write it with numpy.savez") from None


def _read_members(path: str | Path, members: Mapping[str, Opener], most_elements: int) -> dict[str, Array]:
    most_in_all = max(most_elements, MAX_TOTAL_ELEMENTS)
    if sum(_checked_size(path, name, opened, most_elements) for name, opened in members.items()) > most_in_all:
        raise GraphError(f"{path}: past the limit of {most_in_all:,} elements in all")
    arrays = {}
    for name, opened in members.items():
        with opened() as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        arrays[name] = array.astype(array.dtype.newbyteorder("="), copy=False)
    return arrays


def _checked_size(path: str | Path, name: str, opened: Opener, most_elements: int) -> int:
    """Gives an array's number of elements, from its header alone."""
    with opened() as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    if dtype.hasobject:
        raise GraphError(f"{path}: {name} holds pickled objects, which are refused; save plain numeric arrays")
    if dtype.kind not in "biufc" and dtype != "V2":  # NumPy saves bfloat16 as plain pairs of bytes
        raise GraphError(f"{path}: {name} holds {dtype}, and not numbers")
    size = int(np.prod(shape, dtype=object))
    if max([size, *shape]) > most_elements:
        raise GraphError(f"{path}: {name} is past the limit of {most_elements:,} elements in one tensor")
    return size
