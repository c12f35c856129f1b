"""The page of each bucket. Once the pages have used up their room, the rest are brief."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from corpus.export.disclosure import Disclosure
from corpus.export.evidence import values_of
from corpus.export.explain import blame_sentences, caveat_sentences, known_sentences, node_table, tracker_search
from corpus.export.report.drawing import drawing_of
from corpus.export.report.elements import element_map
from corpus.export.report.entries import Entry
from corpus.export.report.pastes import pastes_of
from corpus.export.text import render
from corpus.store.bisections import Bisection
from corpus.store.finding import Finding
from corpus.store.marks import is_web_address
from corpus.store.private_text import without_paths
from corpus.triage.bisected import answer_text, answers_by_bucket
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.targets.custom import CustomMode

ROOM_FOR_WHOLE_PAGES = 8_000_000  # characters
# A finding that was not shrunk can be a whole pack, and one such would outweigh the rest of the report.
MOST_GRAPH_CHARACTERS = 50_000
_MOST_FINDING_IDS = 100


def pages_of(
    entries: Sequence[Entry], bucket_index: BucketIndex, custom: tuple[CustomMode, ...], disclosure: Disclosure
) -> list[str]:
    """Gives each page as HTML. The first entries get the whole pages."""
    aliases, answers = bucket_index.aliases(), answers_by_bucket(bucket_index)
    duplicates = defaultdict(list)
    for entry in entries:
        if entry.bucket.duplicate_of:
            duplicates[bucket_index.current(entry.bucket.duplicate_of)].append(entry)
    pages, room = [], ROOM_FOR_WHOLE_PAGES
    for entry in entries:
        name = entry.bucket.id
        its_answers, findings = answers.get(name, []), set(entry.bucket.findings)
        page = render(
            "report/bucket.html.jinja",
            entry=entry,
            old_ids=[one for one in aliases[name] if one not in findings],
            finding_ids=_finding_ids(entry, aliases[name]),
            duplicates=duplicates[name],
            links=_links(entry),
            bisections=list(map(answer_text, its_answers)),
            parts=_parts(entry, its_answers, custom, disclosure) if room > 0 else None,
        )
        pages.append(page)
        room -= len(page)
    return pages


def _finding_ids(entry: Entry, oldest_first: Sequence[str]) -> list[str]:
    """Gives the ids of its best findings and of its latest. All of them would grow with every night."""
    findings, half = set(entry.bucket.findings), _MOST_FINDING_IDS // 2
    latest = [one for one in oldest_first if one in findings][-half:]
    return list(dict.fromkeys([*entry.bucket.findings[: _MOST_FINDING_IDS - half], *latest]))


def _links(entry: Entry) -> dict[str, str]:
    """Gives each link by its text."""
    links = {entry.url: entry.url, "Already reported": entry.bucket.upstream}
    return {text: link for text, link in links.items() if is_web_address(link)}


def _parts(
    entry: Entry, answers: Sequence[Bisection], custom: tuple[CustomMode, ...], disclosure: Disclosure
) -> dict[str, Any]:
    """Gives what can be worked out from the finding. If something cannot, `problem` says why."""
    bucket, finding = entry.bucket, entry.finding
    sentences = [*known_sentences(bucket, finding), *caveat_sentences(finding), *blame_sentences(finding)]
    parts: dict[str, Any] = {"sentences": [*sentences, *_no_cause(finding)], "nodes": node_table(finding.blame)}
    try:
        if len(finding.graph) > MOST_GRAPH_CHARACTERS:
            raise InputError("its graph is too large for this page; `misfuse show` prints it")
        if not (entry.url or bucket.upstream or finding.build) and is_web_address(link := tracker_search(finding)):
            parts["search"] = link
        parts |= {"graph": finding.graph, "drawing": drawing_of(finding.parsed, finding.blame.first_node)}
        if evidence := values_of(finding):
            parts |= {"headline": evidence.headline(), "table": evidence.table(), "map": element_map(evidence)}
        parts["pastes"] = pastes_of(bucket, finding, answers, custom, disclosure)
    except InputError as error:
        parts["problem"] = without_paths(str(error))
    return parts


def _no_cause(finding: Finding) -> list[str]:
    blame = finding.blame
    if finding.in_baseline or blame.switch or blame.parts or blame.switches_tried:
        return []
    if finding.stage != "shrunk":
        return ["No cause was looked for, since it has not been shrunk."]
    return [f"No cause was looked for: misfuse turned off no pass or setting of {finding.mode} for this finding."]
