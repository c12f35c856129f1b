"""Workers as Ray actors. Import this only once Ray is set up, since Ray reads its settings on import."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray

from cluster.embedded import Environment, set_environment
from cluster.messages import Block, Event, Trouble
from cluster.settings import Settings
from cluster.worker import Worker
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.target import Installed
from oracles.known import Known


class _Actor:
    def __init__(
        self, settings: Settings, targets: Sequence[Installed], campaign: str, environment: Environment
    ) -> None:
        set_environment(environment)
        self._worker = Worker(settings, targets, campaign)

    def prepare(self) -> Exception | None:
        """The error comes back as a value, so that Ray does not wrap its message in a traceback."""
        try:
            self._worker.prepare()
        except (InputError, MisfuseError) as error:
            return error
        return None

    def work(self, block: Block, known: Sequence[Known], seconds_left: float) -> Iterator[Event]:
        yield from self._worker.work(block, known, seconds_left)


class RayPool:
    def __init__(
        self,
        size: int,
        gpus: int,
        settings: Settings,
        targets: Sequence[Installed],
        campaign: str,
        environment: Environment,
    ) -> None:
        self.size = size
        # An actor gets its share of one GPU, and Ray shows it no other. A retry would rerun a graph that crashes.
        share = 1 / -(-size // gpus) if gpus else 0
        remote: Any = ray.remote(num_cpus=1, num_gpus=int(share * 1000) / 1000, max_restarts=0, max_task_retries=0)(
            _Actor
        )
        self._new_actor = lambda: remote.remote(settings, targets, campaign, environment)
        self._actors = [self._new_actor() for _ in range(size)]
        self._streams: dict[Any, int] = {}

    def prepare(self, is_interrupted: Callable[[], bool]) -> None:
        waiting = [actor.prepare.remote() for actor in self._actors]
        while waiting and not is_interrupted():
            ready, waiting = ray.wait(waiting, timeout=0.25)
            try:
                errors = [error for error in ray.get(ready) if error]
            except ray.exceptions.RayError as error:
                raise MisfuseError(f"a worker could not start: {error}") from None
            if errors:
                raise errors[0]

    def submit(self, worker: int, block: Block, known: Sequence[Known], seconds_left: float) -> None:
        self._streams[self._actors[worker].work.remote(block, known, seconds_left)] = worker

    def poll(self, timeout: float) -> Iterator[tuple[int, Event | None]]:
        while self._streams and (ready := ray.wait(list(self._streams), timeout=timeout)[0]):
            stream, timeout = ready[0], 0
            try:
                yield self._streams[stream], ray.get(next(stream))
            except StopIteration:
                yield self._streams.pop(stream), None
            except ray.exceptions.RayError as error:
                worker = self._streams.pop(stream)
                ray.kill(self._actors[worker])
                self._actors[worker] = self._new_actor()
                yield worker, Trouble(f"{error}\na worker died, and was replaced")
                yield worker, None

    def close(self) -> None:
        """Runners end with their actor."""
        for actor in self._actors:
            ray.kill(actor)
