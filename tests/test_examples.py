"""The list of bugs, their graphs and the example corpus agree with each other, and open."""

import re
import shutil
from importlib import import_module

import pyarrow.parquet as pq
import pytest

from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from corpus.triage.listed import all_listed, listed_bugs
from fuzzer.graph.text.parser import read_graph
from tests.support.helpers import ROOT, json_lines, misfuse

EXAMPLES = ROOT / "examples"
GRAPHS = {path.stem: path for path in EXAMPLES.glob("bugs/*/*.graph")}


@pytest.fixture
def corpus(tmp_path):
    return shutil.copytree(EXAMPLES / "corpus", tmp_path / "corpus")


def test_the_page_links_every_graph_and_each_parses():
    links = re.findall(r"\(\.\./examples/(bugs/\S+\.graph)\)", (EXAMPLES.parent / "docs" / "bugs.md").read_text())
    assert sorted(EXAMPLES / link for link in links) == sorted(GRAPHS.values())
    assert all(read_graph(path).outputs for path in GRAPHS.values())


def test_the_page_and_the_graphs_are_what_the_list_of_known_bugs_gives(monkeypatch):
    """If this fails, run `python benchmarks/bug_list.py write`."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    for path, text in import_module("bug_list").generated_files(all_listed()).items():
        assert path.read_text() == text
    assert sum(len(bug.ids) for bug in all_listed()) == len(listed_bugs())  # no id stands for two bugs


def test_the_corpus_has_campaigns_and_fixes_and_no_folder_of_the_machine_that_found_them(corpus):
    counts = Counts(BucketIndex(Corpus(corpus)))
    assert len(counts.campaigns) == 4 and all(one.graphs.judged for one in counts.campaigns)
    assert any(bucket.fixed_in for bucket in counts.buckets)
    for path in corpus.rglob("*.parquet"):
        assert not re.search("/(root|home|tmp|work)/", repr(pq.read_table(path).to_pylist()))


def test_list_and_report_open_the_corpus(corpus, tmp_path):
    buckets = [row["id"] for row in json_lines(misfuse("list", "--corpus", corpus, "--json"))]
    assert {"b84424b93", "bae1704e6", "bf32eff60"} <= set(buckets)  # the README shows these
    assert misfuse("report", "--corpus", corpus, "--output", tmp_path / "report.html").returncode == 0
    page = (tmp_path / "report.html").read_text()
    assert all(bucket in page for bucket in buckets)


@pytest.mark.frameworks
def test_its_bugs_replay(corpus):
    """ONNX Runtime starts fast, and these rewrites do not depend on the CPU."""
    findings = [one for one in Corpus(corpus).findings() if one.bucket in ("b550d7c90", "ba436e765")]
    done = misfuse("replay", "--corpus", corpus, "--json", *(one.id for one in findings))
    verdicts = {(row["case"], row["mode"]): row["verdict"] for row in json_lines(done)}
    assert done.returncode == 1
    assert [verdicts[one.id, one.mode] for one in findings] == [one.verdict for one in findings]
