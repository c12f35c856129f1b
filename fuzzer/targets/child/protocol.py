"""The messages between misfuse and its child processes: a JSON header, then the raw bytes of any arrays.

Nothing is pickled.
"""

from __future__ import annotations

import functools
import json
import math
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

PROGRAM_FILE = "<misfuse program>"
# In the scratch folder: the number of the program that is running, of several. It says which one crashed.
CURRENT_FILE = "current"
_LENGTH = struct.Struct("<Q")
_CHUNK_BYTES = 2**20


@functools.cache
def name_of(dtype: Any) -> str:
    """NumPy works out a dtype's name anew each time, which takes longer than sending a small array."""
    return dtype.name


def send(channel: socket.socket, header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    text = json.dumps({**header, "arrays": [(name_of(array.dtype), array.shape) for array in arrays]}).encode()
    pending = bytearray(_LENGTH.pack(len(text)) + text)
    for array in arrays:
        pending += array.tobytes()
        if len(pending) > _CHUNK_BYTES:  # so that a model's weights are not all copied at once
            channel.sendall(pending)
            pending.clear()
    channel.sendall(pending)


def receive(read: Callable[[int], bytes]) -> tuple[dict[str, Any], list[Any]]:
    """`read(n)` gives at most n bytes, and none at the end of the stream. That raises EOFError."""
    import numpy as np

    [length] = _LENGTH.unpack(_Reader(read, _LENGTH.size).take(_LENGTH.size))
    header = json.loads(_Reader(read, length).take(length))
    types = [(np.dtype(dtype), shape) for dtype, shape in header.pop("arrays")]
    sizes = [math.prod(shape) * dtype.itemsize for dtype, shape in types]
    reader = _Reader(read, sum(sizes))
    arrays = [np.frombuffer(reader.take(size), dtype).reshape(shape) for size, (dtype, shape) in zip(sizes, types)]
    return header, arrays


class _Reader:
    """Reads a known number of bytes in as few system calls as it can, and hands them out in parts."""

    def __init__(self, read: Callable[[int], bytes], count: int) -> None:
        self._read, self._unread = read, count
        self._buffered = memoryview(b"")

    def take(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            if not self._buffered:
                self._buffered = memoryview(self._read(min(self._unread, _CHUNK_BYTES)))
                self._unread -= len(self._buffered)
                if not self._buffered:
                    raise EOFError
            wanted = count - len(data)
            data += self._buffered[:wanted]
            self._buffered = self._buffered[wanted:]
        return data
