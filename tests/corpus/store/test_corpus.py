import ast
import errno
import os
from dataclasses import replace
from pathlib import Path

import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from corpus.export.script import script
from corpus.replay.plan import recorded_target
from corpus.store.corpus import Corpus
from corpus.store.files import Files
from corpus.store.finding import FORMAT_VERSION, array_named
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError, MisfuseError
from tests.support.helpers import (
    CORPORA,
    FAULTS,
    campaign_without_ray,
    fault_graph,
    findings_of,
    json_lines,
    misfuse,
    run_script,
)


@pytest.fixture(scope="module")
def stages(canary):
    return findings_of(canary, fault_graph("slice_fusion"), "slice_fusion")


@pytest.fixture
def corpus(stages, tmp_path):
    corpus = Corpus.for_writing(tmp_path / "corpus")
    for finding in stages + stages:
        corpus.add(finding)
    return corpus


def test_findings_open_as_a_plain_dataset_with_one_row_for_each_stage(corpus, stages):
    rows = pyarrow.dataset.dataset(Path(corpus.location) / "findings").to_table().to_pylist()
    assert sorted((row["id"], row["stage"]) for row in rows) == [(stages[0].id, "confirmed"), (stages[0].id, "shrunk")]
    assert corpus.findings() == stages


def test_a_row_holds_the_exact_values(corpus):
    finding = corpus.findings()[-1]
    for name, data in finding.parsed.calls[0].items():
        assert array_named(name, finding.inputs).tobytes() == data.array.tobytes()
    at = tuple(finding.index)
    lo, hi = (array_named(name, finding.expected)[at] for name in ("lo", "hi"))
    assert lo <= array_named("baseline", finding.actual)[at] <= hi
    assert not lo <= array_named("mode", finding.actual)[at] <= hi


def test_every_id_resolves_to_the_shrunk_finding(corpus, stages):
    confirmed, shrunk = stages
    assert confirmed.bucket != shrunk.bucket
    corpus.add_hits({(confirmed.bucket, "slice_fusion"): 2, (shrunk.bucket, "slice_fusion"): 3}, "test")
    bucket_index = BucketIndex(corpus)
    assert [(bucket.id, bucket.hits) for bucket in bucket_index.buckets()] == [(shrunk.bucket, 6)]
    for name in (shrunk.id, shrunk.bucket, confirmed.bucket, shrunk.id[:6]):
        assert bucket_index.find(name)[1] == shrunk


def test_a_damaged_file_does_not_close_the_rest(corpus, stages):
    path = Path(corpus.location) / "findings" / f"{stages[0].id}-shrunk.parquet"
    path.write_bytes(path.read_bytes()[:100])
    assert corpus.findings() == stages[:1]
    assert list(corpus.damaged) == [f"findings/{path.name}"]
    corpus.compact()
    assert (path.exists(), corpus.findings()) == (True, stages[:1])


def test_a_newer_format_is_refused(corpus):
    path = Path(corpus.location) / "findings" / "schema.parquet"
    pq.write_table(pq.read_table(path).replace_schema_metadata({"misfuse_format_version": "99"}), path)
    with pytest.raises(InputError, match="format 99"):
        Corpus.for_writing(Path(corpus.location))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_corpus_of_every_format_opens_whole(version, canary, tmp_path):
    corpus = Corpus.for_reading(CORPORA / f"v{version}")
    bucket_index = BucketIndex(corpus)
    buckets = bucket_index.buckets()
    assert not corpus.damaged
    assert len(corpus.findings()) == pyarrow.dataset.dataset(Path(corpus.location) / "findings").count_rows()
    assert {bucket.verdict for bucket in buckets} >= {verdict for verdict, _ in FAULTS.values()}
    assert [bucket.url for bucket in buckets if bucket.status == "reported"] == ["https://tracker.example/1"]
    assert bucket_index.bucket("b00000001").title == "regrouped"
    assert all((corpus.hits(), corpus.passing(), corpus.checkpoints()))
    for bucket in buckets:
        assert run_script(bucket_index.find(bucket.id)[1], tmp_path).returncode == 1


