"""`misfuse submit` and `stop`: campaigns that run as Ray jobs."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from cluster.ray.remote import follow_job, is_head_here, stop_job, submit_job
from cluster.settings.model import Settings
from corpus.store.corpus import Corpus, Submission
from corpus.store.files import is_uri
from fuzzer.errors import InputError, MisfuseError
from misfuse.cli import options
from misfuse.cli.output import FAILED, UNCHECKED, command, note, say, say_json

RESULT_STARTS, RESULT_ENDS = "--- result ---", "--- end of result ---"
SUBMIT_HELP = """Send a campaign to a Ray cluster, where it runs as a job without this machine.

Name the cluster's dashboard with --address. The corpus must be an s3:// URI, or an absolute path on the cluster's head.
`status` then shows how far the job has got, and `stop` ends it.
"""


def submit(
    values: dict[str, Any],
    corpus: str,
    manner: Mapping[str, Any],
    *,
    with_dependencies: bool,
    wait: bool,
    as_json: bool,
) -> int:
    """Gives the exit status, which with `wait` is the campaign's."""
    address = _dashboard(values.get("address"))
    if not (is_uri(corpus) or os.path.isabs(corpus)):
        raise InputError(f"a job's folder is temporary, so --corpus must be an absolute path or a URI, not {corpus!r}")
    if not manner.get("resume"):
        Settings.checked(**{"seed": 0, **values})
    name = f"misfuse-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    job = {"values": {**values, "address": "auto"}, "location": corpus, "job": name, "as_json": as_json and wait}
    submit_job(address, name, {**job, **manner}, with_dependencies=with_dependencies)
    if as_json:
        say_json({"job": name, "address": address, "corpus": corpus})
    else:
        say(name)
    _record(Submission(job=name, state="pending"), corpus, address)
    note(f"Watch it: {command('status', corpus=corpus)}\nIts output: ray job logs {name} --address {address}")
    note(f"Stop it: {command('stop', name, '--address', address)}")
    return _wait_for(name, address, corpus, as_json=as_json) if wait else 0


def _record(submission: Submission, location: str, address: str) -> None:
    """Lets `status` show the job before it has started. A path is one on the head, which this machine may not see."""
    try:
        corpus = Corpus(location)
        if not corpus.exists:
            if not (corpus.is_remote or is_head_here(address)):
                return
            corpus = Corpus.for_writing(location)
        corpus.add_submission(submission)
    except (InputError, MisfuseError) as error:
        note(f"`status` will not show that the job is {submission.state}: {error}")


def exit_line(name: str, status: object) -> str:
    """Gives the line with which a job's output ends.

    Ray's own exit code will not do. A job that was stopped has none, and one that cannot even import misfuse has 1,
    which would mean a finding.
    """
    return f"Job {name} ended with exit status {status}."


@contextmanager
def marked_as_result() -> Iterator[None]:
    """Ray joins a job's stdout and stderr. With these marks, `--wait` can send the text between them to its stdout."""
    say(RESULT_STARTS)
    yield
    say(RESULT_ENDS)


def _wait_for(name: str, address: str, corpus: str, *, as_json: bool) -> int:
    statuses = {exit_line(name, status): status for status in range(UNCHECKED + 1)}
    status, is_result = None, False
    try:
        for line in follow_job(address, name):
            status = statuses.get(line, status)
            if line in (RESULT_STARTS, RESULT_ENDS):
                is_result = line == RESULT_STARTS
            elif is_result or (as_json and _is_json_object(line)):
                say(line)
            else:
                note(line)
    except KeyboardInterrupt:
        note(f"Stopped waiting, but the job goes on. To stop it too: {command('stop', name, '--address', address)}")
        return UNCHECKED
    if status is None:
        reason = "it ended before its campaign gave a result"
        _record(Submission(job=name, state="failed", reason=reason), corpus, address)
        note(f"Job {name} failed: {reason}. Ray may know more: ray job status {name} --address {address}")
        return FAILED
    return status


def _is_json_object(line: str) -> bool:
    """Ray joins a job's stdout and stderr, so its results are told from its notes by their form."""
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _dashboard(address: str | None) -> str:
    if found := address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS"):
        return found
    raise InputError("name the cluster's dashboard, as in --address http://10.0.0.1:8265")


def stop(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help="The job's name, which `submit` printed and `status` shows.")
    ],
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Name the cluster's dashboard, as in http://HOST:8265.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Stop a submitted campaign. Everything found is kept, and `submit --resume` continues it."""
    was_running = stop_job(_dashboard(address), job)
    if as_json:
        say_json({"job": job, "was_running": was_running})
    else:
        say(f"Stopping {job}." if was_running else f"{job} had ended already.")
