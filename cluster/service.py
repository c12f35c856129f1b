"""What runs in a worker's process, under Ray or without it: the worker, and the queues to and from its supervisor."""

import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

from cluster.jobs import Job
from cluster.messages import Done, Event, Order, Report, WorkerDied
from cluster.settings.model import Settings
from cluster.worker import Worker
from fuzzer.errors import InputError, MisfuseError
from fuzzer.log import logging_to
from fuzzer.targets.pulse import PULSE


class Service:
    """The worker has a thread of its own, so that it can learn of known bugs, report and be closed while it works."""

    def __init__(self, settings: Settings, campaign: str, gpu_share: float, report_seconds: float) -> None:
        self._worker, self._report_seconds = Worker(settings, campaign, gpu_share), report_seconds
        self._jobs: SimpleQueue[tuple[Job, float]] = SimpleQueue()
        self._unsent: SimpleQueue[Event | Exception] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def receive(self, order: Order) -> None:
        if order is None:
            self._worker.close()
        elif isinstance(order, list):
            self._worker.learn(order)
        else:
            self._jobs.put(order)

    def report(self) -> Report:
        """Waits a few seconds for something to happen. Even an empty report shows that the process is alive."""
        messages = []
        with suppress(Empty):
            messages.append(self._unsent.get(timeout=self._report_seconds))
            while True:
                messages.append(self._unsent.get_nowait())
        return Report(messages, is_advancing=PULSE.take() or bool(messages))

    def _serve(self) -> None:
        try:
            with logging_to(self._unsent.put):
                self._send(self._worker.prepare())
                while True:
                    with PULSE.waiting():
                        job, seconds_left = self._jobs.get()
                    self._send(self._worker.work(job, seconds_left))
                    self._unsent.put(Done())
        except (InputError, MisfuseError) as error:
            self._unsent.put(error)
        except BaseException:
            self._unsent.put(WorkerDied(f"{traceback.format_exc()}a worker failed"))

    def _send(self, events: Iterable[Event]) -> None:
        for event in events:
            self._unsent.put(event)
