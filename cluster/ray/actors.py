"""What runs in a Ray actor or task. Errors come back as values, so that Ray does not wrap them in tracebacks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from cluster.ray.embedded import Environment, set_environment
from cluster.service import Service
from cluster.tuning import tune_process
from fuzzer.errors import InputError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, Target, find_builds


class Actor(Service):
    def __init__(self, environment: Environment, has_gpu: bool, arguments: tuple[Any, ...]) -> None:
        set_environment(environment)
        os.chdir(environment.get("PWD") or os.curdir)
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray sets it only for an actor that has a GPU
        tune_process()
        super().__init__(*arguments)

    def gpu(self) -> str:
        return ",".join(map(str, ray.get_gpu_ids()))


def problem_with_builds(targets: Sequence[Target], builds: Mapping[str, str]) -> str:
    """Says which named build is missing on this machine, or lacks its framework. Empty if none does."""
    try:
        for target in targets:
            name = str(target.build)
            python = find_builds({name: builds[name]})[name]
            with Session(Installed(target.name, build=name, python=python, device="cpu")) as session:
                session.version()
    except InputError as error:
        return str(error)
    return ""
