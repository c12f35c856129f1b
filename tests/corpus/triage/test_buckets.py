"""Grouping, on real failures. Known-issues files hold bucket ids, so a change of one is no small thing."""

import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from corpus.store.corpus import Corpus
from corpus.triage.format_1 import old_bucket
from corpus.triage.keys import with_bucket
from oracles.investigate.records import Blame
from tests.support.helpers import CORPORA

HERE = Path(__file__).parent
FAILURES = tomllib.loads((HERE / "failures.toml").read_text())["failure"]


@pytest.fixture(scope="module")
def file_away():
    blank = Corpus(CORPORA / "v1").findings()[-1]

    def file_away(error="", switch="", under_other_names="", cause="", **fields):
        blame = Blame(switch, under_other_names=under_other_names)
        fields = {"in_baseline": False, "incidental": [], "log": "", **fields, "detail": error, "signature": error}
        return with_bucket(replace(blank, blame=blame, **fields).with_todays_signature())

    return file_away


def test_real_failures_keep_the_ids_that_the_first_release_gave_them(file_away):
    findings = [file_away(**one) for one in FAILURES]
    assert list(map(old_bucket, findings)) == [one["bucket"] for one in FAILURES]


def test_real_failures_have_the_same_ids_today(file_away):
    assert [file_away(**one).bucket for one in FAILURES] == [one["bucket"] for one in FAILURES]


def test_an_error_that_names_an_op_with_a_digit_has_an_old_id_and_a_new_one(file_away):
    graph = 'output(log1p(input((), "float32", values=1.0)))'
    finding = file_away(framework="canary", verdict="error", graph=graph, error="RuntimeError: log1p failed")
    assert (old_bucket(finding), finding.bucket) == ("b46c48c05", "b1a2f3ec8")


def test_a_title_names_the_ops_their_dtype_and_the_error(file_away):
    graph = 'x = input((4,), "int8", seed=1)\noutput(take(x[::-1], input((1,), "int64", values=0)))'
    finding = file_away(framework="torch", verdict="error", mode="inductor", graph=graph, error="KeyError: buf3")
    assert finding.title == "[inductor] Error from reversed indexing, torch.ops.aten.index on int8: KeyError: buf3"


def test_buckets_match_causes(file_away):
    pairs = {(file_away(**one).bucket, (one["framework"], one["cause"])) for one in FAILURES}
    causes_in, causes = Counter(bucket for bucket, _ in pairs), {cause for _, cause in pairs}
    mixed = sum(count > 1 for count in causes_in.values())
    print(f"{len(causes_in)} buckets for {len(causes)} causes, and {mixed} with more than one")
    assert len(causes_in) <= 1.5 * len(causes)
    assert mixed <= 0.05 * len(causes_in)


def test_a_fault_of_a_cache_has_one_bucket_whichever_op_shows_it(file_away):
    def bucket(text):
        graph = f'x = input((4,), "float32", seed=1)\noutput({text})\nrestart()\nagain()'
        finding = file_away(framework="torch", verdict="wrong-value", mode="inductor", graph=graph, switch="")
        return with_bucket(replace(finding, blame=Blame(switch_id="caches.autograd"))).bucket

    assert bucket("sin(x)") == bucket("x + x") != bucket("sin(argument(x[1:]))")


def test_a_key_has_the_pass_and_what_picks_a_kernel_but_no_mode_size_or_width(file_away):
    def bucket(text="x[1:]", leaf='(4,), "float32"', mode="inductor", switch="fusion"):
        graph = f"x = input({leaf}, seed=1)\noutput({text})"
        return file_away(framework="torch", verdict="wrong-value", mode=mode, graph=graph, switch=switch).bucket

    assert bucket() == bucket("x[:-2]") == bucket(leaf='(9, 2), "float16"') == bucket(mode="inductor_dynamic")
    others = [bucket("x[::-1]"), bucket("x[:0]"), bucket(leaf='(4,), "int8"'), bucket(switch="vectorization")]
    assert len({bucket(), *others}) == 5
