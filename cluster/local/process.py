"""What runs in a worker's process. It gets its settings first, and then tasks and lists of known bugs."""

import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from cluster.messages import Done, Event, Notice, Task
from cluster.worker import Worker
from fuzzer.errors import InputError, MisfuseError
from fuzzer.log import logging_to


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    with suppress(EOFError, ConnectionError), logging_to(lambda record: connection.send(Notice.of(record))):
        worker, tasks = Worker(*connection.recv()), SimpleQueue[tuple[Task, float]]()
        threading.Thread(target=_listen, args=(connection, worker, tasks), daemon=True).start()
        _send_all(connection, worker.prepare())
        while True:
            _send_all(connection, worker.work(*tasks.get()))
            connection.send(Done())


def _listen(connection: Connection, worker: Worker, tasks: SimpleQueue[tuple[Task, float]]) -> None:
    """In a thread of its own, so that the worker learns of known bugs, and of the driver's end, while it works."""
    with suppress(EOFError, OSError):
        while True:
            message = connection.recv()
            if isinstance(message, list):
                worker.learn(message)
            else:
                tasks.put(message)
    try:
        worker.close()
    finally:
        os._exit(0)


def _send_all(connection: Connection, events: Iterable[Event]) -> None:
    try:
        for event in events:
            connection.send(event)
    except (InputError, MisfuseError) as error:
        connection.send(error)
