"""What changes a corpus after its campaigns: marks, and regrouping."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from corpus.store.finding import USERS, WITHHELD
from corpus.store.marks import UNDO, Mark, check_mark
from corpus.triage.buckets import with_bucket
from corpus.triage.catalog import Bucket, Catalog
from fuzzer.errors import InputError

_FINDINGS_AT_ONCE = 5000


def add_marks(catalog: Catalog, marks: Sequence[Mark]) -> list[Bucket]:
    """All or none. Their ids may be any that resolve. Gives the buckets as they then stand."""
    resolved = {mark.bucket: mark for mark in (_resolved(catalog, mark) for mark in marks)}
    for mark in resolved.values():
        catalog.mark(mark)
    return [bucket for bucket in catalog.buckets() if bucket.id in resolved]


def add_mark(catalog: Catalog, mark: Mark) -> Bucket:
    return add_marks(catalog, [mark])[0]


def _resolved(catalog: Catalog, mark: Mark) -> Mark:
    check_mark(mark)
    bucket = catalog.bucket(mark.bucket)
    if mark.status == UNDO and not bucket.marks:
        raise InputError(f"{bucket.id} has no mark to take back")
    original = _original(catalog, bucket, mark.duplicate_of) if mark.duplicate_of else ""
    return replace(mark, bucket=bucket.id, duplicate_of=original)


def _original(catalog: Catalog, duplicate: Bucket, given: str) -> str:
    """The end of a chain of duplicates, which must not lead back to this one."""
    seen, original = {duplicate.id}, catalog.bucket(given)
    while original.id not in seen:
        if not original.duplicate_of:
            return original.id
        seen.add(original.id)
        original = catalog.bucket(original.duplicate_of)
    raise InputError(f"{duplicate.id} would be a duplicate of itself")


def regroup(catalog: Catalog) -> int:
    """Files every shrunk finding as this release would. Gives the number that got another bucket, title or caveat."""
    ids, changed = [one.id for bucket in catalog.buckets() for one in bucket.findings if one.stage == "shrunk"], []
    for start in range(0, len(ids), _FINDINGS_AT_ONCE):
        for finding in catalog.load(ids[start : start + _FINDINGS_AT_ONCE]):
            if finding.origin in (USERS, WITHHELD):
                continue  # its caveats need the real values, and a new title might quote them
            with suppress(InputError):  # a graph that does not parse stays where it is
                anew = with_bucket(finding)
                if (anew.bucket, anew.title, anew.caveats) != (finding.bucket, finding.title, finding.caveats):
                    changed.append((anew.id, anew.bucket, anew.title, anew.caveats))
    catalog.corpus.regroup(changed)
    return len(changed)
