"""What the first release stored keeps working, though the tables have grown and signatures have changed since."""

import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus.store import finding
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.buckets import with_bucket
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

KNOWN_ISSUES = CORPORA / "v1-known-issues.toml"
*PLANTED, LOG1P = read_known_issues(KNOWN_ISSUES)
LOGARITHMS = [with_x(f"output({op}(abs(x)))") for op in ("log1p", "log2")]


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


def campaign_on_logarithms(path, **settings):
    return campaign_without_ray(path, "canary", LOGARITHMS, seed=1, graphs=1, **settings)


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


def test_a_program_for_its_python_api_runs_on_its_corpus(old):
    done = subprocess.run([sys.executable, CORPORA / "v1-program.py", old], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, (CORPORA / "v1-program.out").read_text()), done.stderr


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
    keys = tomllib.loads((ROOT / "corpus" / "triage" / "format_1_switches.toml").read_text())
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
    assert ["log2 failed" in bucket.best.title for bucket in progress.buckets()] == [True]
    assert progress.known_hits()[0][1] > 0


@pytest.mark.usefixtures("failing_logarithms")
def test_an_old_id_alone_silences_all_that_it_did(tmp_path):
    assert campaign_on_logarithms(tmp_path, known=[KnownIssue(bucket=LOG1P.bucket)]).buckets() == []
