"""The report's first view, which is the digest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from corpus.export.report.entries import STATES, Entry
from corpus.triage.bucket import Bucket
from corpus.triage.digest import Digest, why_not_checked

_MOST_SHOWN = 5
_MEANINGS = {
    "returned": "These were fixed, and fail again.",
    "new": "The corpus did not have these before.",
    "to_file": "These are shrunk, steady and in the newest build tried, and nobody is known to have reported them.",
    "fixed": "These pass in a retest, while an older build still fails.",
    "not_checked": "These are open, and have no result on the newest build. That is not a pass.",
}


class Section(NamedTuple):
    state: str
    meaning: str
    size: int
    first: list[tuple[Entry, str]]  # each with a remark


def attention_of(digest: Digest, entries: Mapping[str, Entry]) -> list[Section]:
    sections = []
    for name, state in STATES.items():
        buckets = getattr(digest, name)
        first = [entries[bucket.id] for bucket in buckets if bucket.id in entries][:_MOST_SHOWN]
        remarks = [why_not_checked(entry.bucket) if name == "not_checked" else entry.life for entry in first]
        sections.append(Section(state, _MEANINGS[name], len(buckets), list(zip(first, remarks, strict=True))))
    return sections


def by_urgency(buckets: Sequence[Bucket], digest: Digest) -> list[Bucket]:
    """Gives the order in which buckets get room in a report that cannot hold them all."""
    sections = [getattr(digest, name) for name in STATES]
    on_first_view = [bucket for section in sections for bucket in section[:_MOST_SHOWN]]
    order = [*on_first_view, *digest.returned, *digest.new, *digest.to_file, *buckets]
    return list({bucket.id: bucket for bucket in order}.values())
