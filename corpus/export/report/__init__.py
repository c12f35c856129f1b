"""A corpus as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from corpus.export.disclosure import Disclosure
from corpus.export.evidence import values_of
from corpus.export.explain import (
    blame_sentences,
    caveat_sentences,
    known_sentences,
    marked_title,
    node_table,
    tracker_search,
)
from corpus.export.report.drawing import drawing_of
from corpus.export.report.elements import element_map
from corpus.export.report.tested import growth_of, matrix_of, ops_table
from corpus.export.report.timeline import timeline_of
from corpus.export.script import script
from corpus.export.text import printable, render
from corpus.store.finding import WITHHELD, Finding
from corpus.store.marks import is_web_address
from corpus.store.private_text import without_paths
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from corpus.triage.coverage import change_lines
from corpus.triage.known_issues import KnownIssue
from fuzzer.errors import InputError
from fuzzer.targets.custom import CustomMode

# A finding that was not shrunk can be a whole pack, and one such would outweigh the rest of the page.
MOST_GRAPH_CHARACTERS = 50_000


@dataclass(frozen=True)
class _Page:
    bucket: Bucket
    finding: Finding
    title: str
    is_known: bool
    links: dict[str, str]  # by their text
    aliases: list[str]  # the other ids that stand for it
    parts: dict[str, Any]  # what could be worked out from its graph, or else the `problem`


def html_report(
    bucket_index: BucketIndex,
    issues: Sequence[KnownIssue] = (),
    custom: tuple[CustomMode, ...] = (),
    disclosure: Disclosure | None = None,
) -> str:
    disclosure = disclosure or Disclosure()
    known, aliases = bucket_index.silenced_by(issues), bucket_index.aliases()
    counts = Counts(bucket_index)
    buckets = [bucket for bucket in counts.buckets if bucket.id not in known]
    pages = [
        _page(bucket, finding, known.get(bucket.id), aliases[bucket.id], custom, disclosure)
        for bucket, finding in bucket_index.examples(counts.buckets)
    ]
    code, coverages = render("report/report.js"), counts.coverages
    text = render(
        "report/page.html.jinja",
        pages=pages,
        counts=counts,
        matrix=matrix_of(buckets, counts),
        timeline=timeline_of(buckets),
        coverages=coverages,
        growth_of=growth_of,
        ops_table=ops_table,
        change_lines=change_lines,
        damaged={name: without_paths(reason) for name, reason in bucket_index.corpus.damaged.items()},
        style=render("report/report.css"),
        code=code,
        code_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )
    return printable(text)


def _page(
    bucket: Bucket,
    finding: Finding,
    issue: KnownIssue | None,
    aliases: list[str],
    custom: tuple[CustomMode, ...],
    disclosure: Disclosure,
) -> _Page:
    bucket, finding = disclosure.bucket(bucket), disclosure.finding(finding)
    url = bucket.url or (issue.url if issue else "")
    links = {url: url, "Already reported": bucket.upstream}
    sentences = [*known_sentences(bucket, finding), *caveat_sentences(finding), *blame_sentences(finding)]
    parts: dict[str, Any] = {"sentences": sentences, "nodes": node_table(finding.blame)}
    try:
        if len(finding.graph) > MOST_GRAPH_CHARACTERS:
            raise InputError("its graph is too large for this page; `misfuse show` prints it")
        links["Search its tracker"] = "" if url or bucket.upstream or finding.build else tracker_search(finding)
        parts |= {"graph": finding.graph, "drawing": drawing_of(finding.parsed, finding.blame.first_node)}
        if evidence := values_of(finding):
            parts |= {"headline": evidence.headline(), "values": evidence.table(), "map": element_map(evidence)}
        if finding.origin != WITHHELD:
            parts["script"] = script(finding, custom, with_variables=disclosure.variables)
    except InputError as error:
        parts["problem"] = without_paths(str(error))
    title = marked_title(finding, bucket)
    links = {text: link for text, link in links.items() if is_web_address(link)}
    return _Page(bucket, finding, title, issue is not None, links, aliases, parts)
