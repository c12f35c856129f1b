"""Starts a Ray of our own that stays on loopback and contacts nothing else."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

from cluster import PACKAGES_FOLDER
from fuzzer.errors import MisfuseError
from fuzzer.targets.run.scratch import SHORT_PARENT, Scratch

# Ray keeps the first token that a process loads, so there is one for the whole process.
_TOKEN = secrets.token_hex(32)
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # A cluster that opted out of statistics still reports that it did, unless the URL is unusable.
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # On Linux too, this makes the node's address loopback. Ray reads it on import.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would rebuild the workers' environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Runners have their own memory limit, and Ray would answer a full machine by killing actors.
    "RAY_memory_monitor_refresh_ms": "0",
    # At Ray's low priority, any other busy program starves the runners, until they seem to hang.
    "RAY_worker_niceness": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": _TOKEN,
}
# Only small messages pass through the object store. This is about the least that Ray accepts.
_OBJECT_STORE_BYTES = 128 * 2**20
# Ray's sockets lie some 70 characters below its folder, and a socket's path holds 107.
_LONGEST_TEMP_DIR = 18
# The methods that start the autoscaler, the forwarder of logs, and the dashboard's head, which without a dashboard only
# gathers usage statistics. Each of those takes a second or two of CPU to start, and `ray.init` has no option for them.
_UNUSED_PROCESSES = ("start_monitor", "start_log_monitor", "start_api_server")

Environment = Mapping[str, str | None]


def set_environment(values: Environment) -> Environment:
    """Gives what undoes it. None unsets a variable."""
    before = {name: os.environ.get(name) for name in values}
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def quiet_environment(home: Path) -> dict[str, str]:
    """The variables for a Ray that stays on loopback, with this folder as its home."""
    # A head asks cloud metadata services who it is, whatever its settings, unless this file is in its home.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {**_QUIET, "HOME": str(home)}


@contextmanager
def embedded_ray(cpus: int, gpus: int) -> Iterator[Environment]:
    """Gives the user's own environment and working folder, which actors restore so that paths keep their meaning."""
    parent = tempfile.gettempdir()
    home = Scratch("", parent if len(parent) <= _LONGEST_TEMP_DIR else SHORT_PARENT)
    users_own = set_environment({**quiet_environment(home.path), "RAY_ADDRESS": None})
    try:
        with _started(home.path, cpus, gpus):
            yield {**users_own, "PWD": os.getcwd()}
    finally:
        set_environment(users_own)
        home.remove()


@contextmanager
def _started(folder: Path, cpus: int, gpus: int) -> Iterator[None]:
    imported_before = "ray" in sys.modules
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    if ray_constants.ENABLE_RAY_CLUSTER or ray.is_initialized():
        cause = (
            "it was imported or started before misfuse could set it up" if imported_before else "this is another Ray"
        )
        raise MisfuseError(f"Ray would listen beyond loopback: {cause}")
    try:
        # Workers import from the working folder first, and the user's may have a `corpus.py` of its own.
        with chdir(PACKAGES_FOLDER), mock.patch.multiple(Node, **dict.fromkeys(_UNUSED_PROCESSES, mock.DEFAULT)):
            ray.init(
                address="local",  # without this, Ray joins any cluster that it finds
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(folder),
            )
        yield
    finally:
        ray.shutdown()
