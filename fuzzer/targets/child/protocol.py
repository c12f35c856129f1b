"""The messages between misfuse and its child processes: a JSON header, then the raw bytes of any arrays.

Nothing is pickled.
"""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

PROGRAM_FILE = "<misfuse program>"
# In the scratch folder: the number of the program that is running, of several. It says which one crashed.
CURRENT_FILE = "current"
_LENGTH = struct.Struct("<Q")
_CHUNK_BYTES = 2**20


def send(channel: socket.socket, header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    text = json.dumps({**header, "arrays": [(array.dtype.name, array.shape) for array in arrays]}).encode()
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

    def exactly(count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            chunk = read(min(count - len(data), _CHUNK_BYTES))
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
