"""A corpus as one HTML file that needs nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from corpus.export.evidence import values_of
from corpus.export.explain import blame_sentences, node_table
from corpus.export.report.drawing import drawing_of
from corpus.export.report.elements import element_map
from corpus.export.report.timeline import timeline_of
from corpus.export.script import script
from corpus.export.text import printable, render
from corpus.store.finding import Finding
from corpus.store.marks import is_web_address
from corpus.triage.catalog import Bucket, Catalog
from corpus.triage.known_issues import KnownIssue
from fuzzer.errors import InputError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.frameworks import find_framework, frameworks

# A finding that was not shrunk can be a whole pack, and one such would outweigh the rest of the page.
MOST_GRAPH_CHARACTERS = 50_000


@dataclass(frozen=True)
class _Page:
    bucket: Bucket
    finding: Finding
    status: str
    url: str
    parts: dict[str, Any]  # what could be worked out from its graph, or else the `problem`


def html_report(catalog: Catalog, issues: Sequence[KnownIssue] = (), custom: tuple[CustomMode, ...] = ()) -> str:
    known = catalog.silenced_by(issues)
    buckets = sorted(catalog.buckets(), key=lambda one: one.id in known)
    pages = [_page(bucket, finding, known.get(bucket.id), custom) for bucket, finding in catalog.examples(buckets)]
    code = render("report/report.js")
    text = render(
        "report/page.html.jinja",
        pages=pages,
        checkpoints=catalog.corpus.checkpoints(),
        matrix=_matrix(buckets),
        timeline=timeline_of(buckets),
        damaged=catalog.corpus.damaged,
        style=render("report/report.css"),
        code=code,
        code_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )
    return printable(text)


def _page(bucket: Bucket, finding: Finding, issue: KnownIssue | None, custom: tuple[CustomMode, ...]) -> _Page:
    url = bucket.url or (issue.url if issue else "")
    parts: dict[str, Any] = {"sentences": blame_sentences(finding), "nodes": node_table(finding.blame)}
    try:
        if len(finding.graph) > MOST_GRAPH_CHARACTERS:
            raise InputError("its graph is too large for this page; `misfuse show` prints it")
        parts |= {"graph": finding.graph, "drawing": drawing_of(finding.parsed, finding.blame.first_node)}
        if evidence := values_of(finding):
            parts |= {"headline": evidence.headline(), "values": evidence.table(), "map": element_map(evidence)}
        parts["script"] = script(finding, custom)
    except InputError as error:
        parts["problem"] = str(error)
    return _Page(bucket, finding, "known" if issue else bucket.status, url if is_web_address(url) else "", parts)


def _matrix(buckets: Sequence[Bucket]) -> dict[str, dict[str, int]]:
    """For each framework, how many buckets show in each of its modes."""
    counts = Counter((bucket.best.framework, mode) for bucket in buckets for mode in bucket.modes)
    matrix: dict[str, dict[str, int]] = {}
    for name in sorted({bucket.best.framework for bucket in buckets}):
        modes = [mode.name for mode in find_framework(name).modes] if name in frameworks() else []
        modes += [mode for framework, mode in counts if framework == name]
        matrix[name] = {mode: counts[name, mode] for mode in modes}
    return matrix
