"""What the first release stored keeps working, though the tables have grown and signatures have changed since."""

import shutil
import tomllib
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

import misfuse as api
from corpus.store import finding
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.keys import with_bucket
from corpus.triage.known_issues import KnownIssue, read_known_issues
from fuzzer.targets.frameworks import find_framework
from tests.support.helpers import (
    CORPORA,
    ROOT,
    campaign_without_ray,
    fault_graph,
    json_lines,
    misfuse,
    use_canary_with,
    with_x,
)

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
KNOWN_ISSUES = CORPORA / "v1-known-issues.toml"
*PLANTED, LOG1P = read_known_issues(KNOWN_ISSUES)
LOGARITHMS = [with_x(f"output({op}(abs(x)))") for op in ("log1p", "log2")]
# What the first release's API gave for its corpus: each bucket's verdict, ops, modes, hits and findings.
BUCKETS = {
    "b00000001": ("wrong-value", 2, ["slice_fusion"], 1, ["f8ce10104b0"]),
    "b05b9daee": ("error", 1, ["error"], 3, ["f47bf3df51a"]),
    "b06bc9acb": ("wrong-value", 2, ["imprecise"], 1, ["f03c9a04971"]),
    "b43210b73": ("crash", 1, ["crash"], 1, ["fecd8ae3379"]),
    "b675f8c6b": ("wrong-gradient", 2, ["wrong_gradient"], 1, ["fbb8eac8019"]),
    "b9bfcba69": ("hang", 1, ["hang"], 1, ["fe6e1c23285"]),
    "bba2cb701": ("clobbered-input", 1, ["clobber"], 1, ["f93f4866335"]),
    "bd1ab07c2": ("name-dependent", 2, ["name_clobber"], 1, ["f5cf7eb9070"]),
    "bed42c045": ("wrong-shape", 1, ["kept_axis"], 1, ["f410ab64d64"]),
    "befd41f45": ("wrong-dtype", 1, ["widened"], 1, ["f16f58379c7"]),
    "bf50ebf47": ("nondeterministic", 1, ["unordered_sum"], 1, ["fa699a3a15f"]),
}
SLICE_FUSION = """x0 = input((2,), "float32", values=[1.0, 2.0])
v0 = x0[:-1]
x1 = input((), "float32", values=1.0)
v1 = v0 + x1
output(v1)
"""


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(CORPORA / "v1", tmp_path / "old")


@pytest.fixture
def failing_logarithms(monkeypatch):
    """Two bugs that the first release gave one signature, "N failed"."""
    use_canary_with(
        monkeypatch,
        override=lambda call: f"refuse('{call.node.op} failed')" if call.node.op in ("log1p", "log2") else None,
    )


def campaign_on_logarithms(path, **options):
    return campaign_without_ray(path, "canary", LOGARITHMS, seed=1, graphs=1, **options)


def test_a_format_1_corpus_and_its_known_issues_work_after_columns_were_added(old):
    stored = pq.read_schema(next(old.glob("findings/part*")))
    assert "format_1_bucket" in set(finding.SCHEMA.names) - set(stored.names)
    corpus = Corpus(old)
    findings = corpus.findings()
    assert (len(findings), corpus.damaged) == (pq.read_table(old / "findings").num_rows, {})
    assert {(row.format_1_bucket, row.blame.switch_id) for row in findings} == {("", "")}
    listed = misfuse("list", "--known", KNOWN_ISSUES, "--corpus", old, "--json")
    assert (listed.returncode, listed.stdout) == (0, "")
    assert len(json_lines(misfuse("list", "--corpus", old, "--json"))) == len(PLANTED)


def test_the_python_api_works_on_its_corpus(old):
    corpus = api.Corpus(old)
    buckets = corpus.buckets(framework="canary", sort="hits")
    assert {one.id: (one.verdict, one.ops, one.modes, one.hits, one.findings) for one in buckets} == BUCKETS
    for one in buckets:
        runs = 1 if one.verdict == "hang" else 3
        state = ("reported", "https://tracker.example/1") if one.modes == ["imprecise"] else ("open", "")
        assert (one.framework, one.reproduced, one.reruns, one.flaky) == ("canary", runs, runs, False)
        assert (one.status, one.url, one.duplicate_of) == (*state, "")

    [bucket] = corpus.buckets(verdict="wrong-value", mode="slice_fusion")
    assert corpus.mark(bucket.id, "confirmed", note="has a regression test").status == "confirmed"
    assert corpus.undo_mark(bucket.id).status == "open"
    graph = corpus.graph(bucket.id)
    assert api.to_text(graph) == SLICE_FUSION
    assert "def test_" in corpus.export(bucket.id, "pytest")
    assert bucket.id in corpus.report()
    verdicts = api.replay([graph], "canary:clean,slice_fusion", device="cpu")
    assert verdicts == [{"plain": "ok", "clean": "ok", "slice_fusion": "wrong-value"}]
    replayed = corpus.replay_all(["canary:slice_fusion"], device="cpu")
    assert {row.change for row in replayed} == {"still-failing", "still-passing"}
    with pytest.raises(api.InputError):
        api.parse("output(nothing)")


