"""Which values of a graph share memory.

The rules are NumPy's, with one made firm: every computed value is row-major, whatever its operands' layouts.
An op that may return an operand's memory, with nothing to tell whether it does, is taken to return its first operand's.
"""

from collections.abc import Iterable

import numpy as np

from fuzzer.graph.graph import Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.types import Array


class Memory:
    """Follows nodes in order, and lets NumPy decide on stand-in arrays what is a view."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.owner: dict[str, str] = {}  # for each value, the node that made its memory
        self.written: set[str] = set()  # the owners whose memory some node writes
        self._stand_ins: dict[str, Array] = {}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        if node.is_write:
            self.written.update(self.owner[name] for name in node.targets)
            return
        if (view := self._view_of(node)) is not None:
            self.owner[node.name] = self.owner[node.reads[0]]
            self._stand_ins[node.name] = view
            return
        for result in node.results:
            self.owner[result.name] = self.owner[node.may_alias[0]] if node.may_alias else result.name
            self._stand_ins[result.name] = np.empty(result.type.shape, np.int8)

    def _view_of(self, node: Node) -> Array | None:
        op = OPS.get(node.op)
        if op is None or op.view is None or op.numpy is None or node.is_parameter:
            return None
        source = self._stand_ins[node.reads[0]]
        result = op.numpy(source, **node.attrs)
        # Indexing every axis gives a NumPy scalar, and a reshape copies when no strides can express it.
        if not isinstance(result, np.ndarray) or (result.size and not np.may_share_memory(result, source)):
            return None
        return result

    def is_view(self, name: str) -> bool:
        return self.owner[name] != name

    def is_written(self, name: str) -> bool:
        return self.owner[name] in self.written

    def is_writable(self, name: str) -> bool:
        return bool(self._stand_ins[name].flags.writeable)

    def is_row_major(self, name: str) -> bool:
        return bool(self._stand_ins[name].flags.c_contiguous)
