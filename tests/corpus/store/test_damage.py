"""A corpus that is damaged, or that cannot be reached for a while."""

from dataclasses import asdict, replace
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus.store.corpus import Corpus
from corpus.store.files import Files
from corpus.store.finding import SCHEMA
from fuzzer.errors import InputError
from tests.support.helpers import campaign_without_ray, json_lines, misfuse


def test_a_flipped_bit_never_changes_a_row_unseen(planted_findings, tmp_path):
    Corpus.for_writing(tmp_path).add(planted_findings("slice_fusion")[1])
    [path], whole, rng = tmp_path.glob("findings/f*.parquet"), Corpus(tmp_path).findings(), Random(0)
    content, named = path.read_bytes(), 0
    for _ in range(150):
        changed = bytearray(content)
        changed[rng.randrange(len(changed))] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        corpus = Corpus(tmp_path)
        assert corpus.findings() == whole or corpus.damaged
        named += bool(corpus.damaged)
    assert named > 30


def test_a_gate_that_cannot_read_its_corpus_does_not_pass(planted):
    path = next(planted.glob("findings/f*.parquet"))
    path.write_bytes(path.read_bytes()[:100])
    done = misfuse("replay", "--all", "--fail-on-new", "-t", "canary:clean", "--corpus", planted)
    assert (done.returncode, path.name in done.stderr) == (2, True)


@pytest.mark.parametrize("fault", ["null", "time"])
def test_a_bad_row_is_named_and_skipped_and_never_deleted(fault, planted, tmp_path):
    finding = replace(Corpus(planted).findings()[-1], id="f123456", bucket="b123456")
    row = {**vars(finding), "blame": asdict(finding.blame) | ({"nodes": [None]} if fault == "null" else {})}
    table = pa.Table.from_pylist([row | ({"found_at": 2**62} if fault == "time" else {})], SCHEMA)
    pq.write_table(table, planted / "findings" / "odd.parquet")
    shown, report = (
        misfuse("show", "f123456", "--corpus", planted),
        misfuse("report", "--corpus", planted, cwd=tmp_path),
    )
    assert (shown.returncode, report.returncode, "f123456" in shown.stderr, "f123456" in report.stderr) == (
        2,
        0,
        True,
        True,
    )
    Corpus(planted).compact()
    assert "f123456" in pq.read_table(planted / "findings", columns=["id"])["id"].to_pylist()


def test_a_bucket_that_was_marked_fixed_and_still_fails_is_a_regression(planted):
    gate = ["replay", "--all", "--fail-on-new", "-t", "canary:error", "--corpus", planted]
    assert misfuse(*gate).returncode == 0
    assert (
        json_lines(misfuse("mark", "--verdict", "error", "fixed", "--json", "--corpus", planted))[0]["status"]
        == "fixed"
    )
    assert misfuse(*gate).returncode == 1


@pytest.fixture
def outage(monkeypatch):
    """From the first finding on, so many writes to a corpus that counts as remote fail."""

    def start(failures):
        write, failed = Files.write, []

        def failing(files, name, fill):
            if (failed or name.startswith("findings/f")) and len(failed) < failures:
                failed.append(name)
                raise OSError("connection reset")
            write(files, name, fill)

        monkeypatch.setattr(Files, "write", failing)
        monkeypatch.setattr(Corpus, "is_remote", True)
        monkeypatch.setattr("cluster.outbox._RETRY_SECONDS", 0.05)

    return start


def test_rows_wait_for_a_corpus_that_does_not_answer(outage, tmp_path):
    outage(5)
    progress = campaign_without_ray(tmp_path, "canary:error", seed=1, focus=["concat"], graphs=8)
    assert [finding.stage for finding in Corpus(tmp_path).findings()] == ["confirmed", "shrunk"]
    assert any("retried for 30 minutes" in notice for notice in progress.notices)


def test_they_do_not_wait_for_ever(outage, tmp_path, monkeypatch):
    outage(10**6)
    monkeypatch.setattr("cluster.writer.PATIENCE_SECONDS", 0.2)
    with pytest.raises(InputError, match="connection reset"):
        campaign_without_ray(tmp_path, "canary:error", seed=1, focus=["concat"], graphs=8)
