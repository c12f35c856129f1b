"""A corpus that is damaged, or that cannot be reached for a while."""

import errno
import shlex
import threading
from dataclasses import asdict, replace
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.writer import Writer
from corpus.store.corpus import Corpus
from corpus.store.files import Files
from corpus.store.finding import SCHEMA
from fuzzer.errors import MachineError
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
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def outage(monkeypatch, cache):
    """From the first finding on, so many writes to a corpus that counts as remote fail."""

    def start(failures):
        write, failed = Files.write, []

        def failing(files, name, fill):
            is_spill = files._root.startswith(str(cache))
            if (failed or name.startswith("findings/f")) and len(failed) < failures and not is_spill:
                failed.append(name)
                raise OSError("connection reset")
            write(files, name, fill)

        monkeypatch.setattr(Files, "write", failing)
        monkeypatch.setattr("cluster.writer.cache_dir", lambda: cache)
        monkeypatch.setattr(Corpus, "is_remote", True)
        monkeypatch.setattr("cluster.outbox._RETRY_SECONDS", 0.05)

    return start


def test_rows_wait_for_a_corpus_that_does_not_answer(outage, cache, tmp_path):
    outage(5)
    progress = campaign_without_ray(tmp_path, "canary:error", seed=1, focus=["concat"], graphs=8)
    assert [finding.stage for finding in Corpus(tmp_path).findings()] == ["confirmed", "shrunk"]
    assert any("retried for 30 minutes" in notice for notice in progress.notices)
    assert not list(cache.glob("unsent/*"))


def test_a_campaign_goes_on_while_a_write_hangs_and_keeps_its_findings_on_disk(outage, cache, tmp_path, monkeypatch):
    def add_when_answered(corpus, finding, add=Corpus.add):
        if corpus.location == str(tmp_path):
            assert answered.wait(90), "the campaign has waited for this write"
        add(corpus, finding)

    def store_and_look(writer, finding, store=Writer.store):
        is_new = store(writer, finding)
        if finding.stage == "shrunk" and not answered.is_set():
            on_disk.extend(row.stage for row in Corpus(next(cache.glob("unsent/*"))).findings([finding.id]))
            answered.set()
        return is_new

    answered, on_disk = threading.Event(), []
    outage(0)
    monkeypatch.setattr(Corpus, "add", add_when_answered)
    monkeypatch.setattr(Writer, "store", store_and_look)
    monkeypatch.setattr("cluster.outbox._UNANSWERED_SECONDS", 0.1)
    progress = campaign_without_ray(tmp_path, "canary:error", seed=1, focus=["concat"], graphs=8)
    assert on_disk == [finding.stage for finding in Corpus(tmp_path).findings()] == ["confirmed", "shrunk"]
    assert any("has not answered" in notice for notice in progress.notices)
    assert (Corpus(tmp_path).checkpoints()[-1].state, list(cache.glob("unsent/*"))) == ("finished", [])


@pytest.mark.parametrize("ending", ["patience", "stop"])
def test_rows_that_still_wait_at_the_end_can_be_merged_from_the_local_disk(ending, outage, tmp_path, monkeypatch):
    def store_and_stop(writer, finding, store=Writer.store):
        writer._progress.interrupted = finding.stage == "shrunk"
        return store(writer, finding)

    outage(10**6)
    if ending == "stop":
        monkeypatch.setattr(Writer, "store", store_and_stop)
    else:
        monkeypatch.setattr("cluster.writer.PATIENCE_SECONDS", 0.2)
    with pytest.raises(MachineError, match="connection reset") as raised:
        campaign_without_ray(tmp_path, "canary:error", seed=1, focus=["concat"], graphs=8)
    monkeypatch.undo()
    assert Corpus(tmp_path).findings() == []
    assert misfuse(*shlex.split(str(raised.value).partition("run: misfuse ")[2])).returncode == 0
    stages = [finding.stage for finding in Corpus(tmp_path).findings()]
    assert stages == ["confirmed", "shrunk"] if ending == "stop" else stages[0] == "confirmed"


@pytest.fixture
def failing(monkeypatch):
    """Makes a method of Files raise so many times for the files of `findings/`."""
    monkeypatch.setattr("corpus.store.failures.RETRY_AFTER_SECONDS", (0, 0))

    def start(method, error, times):
        real, left = getattr(Files, method), [error] * times

        def attempt(files, name):
            if name.startswith("findings/") and left:
                raise left.pop()
            return real(files, name)

        monkeypatch.setattr(Files, method, attempt)

    return start


@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), OSError("curlCode: 28, Timeout")])
def test_a_failed_read_is_retried_and_is_never_damage(error, failing, planted, tmp_path):
    whole = Corpus(planted).findings()
    failing("open", error, 3)
    corpus = Corpus(planted)
    assert (corpus.findings(), corpus.damaged) == (whole, {})
    failing("open", error, 1000)
    for command in (["list", "--corpus", planted], ["merge", planted, "--corpus", tmp_path / "copy"]):
        done = misfuse(*command)
        assert (done.returncode, error.args[-1] in done.stderr, "left out" in done.stderr) == (3, True, False)


def test_a_failed_delete_is_retried_and_ends_no_campaign(failing, planted, monkeypatch):
    whole = Corpus(planted).findings()
    monkeypatch.setattr("corpus.store.tables._FILES_IN_PART", 4)
    monkeypatch.setattr("cluster.writer.CHECKPOINT_SECONDS", 0)
    failing("delete", OSError("ACCESS_DENIED during DeleteObject"), 10**4)
    progress = campaign_without_ray(planted, "canary:clean", seed=1, graphs=3)
    assert any("DeleteObject" in notice for notice in progress.notices)
    assert len(list(planted.glob("findings/part*"))) == 1  # the same files are not joined again and again
    assert misfuse("compact", "--corpus", planted).returncode == 3
    monkeypatch.undo()
    failing("delete", OSError("connection reset"), 1)
    assert misfuse("compact", "--corpus", planted).returncode == 0
    assert (len(list(planted.glob("findings/*"))), Corpus(planted).findings()) == (2, whole)


def test_a_merge_that_lacks_some_rows_copies_the_rest_and_fails(planted, tmp_path):
    path, rows = next(planted.glob("findings/f*.parquet")), len(Corpus(planted).findings())
    path.write_bytes(path.read_bytes()[:100])
    done = misfuse("merge", planted, "--corpus", tmp_path / "copy")
    assert (done.returncode, path.name in done.stderr) == (2, True)
    assert len(Corpus(tmp_path / "copy").findings()) == rows - 1


def test_a_merge_finds_the_rows_of_files_that_are_joined_meanwhile(planted, tmp_path, monkeypatch):
    def open_after_a_join(files, name, real=Files.open):
        if list(tmp_path.glob("copy/findings/.*.tmp")) and name.startswith("findings/f"):
            monkeypatch.undo()
            Corpus(planted).compact()
        return real(files, name)

    monkeypatch.setattr(Files, "open", open_after_a_join)
    assert misfuse("merge", planted, "--corpus", tmp_path / "copy").returncode == 0
    assert len(list(planted.glob("findings/*"))) == 2
    assert Corpus(tmp_path / "copy").findings() == Corpus(planted).findings()
