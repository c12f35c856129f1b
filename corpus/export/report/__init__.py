"""A corpus as one HTML file that needs nothing else: what needs attention, the buckets, and what was tested."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from corpus.export.disclosure import Disclosure
from corpus.export.report.attention import attention_of, by_urgency
from corpus.export.report.campaigns import latest_campaigns
from corpus.export.report.entries import entries_of, filters_of
from corpus.export.report.pages import pages_of
from corpus.export.report.tested import growth_of, matrix_of, ops_table
from corpus.export.report.timeline import timeline_of
from corpus.export.text import printable, render
from corpus.store.private_text import without_paths
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from corpus.triage.coverage import change_lines
from corpus.triage.digest import digest_of
from corpus.triage.known_issues import KnownIssue
from fuzzer.targets.custom import CustomMode

MOST_BUCKETS = 2000


class Report(NamedTuple):
    html: str
    buckets: int  # those in its table, which has no known issues


def html_report(
    bucket_index: BucketIndex,
    issues: Sequence[KnownIssue] = (),
    custom: tuple[CustomMode, ...] = (),
    disclosure: Disclosure | None = None,
) -> str:
    return report_of(bucket_index, issues, custom, disclosure or Disclosure()).html


def report_of(
    bucket_index: BucketIndex,
    issues: Sequence[KnownIssue],
    custom: tuple[CustomMode, ...],
    disclosure: Disclosure,
    since: datetime | None = None,
) -> Report:
    """No framework is installed or run for it. Without `since`, its news is that of the last night."""
    counts, digest = Counts(bucket_index), digest_of(bucket_index, since, issues)
    coverages, known = counts.coverages, bucket_index.silenced_by(issues)
    campaigns, urgent_first = latest_campaigns(counts), by_urgency(counts.buckets, digest)
    chosen = {bucket.id for bucket in urgent_first[:MOST_BUCKETS]}
    examples = bucket_index.examples(bucket for bucket in counts.buckets if bucket.id in chosen)
    entries = entries_of(examples, counts, digest, campaigns, known, disclosure)
    listed = [entry for entry in entries.values() if not entry.issue]
    in_page_order = [entries[bucket.id] for bucket in urgent_first if bucket.id in entries]
    code = render("report/report.js")
    text = render(
        "report/page.html.jinja",
        counts=counts,
        digest=digest,
        attention=attention_of(digest, entries),
        entries=entries,
        listed=listed,
        known=[entry for entry in entries.values() if entry.issue],
        buckets_left_out=len(counts.buckets) - len(chosen),
        filters=filters_of(listed, campaigns),
        pages=pages_of(in_page_order, bucket_index, custom, disclosure),
        campaigns=campaigns,
        timeline=timeline_of([entry.bucket for entry in listed]),
        matrix=matrix_of(listed, coverages),
        growth_of=growth_of,
        ops_table=ops_table,
        change_lines=change_lines,
        damaged={name: without_paths(reason) for name, reason in bucket_index.corpus.damaged.items()},
        style=render("report/report.css"),
        code=code,
        code_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )
    return Report(printable(text), len(listed))
