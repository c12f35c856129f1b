"""What runs in a Ray actor or task. Errors come back as values, so that Ray does not wrap them in tracebacks."""

import os
from collections.abc import Iterator, Mapping, Sequence

import ray

from cluster.messages import Event, Notice, Task
from cluster.ray.embedded import Environment, set_environment
from cluster.settings.model import Settings
from cluster.worker import Worker
from fuzzer.errors import InputError, MisfuseError
from fuzzer.log import logging_to
from fuzzer.targets.run.session import check_build
from fuzzer.targets.target import Target
from oracles.investigate.records import KnownBug


class Actor:
    """It has a second thread, so that it can learn of known bugs and be closed while it works."""

    def __init__(self, settings: Settings, campaign: str, gpu_share: float, environment: Environment) -> None:
        set_environment(environment)
        os.chdir(environment.get("PWD") or os.curdir)
        if not gpu_share:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray sets it only for an actor that has a GPU
        self._worker = Worker(settings, campaign, gpu_share)

    def gpu(self) -> str:
        return ",".join(map(str, ray.get_gpu_ids()))

    def prepare(self) -> Iterator[Event | Exception]:
        yield from _with_error(self._worker.prepare())

    def work(self, task: Task, seconds_left: float) -> Iterator[Event | Exception]:
        yield from _with_error(self._worker.work(task, seconds_left))

    def learn(self, known: Sequence[KnownBug]) -> None:
        self._worker.learn(known)

    def close(self) -> None:
        self._worker.close()


def _with_error(events: Iterator[Event]) -> Iterator[Event | Exception]:
    waiting: list[Event | Exception] = []
    with logging_to(lambda record: waiting.append(Notice.of(record))):
        try:
            for event in events:
                waiting.append(event)
                while waiting:
                    yield waiting.pop(0)
        except (InputError, MisfuseError) as error:
            waiting.append(error)
    while waiting:
        yield waiting.pop(0)


def problem_with_builds(targets: Sequence[Target], builds: Mapping[str, str]) -> str:
    try:
        for target in targets:
            check_build(target, builds)
    except InputError as error:
        return str(error)
    return ""
