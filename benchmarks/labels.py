"""The causes of buckets, for counting bugs. All are model-labelled."""

import tomllib
from collections import defaultdict
from pathlib import Path

from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex

HERE = Path(__file__).parent
LABELS = tomllib.loads((HERE / "labels.toml").read_text())
NO_BUG = ("false alarm", "missing kernel", "unread")


def by_id(by_cause):
    """A table of labels.toml, which lists the ids of each cause, turned round."""
    return {one: cause for cause, ids in by_cause.items() for one in ids.split()}


def _labels():
    """Yields the framework, bucket and cause of each label."""
    failures = tomllib.loads((HERE.parent / "tests/corpus/triage/failures.toml").read_text())["failure"]
    labels = [(one["framework"], one["bucket"], one["cause"]) for one in failures]
    labels += [(name, *pair) for name, by_cause in LABELS["causes"].items() for pair in by_id(by_cause).items()]
    for framework, bucket, cause in labels:
        yield framework, bucket, "missing kernel" if cause in LABELS["missing_kernels"] else cause


CAUSES = {bucket: cause for _, bucket, cause in _labels()}


def buckets_by_cause():
    """Gives the ids that are labelled with each framework and cause."""
    buckets = defaultdict(set)
    for framework, bucket, _ in _labels():
        buckets[framework, CAUSES[bucket]].add(bucket)
    return buckets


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