def test_todays_format_has_the_schemas_of_its_fixture(tmp_path):
    """If this fails, a released format has changed: raise FORMAT_VERSION, and add a fixture."""

    def schemas(corpus):
        return {table.name: pyarrow.dataset.dataset(table).schema for table in corpus.iterdir()}

    campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=1)
    assert schemas(tmp_path) == schemas(CORPORA / f"v{FORMAT_VERSION}")


def test_a_signature_from_an_earlier_releases_rules_still_reproduces(canary, tmp_path):
    corpus, finding = Corpus.for_writing(tmp_path), findings_of(canary, fault_graph("error"), "error")[-1]
    corpus.add(replace(finding, signature="in other words"))
    assert BucketIndex(corpus).find(finding.id)[1] == finding


def test_text_from_a_corpus_stays_text_in_a_script(stages):
    text = '"""\nprint(1)\rprint(2)\x0c\u2028{{ 7 * 7 }}\x1b[2J'
    fields = dict.fromkeys(("title", "detail", "framework_version", "hardware", "signature", "commit"), text)
    odd = script(replace(stages[-1], **fields, verdicts={text: text}, flags={"PATH": text}))
    assert ast.dump(ast.parse(odd)) == ast.dump(ast.parse(script(stages[-1])))
    assert "\x1b" not in odd


def test_a_corpus_cannot_pick_an_interpreter_or_a_package(stages):
    assert (
        recorded_target(replace(stages[-1], framework="torch", mode="eager", target="torch@/bin/sh"), {}).label
        == "torch"
    )
    for fields in (
        {"framework": "requests"},
        {"framework": "torch", "mode": "eager", "target": "torch==1 --index-url x"},
    ):
        with pytest.raises(InputError):
            recorded_target(replace(stages[-1], **fields), {})


def copies(finding, names):
    return [replace(finding, id=f"f{name}") for name in names]


def test_files_are_joined_as_they_pile_up_and_no_row_changes(corpus, stages):
    for finding in copies(stages[1], range(130)):
        corpus.add(finding)
    before = corpus.findings()
    corpus.tidy()
    assert len(list(Path(corpus.location, "findings").iterdir())) == 2
    assert sorted(corpus.findings(), key=repr) == sorted(before, key=repr)
    assert BucketIndex(corpus).find("f123")[1] == copies(stages[1], [123])[0]


def test_a_compaction_that_is_cut_short_counts_nothing_twice(corpus, stages, monkeypatch):
    for _ in range(3):
        corpus.add_hits({(stages[1].bucket, "mode"): 1}, "test")
    with monkeypatch.context() as patch:
        patch.setattr(Files, "delete", lambda *_: None)
        corpus.compact()
    assert (corpus.findings(), corpus.hits().total()) == (stages, 3)
    corpus.compact()
    assert pyarrow.dataset.dataset(Path(corpus.location, "findings")).count_rows() == 2


def test_merging_twice_is_merging_once(corpus, stages, tmp_path):
    other = Corpus.for_writing(tmp_path / "other")
    for finding in [stages[0], *copies(stages[1], "ab")]:
        other.add(finding)
    other.add_hits({(stages[1].bucket, "mode"): 5}, "test")
    merges = [misfuse("merge", other.location, "--corpus", corpus.location, "--json") for _ in range(2)]
    assert [json_lines(done)[0]["rows"] for done in merges] == [2, 0]
    assert [(len(one.findings), one.hits) for one in BucketIndex(corpus).buckets()] == [(3, 8)]


def test_a_full_disk_stops_a_campaign_and_leaves_the_corpus_whole(corpus, stages, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def add(self, finding, add=Corpus.add):
        monkeypatch.setattr(os, "fsync", full)
        add(self, finding)

    monkeypatch.setattr(Corpus, "add", add)
    with pytest.raises(MisfuseError, match=r"No space left.*--resume"):
        campaign_without_ray(corpus.location, "canary:error", seed=1, graphs=20, focus=("concat",))
    assert (corpus.findings(), corpus.damaged) == (stages, {})
    assert not list(Path(corpus.location).rglob(".*"))