@settings(max_examples=5)
@given(api.graphs(focus=["cumulative_sum"], dtypes=["float32"]))
def test_the_python_api_draws_graphs_that_it_can_read_back(graph):
    assert api.to_text(api.parse(api.to_text(graph))) == api.to_text(graph)


def test_a_bucket_has_every_field_of_list_json(old):
    rows = json_lines(misfuse("list", "--corpus", old, "--json"))
    buckets = api.Corpus(old).buckets()
    assert all(isinstance(bucket, api.Bucket) for bucket in buckets)
    assert [{name: getattr(bucket, name) for name in rows[0]} for bucket in buckets] == rows


def test_any_column_can_be_added(old, monkeypatch):
    added = {"text": pa.string(), "count": pa.int64(), "names": pa.list_(pa.string()), "flag": pa.bool_()}
    monkeypatch.setattr("corpus.store.corpus.SCHEMA", pa.schema([*finding.SCHEMA, *added.items()]))
    corpus = Corpus(old)
    rows = corpus.columns("id", *added).drop_columns("id").to_pylist()
    assert rows == [{"text": "", "count": 0, "names": [], "flag": False}] * len(Corpus(CORPORA / "v1").columns("id"))
    assert not corpus.damaged


def test_a_file_that_misfuse_did_not_write_is_still_damaged(old):
    pq.write_table(pa.table({"id": ["f1"], "stage": ["shrunk"]}), old / "findings" / "other.parquet")
    corpus = Corpus(old)
    assert "f1" not in {row.id for row in corpus.findings()}
    assert list(corpus.damaged) == ["findings/other.parquet"]


def test_writing_to_an_old_corpus_leaves_one_schema_for_other_readers(old):
    before = Corpus(old).findings()
    Corpus.for_writing(old).add(replace(before[-1], id="f1"))
    files = sorted(old.glob("findings/*"))
    assert [row for row in Corpus.for_writing(old).findings() if row.id != "f1"] == before
    assert sorted(old.glob("findings/*")) == files  # it is rewritten only once
    query = f"SELECT blame.switch_id, format_1_bucket FROM '{old}/findings/*.parquet'"
    assert len(duckdb.sql(query).fetchall()) == len(before) + 1


@pytest.mark.parametrize("issue", PLANTED, ids=lambda issue: issue.modes[0])
def test_a_bug_gets_the_bucket_that_the_first_release_gave_it(issue, planted_findings):
    assert planted_findings(issue.modes[0])[-1].bucket == issue.bucket


def test_its_known_issues_silence_the_same_bugs_in_a_fresh_corpus(tmp_path):
    modes = ("slice_fusion", "error", "kept_axis", "crash")
    progress = campaign_without_ray(
        tmp_path, f"canary:{','.join(modes)}", map(fault_graph, modes), seed=1, graphs=1, known=PLANTED
    )
    assert (progress.buckets(), Corpus(tmp_path).findings()) == ([], [])


def test_rewording_a_switch_moves_no_bucket(planted_findings):
    found = planted_findings("imprecise")[-1]
    assert with_bucket(replace(found, blame=replace(found.blame, switch="other words"))).bucket == found.bucket
    assert with_bucket(replace(found, blame=replace(found.blame, switch_id="other"))).bucket != found.bucket


def test_no_switch_of_the_first_release_has_lost_its_id():
    keys = tomllib.loads((ROOT / "corpus" / "triage" / "switch_keys.toml").read_text())
    for name, released in keys.items():
        assert {switch.id for mode in find_framework(name).modes for switch in mode.switches} >= released.keys()


@pytest.mark.usefixtures("failing_logarithms")
def test_errors_that_name_different_ops_get_a_bucket_each_and_their_old_id_resolves(tmp_path):
    assert len(campaign_on_logarithms(tmp_path).buckets()) == 2
    assert "log1p failed" in BucketIndex(Corpus(tmp_path)).find(LOG1P.bucket)[1].title
    listed = misfuse("list", "--known", KNOWN_ISSUES, "--corpus", tmp_path, "--json")
    assert ["log2 failed" in row["title"] for row in json_lines(listed)] == [True]


@pytest.mark.usefixtures("failing_logarithms")
def test_an_old_signature_silences_its_own_bug_and_no_longer_hides_the_other(tmp_path):
    progress = campaign_on_logarithms(tmp_path, known=[LOG1P])
    assert ["log2 failed" in bucket.title for bucket in progress.buckets()] == [True]
    assert progress.known_hits()[0][1] > 0


@pytest.mark.usefixtures("failing_logarithms")
def test_an_old_entry_does_not_silence_another_op_in_a_graph_that_has_both(tmp_path):
    both = with_x("output(log1p(abs(log2(abs(x)))))")
    progress = campaign_without_ray(tmp_path, "canary", [both], seed=1, graphs=1, known=[LOG1P], minimize=False)
    assert ["log2 failed" in bucket.title for bucket in progress.buckets()] == [True]


@pytest.mark.usefixtures("failing_logarithms")
def test_an_old_id_alone_silences_all_that_it_did(tmp_path):
    assert campaign_on_logarithms(tmp_path, known=[KnownIssue(bucket=LOG1P.bucket)]).buckets() == []
