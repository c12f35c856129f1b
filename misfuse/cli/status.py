"""`misfuse status`: how far campaigns have got, and how their workers are doing. It reads only the corpus."""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from os.path import abspath
from typing import Annotated, Any

import typer

from cluster.journal import CHECKPOINT_SECONDS, stored_settings
from cluster.roster import LIVE_STATES
from corpus.store.corpus import DEFAULT_CORPUS, Corpus, Submission
from corpus.store.files import is_uri
from corpus.store.folding import GOING
from corpus.store.nights import unfinished
from corpus.store.workers import WorkerStatus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import CampaignCounts, Counts
from corpus.triage.graph_counts import Graphs
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.options import warn_of_damage
from misfuse.cli.output import command, counted, note, say, say_json, table

_SILENT_AFTER_SECONDS = 12 * CHECKPOINT_SECONDS
# Ray itself gives up on a job that has not started in 15 minutes.
_PENDING_FOR_SECONDS = 20 * 60
_SILENT_WORKER_SECONDS = 20  # four missed heartbeats
_LONGEST_ERROR_IN_TABLE = 120
Row = Mapping[str, Any]


def status(
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    workers: Annotated[
        bool, typer.Option("--workers", help="Show each worker of the running campaigns, or else of the last one.")
    ] = False,
    logs: Annotated[
        bool, typer.Option("--logs", help="Show the workers' logs, for the same campaigns as --workers.")
    ] = False,
    campaign: Annotated[
        str | None,
        typer.Option(metavar="ID|JOB", help="Show only this campaign. Give the start of its id, or its job's name."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how far each campaign has got, or how its workers are doing.

    The latest campaign comes last. GRAPHS counts the graphs that an optimised mode tested, and SCREENED those that went
    only through a compiler's decompositions or graph passes. ERRORS counts the faults of misfuse or of the machine,
    which are not findings. It reads only the corpus, so it works from any machine that can reach that.
    """
    if workers and logs:
        raise InputError("give --workers or --logs, and not both")
    store = Corpus.for_reading(corpus)
    counts = Counts(BucketIndex(store))
    rows = [*map(_campaign_row, counts.campaigns), *map(_job_row, store.unstarted_jobs())]
    rows.sort(key=lambda row: row["updated_at"])
    if campaign is not None:
        rows = [row for row in rows if (row["campaign"] or "").startswith(campaign) or row["job"] == campaign]
        if not rows:
            raise InputError(f"{corpus} has no campaign or job {campaign!r}; `misfuse status` lists them")
    elif workers or logs:
        rows = [row for row in rows if row["state"] in GOING] or rows[-1:]
    if workers:
        _show_workers(_workers_of(store, rows), rows, as_json=as_json)
    elif logs:
        _show_logs(_workers_of(store, rows), as_json=as_json)
    else:
        _show_campaigns(store, rows, len(counts.buckets), as_json=as_json)
    warn_of_damage(store)


def _seconds_since(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


def _campaign_row(counts: CampaignCounts) -> Row:
    checkpoint = counts.checkpoint
    settings, state = stored_settings(checkpoint), checkpoint.state
    if state in GOING and _seconds_since(checkpoint.at) > _SILENT_AFTER_SECONDS:
        state = "silent"
    left = settings.time_limit - checkpoint.seconds
    return {
        **{name: getattr(checkpoint, name) for name in ("campaign", "run", "seconds", "troubles")},
        **counts.graphs.row(),
        "buckets": len(counts.bugs),
        "drift_buckets": len(counts.buckets) - len(counts.bugs),
        "job": checkpoint.job or None,
        "state": state,
        "reason": checkpoint.reason or None,
        "workers": checkpoint.workers if state in GOING else 0,
        "seconds_left": None if math.isinf(left) else max(left, 0),
        "updated_at": checkpoint.at.isoformat(),
        "settings": settings.model_dump(),
    }


def _job_row(submission: Submission) -> Row:
    """Gives a row like a campaign's, for a job that has no campaign yet."""
    state = submission.state
    if state == "pending" and _seconds_since(submission.at) > _PENDING_FOR_SECONDS:
        state = "silent"
    return {
        "campaign": None,
        **dict.fromkeys(("run", "seconds", "troubles", "workers", "buckets", "drift_buckets"), 0),
        **Graphs().row(),
        "job": submission.job,
        "state": state,
        "reason": submission.reason or None,
        "seconds_left": None,
        "updated_at": submission.at.isoformat(),
        "settings": None,
    }


def _show_campaigns(store: Corpus, rows: Sequence[Row], buckets: int, *, as_json: bool) -> None:
    if as_json:
        for row in rows:
            say_json(row)
        return
    header = (
        "campaign",
        "job",
        "state",
        "workers",
        "graphs",
        "screened",
        "buckets",
        "errors",
        "time",
        "left",
        "targets",
    )
    say(table(header, map(_campaign_cells, rows)) if rows else f"No campaign has run in {store.location}.")
    for row in rows:
        if row["reason"]:
            say(f"{row['campaign'] or row['job']} failed: {_indented(row['reason'])}")
    say(f"The corpus has {counted(buckets, 'bucket')}.")
    if rows:
        _advise(rows[-1], store.location, {night.campaign for night in unfinished(store.nights())})


def _campaign_cells(row: Row) -> list[object]:
    targets = "-" if row["settings"] is None else " ".join(row["settings"]["targets"]) or "all"
    counts = [f"{row[name]:,}" for name in ("workers", "graphs", "screened", "buckets", "troubles")]
    times = map(_clock, (row["seconds"], row["seconds_left"]))
    return [row["campaign"] or "-", row["job"] or "-", row["state"], *counts, *times, targets]


def _clock(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds // 3600:.0f}:{seconds % 3600 // 60:02.0f}:{seconds % 60 // 1:02.0f}"


def _indented(text: str) -> str:
    """Indents all lines but the first, so that no line of a message can pass for an entry of its own."""
    return textwrap.indent(text, "    ").lstrip()


def _advise(last: Row, corpus: str, unfinished_nights: Collection[str]) -> None:
    if last["troubles"]:
        note(f"To see which workers had errors: {command('status', '--workers', corpus=corpus)}")
    if last["state"] == "silent" and not last["campaign"]:
        note(f"Job {last['job']} never started its campaign. Ray may know why: ray job status {last['job']}")
    elif last["campaign"] in unfinished_nights and last["state"] not in GOING:
        note("Its night has not ended, and may be bisecting. If not, run the same `nightly` command again to go on.")
    # A campaign that failed before its first graph would only fail again.
    elif last["campaign"] and (
        last["state"] in ("silent", "stopped") or (last["state"] == "failed" and any(map(last.get, Graphs().row())))
    ):
        words = ["run", "--resume"]
        if last["job"]:  # the corpus does not hold the cluster's address, and a job cannot take a relative path
            words, corpus = ["submit", "--resume", "--address", "URL"], corpus if is_uri(corpus) else abspath(corpus)
        note(f"To go on with the last one: {command(*words, corpus=corpus)}")


def _workers_of(store: Corpus, campaigns: Sequence[Row]) -> list[WorkerStatus]:
    runs = {(row["campaign"], row["run"]) for row in campaigns}
    return [worker for worker in store.workers() if (worker.campaign, worker.run) in runs]


def _show_workers(workers: Sequence[WorkerStatus], campaigns: Sequence[Row], *, as_json: bool) -> None:
    by_id = {row["campaign"]: row for row in campaigns if row["campaign"]}
    rows = [_worker_row(worker, by_id[worker.campaign]["state"]) for worker in workers]
    if as_json:
        for row in rows:
            say_json(row)
        return
    if not campaigns:
        say("No campaign has run in this corpus.")
    header = ("worker", "node", "gpu", "state", "task", "heartbeat", "restarts", "runs", "last error")
    for campaign in campaigns:
        say(f"{campaign['campaign'] or campaign['job']}: {campaign['state']}")
        its_rows = [row for row in rows if row["campaign"] == campaign["campaign"]]
        say(table(header, map(_worker_cells, its_rows)) if its_rows else "No worker is on record.")


def _worker_row(worker: WorkerStatus, campaigns_state: str) -> Row:
    state, task = worker.state, worker.task
    if state in LIVE_STATES and campaigns_state not in GOING:
        state, task = "unknown" if campaigns_state == "silent" else "ended", ""
    # Both times are the driver's, so this machine's clock does not matter.
    silence = (worker.at - worker.heartbeat).total_seconds() if worker.heartbeat else None
    if state in LIVE_STATES and (silence or 0) > _SILENT_WORKER_SECONDS:
        state = "silent"
    return {
        **{name: getattr(worker, name) for name in ("campaign", "run", "slot", "worker", "restarts", "runs")},
        **{name: getattr(worker, name) or None for name in ("node", "gpu", "last_error")},
        "state": state,
        "task": task or None,
        "heartbeat": worker.heartbeat.isoformat() if worker.heartbeat else None,
        "seconds_since_heartbeat": silence,
        "updated_at": worker.at.isoformat(),
    }


def _worker_cells(row: Row) -> list[object]:
    heartbeat = "-"
    if row["heartbeat"] and row["state"] in (*LIVE_STATES, "silent"):
        heartbeat = f"{row['seconds_since_heartbeat']:.0f} s ago"
    place = [row["worker"], row["node"] or "local", row["gpu"] or "-"]
    error = (row["last_error"] or "-")[:_LONGEST_ERROR_IN_TABLE]
    return [*place, row["state"], row["task"] or "-", heartbeat, row["restarts"], f"{row['runs']:,}", error]


def _show_logs(workers: Sequence[WorkerStatus], *, as_json: bool) -> None:
    entries = [
        {"campaign": worker.campaign, "slot": worker.slot, "node": worker.node or None, **entry}
        for worker in workers
        for entry in worker.log
    ]
    for entry in sorted(entries, key=lambda entry: entry["at"]):
        if as_json:
            say_json({**entry, "at": entry["at"].isoformat()})
            continue
        where = f" on {entry['node']}" if entry["node"] else ""
        repeats = f" ({entry['count']:,} times)" if entry["count"] > 1 else ""
        say(f"{entry['at']:%Y-%m-%d %H:%M:%SZ} worker {entry['worker']}{where}{repeats}: {_indented(entry['text'])}")
    if not entries and not as_json:
        say("No worker is on record.")
