"""A Ray cluster of the user's own: joining it, and sending it jobs. Its authentication is left as they set it."""

import importlib.metadata
import importlib.util
import json
import logging
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from fuzzer.errors import InputError, MachineError
from fuzzer.log import log

JOB_FILE = "misfuse-job.json"
# Set in a job that `submit` made, whose code is on the nodes already.
IN_JOB = "MISFUSE_IN_JOB"
_PACKAGES = ("misfuse", "cluster", "corpus", "oracles", "mutators", "fuzzer")
_CONNECT_SECONDS = 10
# After `stop`, Ray would kill a job in three seconds. A large campaign needs longer to end its workers and write.
_STOP_SECONDS = 60
_POLL_SECONDS = 2
_OUTAGE_SECONDS = 30 * 60
_TOKEN_HINT = "If the cluster requires a token, set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH."


@contextmanager
def _shipment() -> Iterator[Path]:
    """This very misfuse, so that every node runs the same code."""
    with tempfile.TemporaryDirectory(prefix="misfuse-code-") as name:
        for package in _PACKAGES:
            source = Path(str(importlib.util.find_spec(package).origin)).parent  # type: ignore[union-attr]
            shutil.copytree(source, Path(name, package), ignore=shutil.ignore_patterns("__pycache__"))
        yield Path(name)


def _check_reachable(address: str, example: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        port = None
    if not port or not parts.hostname:
        raise InputError(f"--address takes one such as {example}, not {address!r}")
    try:
        socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray answers at {address}: {error.strerror or error}") from None


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    if "://" in address or address == "local":
        raise InputError(
            f"`run` joins a cluster from one of its nodes, at HOST:6379 or auto; for {address}, use `submit`"
        )
    if address != "auto":
        _check_reachable(address, "10.0.0.1:6379, or auto")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    with _shipment() as code:
        shipped = None if os.environ.get(IN_JOB) else {"working_dir": str(code)}
        try:
            ray.init(address=address, runtime_env=shipped, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise InputError(f"cannot join the Ray at {address}: {_brief(error)} {_TOKEN_HINT}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _jobs_client(address: str) -> Iterator[Any]:
    if not address.startswith(("http://", "https://")):
        raise InputError(f"jobs go to the cluster's dashboard, such as http://10.0.0.1:8265, and not to {address!r}")
    if importlib.util.find_spec("aiohttp_cors") is None:
        raise InputError("Ray jobs need Ray's default extra, here and on the nodes: install misfuse with [cluster]")
    _check_reachable(address, "http://10.0.0.1:8265")
    # The client would prefer these to the address that it is given.
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.pop("RAY_API_SERVER_ADDRESS", None)
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)  # the client tells of each upload
    try:
        yield JobSubmissionClient(address)
    except MachineError:
        raise
    except Exception as error:
        hint = _TOKEN_HINT if isinstance(error, AuthenticationError) else ""
        raise InputError(f"the Ray at {address} refused: {_brief(error)} {hint}".strip()) from None


def submit_job(address: str, name: str, job: Mapping[str, Any], *, with_dependencies: bool) -> None:
    with _jobs_client(address) as client, _shipment() as code:
        (code / JOB_FILE).write_text(json.dumps(job))
        variables = {IN_JOB: "1", "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}
        environment: dict[str, Any] = {"working_dir": str(code), "env_vars": variables}
        if with_dependencies:
            needed = importlib.metadata.requires("misfuse") or []
            environment["pip"] = [one for one in needed if "extra ==" not in one and not one.startswith("ray")]
        client.submit_job(entrypoint="python -m misfuse.cli.job", submission_id=name, runtime_env=environment)


def stop_job(address: str, name: str) -> bool:
    """Whether it was still running."""
    with _jobs_client(address) as client:
        return bool(client.stop_job(name))


def follow_job(address: str, name: str) -> Iterator[str]:
    """Yields the lines of a job's output as they come, until the job has ended. It waits through a network outage."""
    with _jobs_client(address) as client:
        # The client sets no time limit, and would wait for ever on a connection that a partition has cut.
        client._do_request = partial(client._do_request, timeout=(_CONNECT_SECONDS, 60))
        shown, answered_at = 0, time.monotonic()
        while True:
            try:
                # In this order, the output of a job that has ended is whole.
                info, output = client.get_job_info(name), client.get_job_logs(name)
            except (OSError, RuntimeError) as error:
                if time.monotonic() - answered_at > _OUTAGE_SECONDS:
                    raise MachineError(f"the Ray at {address} no longer tells of job {name}: {_brief(error)}") from None
                log.warning(f"The Ray at {address} does not answer. Trying again for {_OUTAGE_SECONDS // 60} minutes.")
            else:
                answered_at = time.monotonic()
                end = len(output) if info.status.is_terminal() else output.rfind("\n") + 1
                yield from output[shown:end].splitlines()
                shown = max(shown, end)
                if info.status == "FAILED" and not info.driver_exit_code:  # as when pip could not install its libraries
                    yield from (info.message or "").splitlines()
                if info.status.is_terminal():
                    return
            time.sleep(_POLL_SECONDS)


def is_head_here(address: str) -> bool:
    """Whether this user runs the cluster's head on this machine, so that a path means the same here as in a job."""
    heads = [one.info for one in psutil.process_iter(["name", "uids"]) if one.info["name"] == "gcs_server"]
    if any(head["uids"] and head["uids"].real == os.getuid() for head in heads):
        with suppress(OSError), socket.socket() as probe:
            probe.bind((urlsplit(address).hostname, 0))  # only an address of this machine can be bound
            return True
    return False


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[-400:]
