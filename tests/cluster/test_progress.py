from dataclasses import replace

from cluster.progress import Progress
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex


def test_the_last_new_bucket_is_the_last_that_raised_the_count(planted_findings, tmp_path):
    progress = Progress(BucketIndex(Corpus.for_writing(tmp_path)), 100, started=1)

    def store_at(second, finding):
        progress.ended = progress.started + second
        progress.note_finding(finding.id)
        progress.bucket_index.add(finding)

    def state():
        return len(progress.buckets()), progress.seconds_since_newest(progress.buckets())

    confirmed, shrunk = planted_findings("error")
    assert state() == (0, None)
    store_at(10, confirmed)
    store_at(15, shrunk)
    assert state() == (1, 5)
    store_at(90, replace(confirmed, id="f0000000000", bucket="b00000000"))
    assert state() == (2, 0)
    progress.bucket_index.refile("f0000000000", shrunk.bucket)  # it turns out to be a duplicate
    assert state() == (1, 80)
