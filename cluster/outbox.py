"""Writes to the corpus that wait while its storage does not answer."""

import time
from collections.abc import Callable, Hashable

from corpus.store.tables import Unreachable

# An outage of S3 or of the network should not end a night's campaign.
PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 10


class Outbox:
    """Each write must be safe to repeat. They are made in order."""

    def __init__(self, patience: float, notify: Callable[[str], None]) -> None:
        self._patience, self._notify = patience, notify
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._failing_since: float | None = None
        self._next_try = 0.0

    def send(self, write: Callable[[], None], key: Hashable = None) -> None:
        """It takes the place of a waiting one with the same key."""
        self._waiting[key or object()] = write
        self.flush()

    def flush(self) -> None:
        """Raises Unreachable once the patience has run out."""
        try:
            while self._waiting and time.monotonic() >= self._next_try:
                key = next(iter(self._waiting))
                self._waiting[key]()
                del self._waiting[key]
                self._failing_since = None
        except Unreachable:
            now = time.monotonic()
            self._failing_since, self._next_try = self._failing_since or now, now + _RETRY_SECONDS
            if now - self._failing_since >= self._patience:
                self._next_try = 0
                raise
            self._notify(
                f"The corpus cannot be written. Its rows wait, and are retried for {self._patience / 60:.0f} minutes."
            )

    def drain(self) -> None:
        while self._waiting:
            time.sleep(max(self._next_try - time.monotonic(), 0))
            self.flush()
