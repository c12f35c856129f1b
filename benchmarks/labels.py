"""The causes of buckets, for counting bugs. All are model-labelled."""

import tomllib
from pathlib import Path

from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex

HERE = Path(__file__).parent
LABELS = tomllib.loads((HERE / "labels.toml").read_text())
_FAILURES = "tests/corpus/triage/failures.toml"
NO_BUG = ("false alarm", "missing kernel", "unread")


def by_id(by_cause):
    """A table of labels.toml, which lists the ids of each cause, turned round."""
    return {one: cause for cause, ids in by_cause.items() for one in ids.split()}


def _causes(labels, failures):
    causes = {one["bucket"]: one["cause"] for one in failures["failure"]}
    for by_cause in labels["causes"].values():
        causes |= by_id(by_cause)
    return causes


CAUSES = {
    bucket: "missing kernel" if cause in LABELS["missing_kernels"] else cause
    for bucket, cause in _causes(LABELS, tomllib.loads((HERE.parent / _FAILURES).read_text())).items()
}


def labelled(corpus):
    """Each bucket's best finding, with its cause. Drift is no bug, and is left out."""
    bucket_index = BucketIndex(Corpus.for_reading(corpus))
    buckets = [bucket for bucket in bucket_index.buckets() if bucket.verdict != "drift"]
    aliases = bucket_index.aliases()
    return [(finding, _cause_of(bucket, aliases[bucket.id])) for bucket, finding in bucket_index.examples(buckets)]


def _cause_of(bucket, aliases):
    """A known bug names itself. A bucket that others were joined to may be labelled under the id of any of them."""
    if bucket.known:
        return "missing kernel" if bucket.known in LABELS["missing_kernels"] else bucket.known
    # An error's older id may stand for many causes, since an earlier release left more out of a signature.
    names = (bucket.id,) if bucket.verdict == "error" else (bucket.id, *aliases)
    return next((CAUSES[name] for name in names if name in CAUSES), "unread")


def bugs(pairs):
    return {(finding.framework, cause) for finding, cause in pairs if cause not in NO_BUG}


def print_unread(pairs):
    for finding, cause in pairs:
        if cause == "unread":
            print(f"Not counted, since labels.toml lacks it: {finding.bucket} {finding.framework} {finding.title[:90]}")


def corpora(folder):
    return sorted(path.parent for path in Path(folder).glob("*/findings"))
