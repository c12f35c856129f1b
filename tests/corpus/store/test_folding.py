"""`compact` folds old campaigns, and loses no count."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.dataset
import pytest

from corpus.store import passing, seeds
from corpus.store.bisections import Bisection
from corpus.store.corpus import TABLES, Corpus, Submission
from corpus.store.files import Files
from corpus.store.folding import CAMPAIGNS_WITH_WORKERS
from corpus.store.seeds import USER_SEED, new_seed
from corpus.store.tested import CAMPAIGNS_WITH_LINES, LATEST_BUILDS
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from mutators.search.signal import Signal
from tests.support.helpers import CORPORA

NIGHTS = 12


@pytest.fixture(scope="module")
def night():
    """Gives a function that adds to a corpus what one night would, on which line number `number` ran."""
    fixture = Corpus(CORPORA / "v3")
    checkpoint, tested, worker = fixture.checkpoints()[0], fixture.tested()[0], fixture.workers()[0]

    def add(corpus, number, state="finished", version="1", days_ago=None, count=10):
        name, at = f"night{number}", datetime.now(UTC) - timedelta(days=100 - number if days_ago is None else days_ago)
        same = {"campaign": name, "at": at}
        rows = {
            "verdicts": [{"mode": "clean", "verdict": "ok", "count": count}],
            "ops": [{"op": "add", "dtype": "int8", "checked": count, "inconclusive": 1}],
            "files": [{"file": "a.py", "ran": [number], "statements": list(range(100))}],
            "history": [{"seconds": seconds, "graphs": count, "lines": 1} for seconds in (1, 60)],
        }
        corpus.note_tested([replace(tested, **same, **rows, version=version, judged=count, checked=count)], name)
        corpus.note_workers([replace(worker, **same)], name)
        corpus.check_in(replace(checkpoint, **same, state=state, graphs=count, judged=count, job=name), name)
        corpus.add_submission(Submission(job=name, state="pending"))
        for minutes in (2, 1):
            corpus.add_hits({("b1", "clean"): minutes}, name, at - timedelta(minutes=minutes))

    return add


@pytest.fixture(scope="module")
def original(night, tmp_path_factory):
    corpus = Corpus.for_writing(tmp_path_factory.mktemp("nights"))
    for number in range(NIGHTS):
        night(corpus, number)
    return Path(corpus.location)


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "corpus")


def counts_in(path):
    corpus = Corpus(path)
    counts = Counts(BucketIndex(corpus))
    found = [one.row() for one in counts.coverages], counts.campaigns, corpus.hits(), corpus.hits("night3")
    assert not corpus.damaged
    return found


def rows_in(path, table):
    return pyarrow.dataset.dataset(path / table).to_table().to_pylist()


def test_a_fold_leaves_a_small_row_for_each_campaign_and_every_count(path, original):
    [coverage], *_ = before = counts_in(path)
    assert (coverage["graphs"], coverage["ops"], before[2]) == (120, {"add": {"int8": 120}}, {"b1": 3 * NIGHTS})
    assert coverage["lines"] == len(coverage["campaigns_with_lines"]) == CAMPAIGNS_WITH_LINES
    for _ in range(2):
        Corpus(path).compact()
        assert counts_in(path) == before
        assert all(len(list(path.glob(f"{table}/[!s]*"))) <= 1 for table in TABLES)
    assert sum(bool(row["files"]) for row in rows_in(path, "tested")) == CAMPAIGNS_WITH_LINES
    assert [len(rows_in(path, table)) for table in ("hits", "workers", "jobs")] == [NIGHTS, CAMPAIGNS_WITH_WORKERS, 0]
    [old] = Counts(BucketIndex(Corpus(path))).coverages_of("night0")
    assert (old.lines_ran, old.seconds, old.graphs.judged, old.checked_ops) == (1, 60, 10, ["add"])
    Corpus.for_writing(path).merge(Corpus(original))
    assert counts_in(path) == before


@pytest.mark.parametrize("deletes", [0, 5, 30, 50])
def test_a_fold_that_is_cut_short_counts_nothing_twice(deletes, path, monkeypatch):
    def delete(files, name, real=Files.delete):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(files, name)

    before, left = counts_in(path), iter(range(deletes))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Files, "delete", delete)
        Corpus(path).fold()
    assert counts_in(path) == before
    Corpus(path).fold()
    assert (counts_in(path), len(rows_in(path, "tested"))) == (before, NIGHTS)


def test_a_campaign_that_ends_during_a_fold_loses_nothing(path, night, monkeypatch):
    def delete_after_the_end(files, name, real=Files.delete):
        if name.startswith("tested/"):
            monkeypatch.undo()
            night(Corpus(path), 99, days_ago=0, count=1000)
        real(files, name)

    night(Corpus(path), 99, "running", days_ago=0)
    monkeypatch.setattr(Files, "delete", delete_after_the_end)
    Corpus(path).fold()
    [coverage], campaigns, *_ = counts_in(path)
    assert (coverage["graphs"], campaigns[-1].checkpoint.state, campaigns[-1].graphs.judged) == (1120, "finished", 1000)


def test_of_two_rows_of_one_run_only_the_later_counts(path, night, tmp_path):
    night(other := Corpus.for_writing(tmp_path / "other"), 0, days_ago=99.9, count=1000)
    Corpus.for_writing(path).merge(other)
    for _ in range(2):
        assert counts_in(path)[0][0]["ops"] == {"add": {"int8": 1110}}
        Corpus(path).fold()


def test_a_new_build_each_night_keeps_lines_only_for_the_latest(night, tmp_path):
    corpus = Corpus.for_writing(tmp_path)
    for number in range(LATEST_BUILDS + 2):
        night(corpus, number, version=str(number), count=number + 1)
    corpus.fold()
    counts = Counts(BucketIndex(corpus))
    assert (len(counts.coverages), counts.builds_left_out) == (LATEST_BUILDS, 2)
    assert sum(bool(row["files"]) for row in rows_in(tmp_path, "tested")) == LATEST_BUILDS


def test_seeds_are_pruned_to_those_that_add_signal(path):
    def seed(graph, build, blocks=(), features=()):
        return new_seed("canary", graph, "night0", Signal(set(features), set(), set(blocks)), build)

    stored = [seed(f"largest {line}", "0", [f"a.py:{line}"]) for line in range(4)]
    stored += [seed("old lines", "1", ["a.py:9"]), seed("rare", "1", features=["rare"]), seed("x", "1", features=["x"])]
    for build in map(str, range(2, 2 + seeds.LATEST_BUILDS)):
        stored += [seed(f"first {build}", build, ["a.py:1"], ["x"]), seed(f"again {build}", build, ["a.py:1"])]
    stored += [new_seed(USER_SEED, "given", f"night{number}") for number in range(NIGHTS)]
    corpus, start = Corpus(path), datetime.now(UTC)
    corpus.add_seeds(replace(one, at=start + timedelta(seconds=place)) for place, one in enumerate(stored))
    corpus.fold()
    kept = [f"largest {line}" for line in range(4)] + ["rare", "first 2", "first 3", "first 4", "given"]
    assert [one.graph for one in corpus.seeds()] == kept
    assert corpus.seeds()[-1].campaign == f"night{NIGHTS - 1}"


def test_passing_graphs_are_bounded_for_each_build_and_mode(tmp_path):
    corpus, sample = Corpus.for_writing(tmp_path), Corpus(CORPORA / "v3").passing()[0]
    corpus.add_passing(
        replace(sample, id=f"p{number}", framework_version=str(number // 50), at=sample.at + timedelta(hours=number))
        for number in range(300)
    )
    corpus.add_passing([replace(sample, id="prare", mode="rare")])
    corpus.add_bisection(Bisection(id="s1", bucket="p7", framework="canary", over="releases", good="1", bad="2"))
    corpus.fold()
    ids = [one.id for one in corpus.passing()]
    assert (len(ids) - 2, ids[:2], ids[-1]) == (passing.LATEST_BUILDS * passing.KEPT_IN_MODE, ["prare", "p7"], "p299")
