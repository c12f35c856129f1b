"""What changes a corpus after its campaigns: marks, and regrouping."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from corpus.store.finding import USERS, WITHHELD
from corpus.store.marks import UNDO, Mark, check_mark
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.keys import with_bucket
from fuzzer.errors import InputError

_FINDINGS_AT_ONCE = 5000


def add_marks(bucket_index: BucketIndex, marks: Sequence[Mark]) -> list[Bucket]:
    """All or none. Their ids may be any that resolve. Gives the buckets as they then stand."""
    resolved = {mark.bucket: mark for mark in (_resolved(bucket_index, mark) for mark in marks)}
    for mark in resolved.values():
        bucket_index.mark(mark)
    return [bucket for bucket in bucket_index.buckets() if bucket.id in resolved]


def add_mark(bucket_index: BucketIndex, mark: Mark) -> Bucket:
    return add_marks(bucket_index, [mark])[0]


def _resolved(bucket_index: BucketIndex, mark: Mark) -> Mark:
    check_mark(mark)
    bucket = bucket_index.bucket(mark.bucket)
    if mark.status == UNDO and not bucket.marks:
        raise InputError(f"{bucket.id} has no mark to take back")
    original = _original(bucket_index, bucket, mark.duplicate_of) if mark.duplicate_of else ""
    return replace(mark, bucket=bucket.id, duplicate_of=original)


def _original(bucket_index: BucketIndex, duplicate: Bucket, given: str) -> str:
    """The end of a chain of duplicates, which must not lead back to this one."""
    seen, original = {duplicate.id}, bucket_index.bucket(given)
    while original.id not in seen:
        if not original.duplicate_of:
            return original.id
        seen.add(original.id)
        original = bucket_index.bucket(original.duplicate_of)
    raise InputError(f"{duplicate.id} would be a duplicate of itself")


def regroup(bucket_index: BucketIndex) -> int:
    """Files every shrunk finding as this release would. Gives the number that got another bucket, title or caveat."""
    ids = [one.id for bucket in bucket_index.buckets() for one in bucket.summaries if one.stage == "shrunk"]
    changed = []
    for start in range(0, len(ids), _FINDINGS_AT_ONCE):
        for finding in bucket_index.load(ids[start : start + _FINDINGS_AT_ONCE]):
            if finding.origin in (USERS, WITHHELD):
                continue  # its caveats need the real values, and a new title might quote them
            with suppress(InputError):  # a graph that does not parse stays where it is
                anew = with_bucket(finding)
                filed = bucket_index.joined(anew.bucket), anew.title, anew.caveats
                if filed != (finding.bucket, finding.title, finding.caveats):
                    changed.append((anew.id, anew.bucket, anew.title, anew.caveats))
    bucket_index.corpus.regroup(changed)
    return len(changed)
