"""What changes a corpus after its campaigns: marks, and regrouping."""

from contextlib import suppress
from dataclasses import replace

from corpus.store.marks import UNDO, Mark, check_mark
from corpus.triage.buckets import with_bucket
from corpus.triage.catalog import Bucket, Catalog
from fuzzer.errors import InputError

_FINDINGS_AT_ONCE = 5000


def add_mark(catalog: Catalog, mark: Mark) -> Bucket:
    """Its ids may be any that resolve. Gives the bucket as it then stands."""
    check_mark(mark)
    bucket = catalog.bucket(mark.bucket)
    if mark.status == UNDO and not bucket.marks:
        raise InputError(f"{bucket.id} has no mark to take back")
    original = _original(catalog, bucket, mark.duplicate_of) if mark.duplicate_of else ""
    catalog.mark(replace(mark, bucket=bucket.id, duplicate_of=original))
    return catalog.bucket(bucket.id)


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
    """Files every shrunk finding as this release would. Gives the number that got another bucket or title."""
    ids, changed = [one.id for bucket in catalog.buckets() for one in bucket.findings if one.stage == "shrunk"], []
    for start in range(0, len(ids), _FINDINGS_AT_ONCE):
        for finding in catalog.load(ids[start : start + _FINDINGS_AT_ONCE]):
            with suppress(InputError):  # a graph that does not parse stays where it is
                anew = with_bucket(finding)
                if (anew.bucket, anew.title) != (finding.bucket, finding.title):
                    changed.append((anew.id, anew.bucket, anew.title))
    catalog.corpus.regroup(changed)
    return len(changed)
