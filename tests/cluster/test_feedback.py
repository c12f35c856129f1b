import codecs
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from cluster.feedback import MUTANT_EVERY, Feedback
from cluster.jobs import FuzzJob, TargetModes
from cluster.messages import Activity, BatchStats
from cluster.settings.model import Settings
from cluster.settings.seed_files import MAX_FILES, read_seed_files
from cluster.worker import Worker
from corpus.replay.files import GraphFiles
from corpus.store.corpus import Corpus
from corpus.store.seeds import USER_SEED, new_seed
from fuzzer.errors import InputError
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from mutators.search.features import features
from mutators.search.signal import SearchReport, SeedCandidate, Signal
from tests.support.helpers import CORPORA, campaign_without_ray, fault_graph, json_lines, misfuse, with_x

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
JOB = FuzzJob(range(0, 64, 4), (TargetModes(0, ("clean",)),))
TIMED = Settings(seed=0, targets=["canary:clean"], limits={"max_ops": 3})
PLAIN = to_text(with_x("output(hypot(erf(x), x))"))


def test_the_next_campaign_starts_from_the_graphs_that_one_kept(tmp_path):
    first = campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=20)
    kept = Corpus(tmp_path).seeds()
    assert len(kept) == first.kept > 0
    assert all(set(one.features) <= features(parse(one.graph)) for one in kept if "grad" not in str(one.features))
    parents = Feedback(TIMED, "next", kept).with_seeds(JOB).guidance.parents
    assert parents.keys() == set(JOB.indices[::MUTANT_EVERY])
    assert set(parents.values()) <= {one.graph for one in kept}
    assert not Feedback(TIMED.model_copy(update={"feedback": False}), "next", kept).with_seeds(JOB).guidance.parents


def test_a_count_of_graphs_does_not_depend_on_what_the_corpus_holds(tmp_path):
    first, second = (campaign_without_ray(tmp_path, "canary:error", seed=1, graphs=15) for _ in range(2))
    assert (first.by_mode, first.ops) == (second.by_mode, second.ops)


def test_without_feedback_nothing_is_kept(tmp_path):
    assert campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=10, feedback=False).kept == 0
    assert not Corpus(tmp_path).seeds()


def test_a_campaign_adds_seeds_to_a_corpus_that_has_no_table_for_them(tmp_path):
    corpus = shutil.copytree(CORPORA / "v1", tmp_path / "corpus")
    assert Corpus(corpus).seeds() == []
    progress = campaign_without_ray(corpus, "canary:clean", seed=1, graphs=10)
    assert len(Corpus(corpus).seeds()) == progress.kept > 0
    assert not progress.internal_errors


def test_a_guided_job_runs_mutants_and_reports_them_to_their_frameworks_pool():
    feedback = Feedback(TIMED, "this", [new_seed("canary", PLAIN, "earlier", Signal({"a feature"}))])
    with closing(Worker(TIMED, "this")) as worker:
        list(worker.prepare())
        events = [event for event in worker.work(feedback.with_seeds(JOB), 600) if not isinstance(event, Activity)]
    assert all(isinstance(event, BatchStats) for event in events)
    assert sum(report.mutations.total() for event in events for report in event.search.values()) > 0
    assert {seed.framework for event in events for seed in feedback.learn(event.search, event.versions)} == {"canary"}


def test_each_mode_gets_every_user_seed_once():
    given = [new_seed(USER_SEED, str(number), "this") for number in range(40)]
    feedback = Feedback(TIMED, "this", [*given, new_seed(USER_SEED, "an earlier campaign's", "that")])
    for job in (JOB, replace(JOB, targets=(TargetModes(0, ("error",)),))):
        assert [text for _ in range(3) for text in feedback.with_seeds(job).shared] == [one.graph for one in given]


def test_run_starts_from_a_folder_of_graphs_as_people_save_them(tmp_path):
    (tmp_path / "mine" / "deeper").mkdir(parents=True)
    text = to_text(fault_graph("imprecise")).replace("\n", "\r\n")
    (tmp_path / "mine" / "deeper" / "A.GRAPH").write_bytes(codecs.BOM_UTF8 + text.encode())
    (tmp_path / "mine" / "._a.graph").write_bytes(b"\0\5")
    (tmp_path / "mine" / "notes.txt").write_text("no graph")
    flags = ["-t", "canary:imprecise", "--graphs", 2, "--seed", 1, "--workers", 1, "--json"]
    done = misfuse("run", *flags, "--from", "mine", cwd=tmp_path)
    assert json_lines(done)[-1]["buckets"] >= 1
    assert "1 given graph" in done.stderr
    assert [one.framework for one in Corpus(tmp_path / "misfuse-corpus").seeds()].count(USER_SEED) == 1


def test_every_bad_file_is_named_before_anything_is_written(tmp_path):
    for name, text in {"a.graph": "output(y)", "b.graph": PLAIN, "c.graph": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "settings.toml").write_text('from = "."')
    done = misfuse("run", "-t", "canary", "--config", "settings.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert [name in done.stderr for name in ("a.graph", "b.graph", "c.graph")] == [True, False, True]
    assert not (tmp_path / "misfuse-corpus").exists()


def test_a_folder_that_is_missing_empty_or_too_full_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_seed_files([tmp_path / "missing"], GraphFiles())
    with pytest.raises(InputError, match=r"no \.graph file"):
        read_seed_files([tmp_path], GraphFiles())
    for number in range(MAX_FILES + 1):
        (tmp_path / f"{number}.graph").touch()
    with pytest.raises(InputError, match="at most 2,000 files"):
        read_seed_files([tmp_path], GraphFiles())


def test_pytorchs_first_mutants_are_of_pieces_of_real_architectures():
    def parents(**more):
        feedback = Feedback(Settings.checked(seed=1, targets=["torch"], **more), "test", [])
        return feedback.with_seeds(FuzzJob(range(32), (TargetModes(0, ("inductor",)),))).guidance.parents.values()

    assert {parse(text).dialect.name for text in parents()} == {"torch"}
    assert not parents(catalogue="portable")


def test_lines_that_another_build_reached_are_new_on_this_one():
    signal = Signal(blocks={"a.py:1"})
    stored = [new_seed("canary", PLAIN, "earlier", signal, "1.0")]
    reports = {"canary": SearchReport([SeedCandidate("another graph", signal)])}
    assert Feedback(TIMED, "this", stored).learn(reports, {"canary": "1.0"}) == []
    feedback = Feedback(TIMED, "this", stored)
    feedback.learn({}, {"canary": "2.0"})
    assert set(feedback.with_seeds(JOB).guidance.parents.values()) == {PLAIN}
    assert [seed.build for seed in feedback.learn(reports, {"canary": "2.0"})] == ["2.0"]
