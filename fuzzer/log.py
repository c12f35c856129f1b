"""The logger through which every layer tells the user something. It is silent until a handler is added.

A warning is something that the user should know about the result, and a campaign's summary repeats it. Info tells of
progress. Debug tells of progress in detail, which a command shows and a worker does not send to its driver.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("misfuse")
log.addHandler(logging.NullHandler())


class _Handler(logging.Handler):
    def __init__(self, receive: Callable[[logging.LogRecord], None], level: int) -> None:
        super().__init__(level)
        self._receive = receive
        self._subjects: set[object] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            subject = getattr(record, "subject", record.getMessage())
            if subject in self._subjects:
                return
            self._subjects.add(subject)
        self._receive(record)


@contextmanager
def logging_to(receive: Callable[[logging.LogRecord], None], level: int = logging.INFO) -> Iterator[None]:
    """Sends what is logged to `receive`, in place of the handlers that were there before.

    Each warning is sent once. Warnings that are logged with the same `extra={"subject": ...}` count as one.
    """
    handlers, log.handlers = log.handlers, [_Handler(receive, level)]
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.handlers = handlers
