"""A bug report says first whether its bug is reported or fixed, and then what goes wrong."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

import misfuse as api
from corpus.export.opening import mode_name, standing
from corpus.replay.bisect_trials import Trial
from corpus.store.bisections import Bisection
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.listed import all_listed
from fuzzer.targets.frameworks import frameworks
from tests.support.helpers import ROOT


@pytest.fixture(scope="module")
def example():
    return BucketIndex(Corpus(ROOT / "examples" / "corpus")).find("bf32eff60")


def test_the_first_sentence_says_what_goes_wrong(planted):
    corpus, sentences = api.Corpus(planted), {}
    for bucket in corpus.buckets():
        sentences[bucket.verdict] = (
            corpus.export(bucket.id, "markdown").partition("## Description\n\n")[2].split("\n")[0]
        )
    assert all(text.startswith("In `canary ") and "while `plain` gets it right." in text for text in sentences.values())
    assert "raises an error under `error`" in sentences["error"] and "The error is `" in sentences["error"]
    assert "wrong shape" in sentences["wrong-shape"] and "` instead of `" in sentences["wrong-shape"]
    assert "returns wrong values" in sentences["wrong-value"] and "` instead of `" in sentences["wrong-value"]


def test_modes_have_their_frameworks_names():
    for framework in frameworks().values():
        assert framework.issue_form.mode_names.keys() <= {mode.name for mode in framework.modes}
        assert not any("op by op" in mode_name(framework, mode) for mode in framework.modes)
    torch = frameworks()["torch"]
    assert [mode_name(torch, mode) for mode in torch.modes[:2]] == ["`eager`", "`aot_eager`"]


def test_the_shipped_list_says_what_is_reported_and_what_is_fixed(example):
    bucket, _ = example
    assert standing(bucket, [], None) == [f"**Already reported:** <{bucket.upstream}>"]
    gone = next(bug for bug in all_listed() if bug.framework == "torch" and bug.releases == ("2.13.0",))
    old = [bucket.best._replace(framework_version="2.13.0")]
    fixed = replace(bucket, id=gone.id, upstream="", summaries=old)
    assert standing(fixed, [], None)[0].startswith("**Already fixed:** this known bug no longer shows in `torch 2.")
    assert not standing(fixed, [], Trial("9.0", "bad", ""))
    assert not standing(replace(fixed, last_seen="9.0"), [], None)
    assert "a retest on `torch 2.14.0`" in standing(replace(fixed, fixed_in="2.14.0"), [], None)[0]


def test_a_fix_is_not_claimed_for_a_bug_that_was_found_again(example):
    bucket = replace(example[0], upstream="", known="")

    def label(first, **fields):
        ends = {"over": "releases", "good": "9", "bad": "1", "change": "fixed", "last": "1", "first": first}
        answer = Bisection(id="s1", bucket=bucket.id, framework="torch", **ends, **fields)
        return standing(bucket, [answer], None)[0].split("**")[1]

    assert [label("9"), label("2"), label("9", assumed=("9",))] == [
        "Already fixed:",
        "Fixed once, and found again since:",
        "Bisected:",
    ]


def test_marks_are_at_the_top_and_a_url_stays_text(planted):
    corpus = api.Corpus(planted)
    name = corpus.buckets()[0].id
    corpus.mark(name, "reported", url="https://tracker.example/1><img/src=x>")
    corpus.mark(name, "fixed")
    top = corpus.export(name, "markdown").partition("\n## ")[0]
    assert "**Already reported:**" in top and "**Already fixed:**" in top
    assert "<img" not in MarkdownIt().render(top)
