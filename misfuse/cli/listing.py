"""`misfuse list`, and the tables of buckets that a campaign's summary shares with it."""

from collections.abc import Sequence
from typing import Annotated

import typer

from corpus.export.explain import marked_title
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.triage.bucket import Bucket
from corpus.triage.known_issues import KnownIssue, read_known_issues
from corpus.triage.selection import ORDERS
from misfuse.cli import filters, options
from misfuse.cli.output import command, counted, note, say, say_json, table

_MAIN_HEADING = "Findings to look at first:\n"
_NATIVE_HEADING = "Compared with the framework's own baseline, such as eager, so either side may be at fault:\n"
_CAVEAT_HEADING = "Lower priority, for the reason in brackets at the end of each title:\n"
_KNOWN_HEADING = "Known bugs of this release:\n"
_GONE_HEADING = "Not in the newest version:\n"
_FIXED_HEADING = "Fixed:\n"
_DRIFT_HEADING = "Drift, which rounding explains but a user would notice:\n"


def list_buckets(
    framework: filters.Frameworks = None,
    verdict: filters.Verdicts = None,
    mode: filters.Modes = None,
    status: filters.Statuses = None,
    search: filters.Search = "",
    since: filters.Since = None,
    campaign: filters.Campaign = None,
    sort: Annotated[
        str,
        typer.Option(metavar="|".join(ORDERS), help="Sort each table in this order. rank puts the most serious first."),
    ] = "rank",
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="List only the first N buckets.")] = None,
    known: options.KnownIssues = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """List the bugs that were found, one bucket in each row, with silent wrong values first.

    OPS is the number of ops in the bucket's smallest graph. HITS is how often campaigns have met the bug. RERUNS says
    how reliable it is: 3/3 means that it failed in all three runs in a fresh process. STATUS is open until `mark` or
    `retest` changes it. NEWEST says whether the newest version that misfuse knows of has the bug, and is left out if
    every bug was found on that version.
    """
    issues, bucket_index = read_known_issues(known) if known else (), options.open_bucket_index(corpus)
    everything, silenced = bucket_index.buckets(), bucket_index.silenced_by(issues)
    selection = filters.selection_of(framework, verdict, mode, status, search, sort).in_time(
        bucket_index, since, campaign
    )
    buckets = [bucket for bucket in selection.of(everything) if bucket.id not in silenced][:limit]
    if as_json:
        for bucket in buckets:
            say_json(bucket.row())
    else:
        say(bucket_tables(buckets) or _why_empty(corpus, len(everything), has_known_issues=bool(silenced)))
    if issues:
        hits = {**bucket_index.hits, **{bucket.id: bucket.hits for bucket in everything}}
        counts = [(issue, sum(hits.get(bucket, 0) for bucket in bucket_index.buckets_of(issue))) for issue in issues]
        (note if as_json else say)(f"\n{known_table(counts)}")
    if buckets and not as_json:
        note(f"\nNext: {command('show', buckets[0].id, corpus=corpus)}")


def _why_empty(corpus: str, buckets: int, *, has_known_issues: bool) -> str:
    if not buckets:
        return f"{corpus} holds no findings."
    chosen_by = "your filters and known issues" if has_known_issues else "your filters"
    return f"{corpus} has {counted(buckets, 'bucket')}, but {chosen_by} leave none to list."


def bucket_tables(buckets: Sequence[Bucket]) -> str:
    headings = (
        _MAIN_HEADING,
        _NATIVE_HEADING,
        _CAVEAT_HEADING,
        _KNOWN_HEADING,
        _DRIFT_HEADING,
        _GONE_HEADING,
        _FIXED_HEADING,
    )
    header = ["ID", "FRAMEWORK", "OPS", "HITS", "RERUNS", "STATUS", "NEWEST", "TITLE"]
    # While all was found on the newest version, that column would say nothing.
    if all(bucket.first_seen == bucket.newest and bucket.in_newest for bucket in buckets):
        header.remove("NEWEST")
    parts: dict[str, list[list[object]]] = {heading: [] for heading in headings}
    for bucket in buckets:
        cells = _cells(bucket)
        parts[_heading_of(bucket)].append([cells[name] for name in header])
    return "\n\n".join(heading + table(header, rows) for heading, rows in parts.items() if rows)


def _heading_of(bucket: Bucket) -> str:
    if bucket.status == "fixed":
        return _FIXED_HEADING
    if bucket.in_newest is False:
        return _GONE_HEADING
    if bucket.verdict == "drift":
        return _DRIFT_HEADING
    if bucket.known:
        return _KNOWN_HEADING
    if bucket.caveats:
        return _CAVEAT_HEADING
    return _NATIVE_HEADING if bucket.native else _MAIN_HEADING


def _cells(bucket: Bucket) -> dict[str, object]:
    return {
        "ID": bucket.id,
        "FRAMEWORK": bucket.framework,
        "OPS": bucket.ops,
        "HITS": bucket.hits,
        "RERUNS": f"{bucket.reproduced}/{bucket.reruns}",
        "STATUS": f"{bucket.status}, came back" if bucket.came_back_in else bucket.status,
        "NEWEST": _on_newest(bucket),
        "TITLE": marked_title(bucket.best, bucket),
    }


def _on_newest(bucket: Bucket) -> str:
    if bucket.fixed_in:
        return f"fixed in {bucket.fixed_in}"
    return {True: "in", False: "not in", None: "not checked on"}[bucket.in_newest] + f" {bucket.newest}"


def known_table(hits: Sequence[tuple[KnownIssue, int]]) -> str:
    rows = [(issue.bucket, count, issue.title or issue.note, issue.url) for issue, count in hits]
    return table(("KNOWN", "HITS", "TITLE", "URL"), rows)
