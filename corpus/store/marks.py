"""What people have said of a bucket. Marks are only ever added, and taking one back is a mark too."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from corpus.store.columns import schema_of
from fuzzer.errors import InputError, suggest

OPEN = "open"
STATUSES = (OPEN, "confirmed", "reported", "duplicate", "not-a-bug", "fixed")
# A person has said that these need no fix, so neither a retest nor a comeback changes them.
DISMISSED = ("duplicate", "not-a-bug")
CLOSED = ("duplicate", "not-a-bug", "fixed")
UNDO = "undo"
MAX_TEXT = 10_000
MAX_TITLE = 256  # as on GitHub


@dataclass(frozen=True)
class Mark:
    bucket: str
    status: str  # one of STATUSES; UNDO; or empty for a note alone
    url: str = ""
    duplicate_of: str = ""
    note: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    title: str = ""

    @property
    def text(self) -> str:
        kind = self.status or ("retitled" if self.title else "note")
        what = " ".join(filter(None, [kind, self.duplicate_of and f"of {self.duplicate_of}", self.url]))
        return f"{what}: {self.note}" if self.note else what


SCHEMA = schema_of(Mark)


def is_web_address(url: str) -> bool:
    """Only such a URL is ever made a link."""
    return url.isprintable() and re.fullmatch(r"https?://[^\s/]\S*", url) is not None


def check_mark(mark: Mark) -> None:
    if mark.status not in (*STATUSES, UNDO, ""):
        raise InputError(f"unknown status {mark.status!r}{suggest(mark.status, STATUSES)}")
    if not (mark.status or mark.note or mark.url or mark.title):
        raise InputError(f"give a status ({', '.join(STATUSES)}), a --note, a --title, or --undo")
    if mark.status == "reported" and not mark.url:
        raise InputError("say where it was reported, with --url")
    if (mark.status == "duplicate") != bool(mark.duplicate_of):
        raise InputError("the status duplicate needs --of ID to name the original, and no other status takes --of")
    if max(len(mark.note), len(mark.url)) > MAX_TEXT:
        raise InputError(f"a note or a URL may have at most {MAX_TEXT:,} characters")
    if mark.url and not is_web_address(mark.url):
        raise InputError(f"--url takes an address that starts with https:// or http://, not {mark.url!r}")
    if len(mark.title) > MAX_TITLE or len(mark.title.splitlines()) > 1:
        raise InputError(f"a title is one line, of at most {MAX_TITLE} characters")
    if any("\ud800" <= one <= "\udfff" for one in mark.note + mark.title):
        raise InputError("the note or the title is not UTF-8")


def standing(marks: Iterable[Mark]) -> list[Mark]:
    """Gives the marks that were not taken back, the oldest first."""
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda one: one.at):
        kept = kept[:-1] if mark.status == UNDO else [*kept, mark]
    return kept
