from dataclasses import replace
from datetime import UTC, datetime

import pyarrow.dataset
import pytest

import misfuse as api
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.edits import regroup
from tests.support.helpers import campaign_without_ray, json_lines, misfuse, with_x

URL = "https://tracker.example/1"


@pytest.fixture
def corpus(planted):
    return api.Corpus(planted)


def ids(corpus, **filters):
    return [bucket.id for bucket in corpus.buckets(**filters)]


def test_silent_wrong_values_rank_first_and_what_is_closed_last(corpus):
    assert [one.verdict for one in corpus.buckets()] == ["wrong-value", "wrong-value", "wrong-shape", "crash", "error"]
    first = corpus.mark(ids(corpus)[0], "not-a-bug")
    assert corpus.buckets()[-1] == first


def test_filters_and_orders(corpus, planted):
    [crash] = corpus.buckets(verdict="crash")
    assert ids(corpus, mode="crash") == ids(corpus, search="CUMULATIVE") == [crash.id]
    assert not corpus.buckets(framework="torch")
    Corpus(planted).add_hits({(crash.id, "crash"): 9}, "test")
    listed = misfuse("list", "--sort", "hits", "--limit", 1, "--status", "open", "--json", "--corpus", planted)
    assert [(row["id"], row["hits"], row["reproduced"], row["reruns"]) for row in json_lines(listed)] == [
        (crash.id, 10, 3, 3)
    ]
    assert corpus.buckets(sort="newest")[0].modes == ["imprecise"]
    with pytest.raises(api.InputError, match="did you mean 'wrong-value'"):
        corpus.buckets(verdict="wrong-values")


def test_every_mark_can_be_taken_back_and_no_row_is_lost(corpus, planted):
    name = ids(corpus)[0]
    corpus.mark(name[:5], "confirmed")
    reported = misfuse("mark", name, "reported", "--url", URL, "--json", "--corpus", planted)
    assert [(row["status"], row["url"]) for row in json_lines(reported)] == [("reported", URL)]
    assert corpus.mark(name, note="a note keeps the status").status == "reported"
    undone = [corpus.undo_mark(name) for _ in range(3)]
    assert [(one.status, one.url) for one in undone] == [("reported", URL), ("confirmed", ""), ("open", "")]
    assert pyarrow.dataset.dataset(planted / "marks").count_rows() == 6
    with pytest.raises(api.InputError, match="no mark to take back"):
        corpus.undo_mark(name)


@pytest.mark.parametrize(
    ("status", "more", "message"),
    [
        ("fixd", {}, "did you mean 'fixed'"),
        ("", {}, "give a status"),
        ("reported", {}, "--url"),
        ("reported", {"url": "javascript:alert(1)"}, "https://"),
        ("duplicate", {}, "--of"),
        ("duplicate", {"of": "b0000"}, "no finding or bucket"),
        ("fixed", {"note": "x" * 10_001}, "10,000"),
    ],
)
def test_a_bad_mark_is_refused_and_not_stored(status, more, message, corpus, planted):
    with pytest.raises(api.InputError, match=message):
        corpus.mark(ids(corpus)[0], status, **more)
    assert not Corpus(planted).marks()


def test_duplicates_lead_to_their_original_and_never_in_a_circle(corpus):
    a, b, c, *_ = ids(corpus)
    corpus.mark(b, "duplicate", of=a)
    assert corpus.mark(c, "duplicate", of=b).duplicate_of == a
    with pytest.raises(api.InputError, match="itself"):
        corpus.mark(a, "duplicate", of=c)


def test_a_fixed_bug_that_comes_back_is_new(corpus, planted):
    [name] = ids(corpus, verdict="error")
    corpus.mark(name, "fixed")
    progress = campaign_without_ray(
        planted, "canary:error", [with_x("output(concat([x, x]))")], seed=1, graphs=1, focus=("concat",)
    )
    assert [(one.id, progress.is_new(one)) for one in progress.buckets()] == [(name, True)]
    assert corpus.bucket(name).status == "open"


def test_regrouping_keeps_old_ids_with_their_hits_and_marks(corpus, planted):
    [crash], store = corpus.buckets(verdict="crash"), Corpus(planted)
    store.add(
        replace(
            BucketIndex(store).find(crash.id)[1], id="f1", bucket="b00000000", title="old", found_at=datetime.now(UTC)
        )
    )
    store.add_hits({("b00000000", "crash"): 4}, "test")
    corpus.mark("b00000000", "confirmed")
    assert [regroup(BucketIndex(store)) for _ in range(2)] == [1, 0]
    merged = corpus.bucket("b00000000")
    assert (merged.id, merged.hits, merged.status, len(corpus.buckets())) == (crash.id, 6, "confirmed", 5)
    assert BucketIndex(store).find("f1")[1].title == crash.title


def test_merging_and_compacting_keep_marks(corpus, planted, tmp_path):
    for status in ("confirmed", "fixed", "not-a-bug"):
        corpus.mark(ids(corpus, verdict="crash")[0], status)
    copy = Corpus.for_writing(tmp_path / "copy")
    copy.merge(Corpus(planted))
    copy.compact()
    assert api.Corpus(copy.location).buckets() == corpus.buckets()
