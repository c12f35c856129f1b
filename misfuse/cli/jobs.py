"""`misfuse submit`, `stop` and `status`: campaigns that run elsewhere."""

import math
import os
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from cluster.journal import CHECKPOINT_SECONDS, stored_settings
from cluster.ray.remote import stop_job, submit_job
from cluster.settings.model import Settings
from corpus.store.corpus import DEFAULT_CORPUS, Checkpoint, Corpus
from corpus.store.files import is_uri
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.options import warn_of_damage
from misfuse.cli.output import command, counted, note, say, say_json, table

SUBMIT_HELP = "Send a campaign to a Ray cluster as a job, which goes on without this machine. It takes run's flags."
_SILENT_AFTER_SECONDS = 12 * CHECKPOINT_SECONDS


def submit(
    values: dict[str, Any], corpus: str, manner: Mapping[str, Any], *, with_dependencies: bool, as_json: bool
) -> None:
    address = _dashboard(values.get("address"))
    if not (is_uri(corpus) or os.path.isabs(corpus)):
        raise InputError(f"a job's folder is temporary, so --corpus must be an absolute path or a URI, not {corpus!r}")
    if not manner["resume"]:
        Settings.checked(**{"seed": 0, **values})
    name = f"misfuse-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    job = {"values": {**values, "address": "auto"}, "location": corpus, **manner}
    submit_job(address, name, job, with_dependencies=with_dependencies)
    if as_json:
        say_json({"job": name, "address": address, "corpus": corpus})
    else:
        say(name)
    note(f"Watch it: {command('status', corpus=corpus)}\nIts output: ray job logs {name} --address {address}")
    note(f"Stop it: {command('stop', name, '--address', address)}")


def _dashboard(address: str | None) -> str:
    if found := address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS"):
        return found
    raise InputError("name the cluster's dashboard, as in --address http://10.0.0.1:8265")


def stop(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The name that `submit` printed.")],
    address: Annotated[str | None, typer.Option(metavar="URL", help="Such as http://HOST:8265.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Stop a submitted campaign. It keeps everything found, and `submit --resume` goes on with it."""
    was_running = stop_job(_dashboard(address), job)
    if as_json:
        say_json({"job": job, "was_running": was_running})
    else:
        say(f"Stopping {job}." if was_running else f"{job} had ended already.")


def status(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Show how far each of a corpus's campaigns has got, the latest last."""
    store = Corpus.for_reading(corpus)
    buckets = BucketIndex(store).buckets()
    rows = []
    for checkpoint in store.checkpoints():
        found = sum(any(finding.campaign == checkpoint.campaign for finding in bucket.summaries) for bucket in buckets)
        rows.append({**_row(checkpoint), "buckets": found})
    warn_of_damage(store)
    if as_json:
        for row in rows:
            say_json(row)
        return
    header = ("CAMPAIGN", "STATE", "WORKERS", "GRAPHS", "BUCKETS", "TIME", "LEFT", "TARGETS")
    say(table(header, map(_cells, rows)) if rows else f"No campaign has run in {corpus}.")
    say(f"The corpus has {counted(len(buckets), 'bucket')}.")
    if rows and rows[-1]["state"] in ("silent", "stopped", "failed"):
        note(f"To go on with the last one: {command('run', '--resume', corpus=corpus)}")


def _row(checkpoint: Checkpoint) -> dict[str, Any]:
    settings, age = stored_settings(checkpoint), (datetime.now(UTC) - checkpoint.at).total_seconds()
    is_alive = checkpoint.state in ("starting", "running")
    state = "silent" if is_alive and age > _SILENT_AFTER_SECONDS else checkpoint.state
    left = settings.time_limit - checkpoint.seconds
    return {
        **{name: getattr(checkpoint, name) for name in ("campaign", "run", "graphs", "seconds", "troubles")},
        "state": state,
        "workers": checkpoint.workers if state in ("starting", "running") else 0,
        "seconds_left": None if math.isinf(left) else max(left, 0),
        "updated_at": checkpoint.at.isoformat(),
        "settings": settings.model_dump(),
    }


def _cells(row: Mapping[str, Any]) -> list[object]:
    times = (
        "-" if one is None else f"{one // 3600:.0f}:{one % 3600 // 60:02.0f}:{one % 60 // 1:02.0f}"
        for one in (row["seconds"], row["seconds_left"])
    )
    targets = " ".join(row["settings"]["targets"]) or "all"
    return [row["campaign"], row["state"], row["workers"], f"{row['graphs']:,}", row["buckets"], *times, targets]
