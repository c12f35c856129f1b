"""Tells a process that is waiting for another process from one that is stuck in its own code."""

from collections.abc import Iterator
from contextlib import contextmanager


class Pulse:
    def __init__(self) -> None:
        self._waits = 0
        self._has_waited = False

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks a wait that may rightly take long, such as for a compile or an install. It can decorate a function."""
        self._waits += 1
        try:
            yield
        finally:
            self._has_waited = True
            self._waits -= 1

    def take(self) -> bool:
        """Returns whether such a wait is going on, or has ended since the last call. Another thread may ask."""
        has_waited, self._has_waited = self._has_waited, False
        return has_waited or self._waits > 0


PULSE = Pulse()
