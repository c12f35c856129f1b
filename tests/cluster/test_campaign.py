import pickle
import sys
from collections import Counter
from contextlib import closing

import pytest

from cluster.jobs import FuzzJob, ReplayJob, TargetModes
from cluster.journal import Journal
from cluster.messages import Activity, Ready
from cluster.placement import Machine, slots_for
from cluster.schedule import EveryMode
from cluster.settings.flags import parse_duration
from cluster.settings.model import Settings
from cluster.worker import Worker
from corpus.replay.plan import entry_of
from corpus.replay.run import Replayed
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from mutators.search.chooser import Guidance
from tests.support.helpers import (
    FAULTS,
    campaign_without_ray,
    fault_graph,
    json_lines,
    misfuse,
    run_without_ray,
    with_x,
)


def test_a_campaign_finds_shrinks_and_names_every_planted_fault(tmp_path, monkeypatch):
    """That the generator reaches each of them is tested with the generator."""
    monkeypatch.setattr("cluster.schedule.RENAME_EVERY", 1)
    monkeypatch.setattr("mutators.search.chooser.graph_at", lambda *_: with_x("output(x + 1)"))
    monkeypatch.setattr("cluster.feedback.Guidance", lambda *_: Guidance())
    progress = campaign_without_ray(tmp_path, "canary", map(fault_graph, FAULTS), seed=0, graphs=1)
    bucket_index = BucketIndex(Corpus(tmp_path))
    buckets = bucket_index.buckets()
    bests = bucket_index.load(bucket.best.id for bucket in buckets)
    assert (progress.graphs, progress.internal_errors) == (1, {})
    assert sorted(best.mode for best in bests) == sorted(FAULTS)
    for best in bests:
        assert FAULTS[best.mode][0] == ("name-dependent" if best.blame.under_other_names == "ok" else best.verdict)
    assert all(bucket.minimal and bucket.ops <= 2 for bucket in buckets)
    assert all(best.blame.switch_id == best.mode for best in bests if best.verdict != "hang")


def test_a_second_campaign_counts_known_buckets_and_shrinks_nothing(tmp_path):
    seeds, settings = (
        [fault_graph("error"), fault_graph("crash")],
        {"graphs": 20, "focus": ("concat", "cumulative_sum")},
    )
    first, second = (campaign_without_ray(tmp_path, "canary:error,crash", seeds, seed=at, **settings) for at in (1, 2))
    assert len(first.buckets()) == len(second.buckets()) == 2
    assert not second.findings
    assert Corpus(tmp_path).hits().total() >= second.verdicts["error"] + second.verdicts["crash"]


def test_no_minimize_stores_the_confirmed_stage_only(tmp_path):
    campaign_without_ray(tmp_path, "canary:error", seed=1, graphs=20, minimize=False, focus=("concat",))
    assert {finding.stage for finding in Corpus(tmp_path).findings()} == {"confirmed"}


def test_what_is_left_unshrunk_is_finished_by_one_command(tmp_path):
    seeds = [fault_graph("kept_axis"), with_x("output(sum(sin(x), axis=0), -x)"), fault_graph("error")]
    campaign_without_ray(tmp_path, "canary:kept_axis,error", seeds, seed=1, graphs=1, minimize=False, focus=("sin",))
    outcomes = [row["outcome"] for row in json_lines(misfuse("shrink", "--json", "--corpus", tmp_path))]
    assert sorted(outcomes) == ["duplicate", "shrunk", "shrunk"]
    assert [bucket.minimal for bucket in BucketIndex(Corpus(tmp_path)).buckets()] == [True, True]
    assert misfuse("shrink", "--json", "--corpus", tmp_path).stdout == ""


def test_the_summary_names_the_modes_that_got_no_graph_and_times_the_stages(tmp_path):
    done = misfuse("run", "-t", "canary:clean,error,crash", "--time", "0.01s", "--seed", 1, "--json", cwd=tmp_path)
    summary = json_lines(done)[-1]
    assert {"canary:error", "canary:crash"} <= set(summary["not_run"])
    assert "no graph in" in done.stderr
    assert sum(summary["stages"].values()) == pytest.approx(1, abs=0.01)


def test_a_mode_starts_only_when_it_is_first_used():
    with closing(Worker(Settings(seed=0, targets=["canary"], limits={"max_ops": 1}), "test")) as worker:
        assert not any(isinstance(event, Activity) for event in worker.prepare())
        events = [
            event for _ in range(2) for event in worker.work(FuzzJob(range(2), (TargetModes(0, ("clean",)),)), 600)
        ]
    started = [event.subject for event in events if isinstance(event, Activity) and event.verb == "starting"]
    assert started == ["canary:plain", "canary:clean"]


def test_a_worker_replays_a_job_that_was_sent_to_it(planted_findings):
    job = ReplayJob(("canary", "cpu", None), (entry_of("stored", planted_findings("error")[-1]),))
    with closing(Worker(Settings(seed=0, targets=["canary:error"]), "test")) as worker:
        events = pickle.loads(pickle.dumps([*worker.prepare(), *worker.work(pickle.loads(pickle.dumps(job)), 600)]))
    changes = {event.mode: event.change for event in events if isinstance(event, Replayed)}
    assert changes == {"plain": "still-passing", "error": "still-failing"}


@pytest.mark.parametrize("hunt_drift", [False, True])
def test_drift_is_hunted_only_if_that_is_asked_for(tmp_path, monkeypatch, hunt_drift):
    hunted = []
    monkeypatch.setattr("cluster.jobs.hunted", lambda _, result: hunted.append(result) or result)
    campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=2, focus=("tanh",), hunt_drift=hunt_drift)
    assert bool(hunted) == hunt_drift


def test_graphs_that_only_a_baseline_ran_are_counted_apart(tmp_path):
    progress = campaign_without_ray(tmp_path, "canary:plain", seed=1, graphs=10)
    assert (progress.graphs, progress.baseline_only) == (0, 10)


def test_a_campaign_that_can_judge_nothing_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.coordinator.FRUITLESS_LIMIT", 50)
    with pytest.raises(InputError, match="no target supports"):
        campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=40, dtypes=("bfloat16",), focus=("sin",))


def test_resuming_uses_what_is_left_repeats_no_graph_and_shrinks_what_was_not(tmp_path):
    settings = {"seed": 1, "graphs": 20, "focus": ("concat",), "minimize": False}
    first = campaign_without_ray(tmp_path, "canary:error", **settings)
    assert Journal.resumed(Corpus(tmp_path), {}).is_spent
    journal = Journal.resumed(Corpus(tmp_path), {"graphs": 5, "minimize": True})
    assert (journal.graphs_left, journal.settings.focus) == (5, ("concat",))
    assert EveryMode(journal.settings, 5, journal.run).take(Ready("cpu", ()), (), 0, 1).indices.start > 10**9
    assert run_without_ray(tmp_path, journal).graphs == 5
    assert {one.id for one in Corpus(tmp_path).findings() if one.stage == "shrunk"} == first.findings != set()
    [row] = json_lines(misfuse("status", "--json", "--corpus", tmp_path))
    assert (row["state"], row["graphs"], row["run"], row["buckets"]) == ("finished", 25, 1, 1)


def test_resuming_takes_no_interpreter_from_a_strangers_corpus(tmp_path, monkeypatch):
    builds = {"mine": sys.executable}
    campaign_without_ray(tmp_path / "corpus", "canary@mine:clean", seed=1, graphs=1, builds=builds)
    assert Journal.resumed(Corpus(tmp_path / "corpus"), {}).settings.builds == builds
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "another user's"))
    with pytest.raises(InputError, match="give it again with --build"):
        Journal.resumed(Corpus(tmp_path / "corpus"), {})
    assert Journal.resumed(Corpus(tmp_path / "corpus"), {"builds": builds}).run == 1


def test_gpu_nodes_share_their_gpus_and_cpu_nodes_their_cores():
    nodes = [Machine("a", "a", cpus=16, gpus=2, memory=2**40), Machine("b", "b", cpus=3, gpus=0, memory=2**40)]

    def placed(**settings):
        slots = slots_for(nodes, Settings(seed=0, **{"targets": ["torch"], **settings}), ())
        return Counter((slot.node.id, slot.gpu_share) for slot in slots)

    assert placed() == {("a", 0.25): 8, ("a", 0): 8, ("b", 0): 3}
    assert placed(workers=12) == {("a", 0.25): 8, ("a", 0): 1, ("b", 0): 3}
    assert placed(graphs=100) == placed(targets=["torch:cuda_graphs"]) == {("a", 0.25): 8, ("b", 0): 3}
    assert placed(device="cuda", workers_per_gpu=3) == {("a", 0.333): 6}
    assert placed(device="cpu", workers=4) == {("a", 0): 2, ("b", 0): 2}


@pytest.mark.parametrize("workers", [3, 8, 9, 12, 17, 32, 40])
def test_the_shares_of_a_nodes_workers_leave_no_gpu_idle(workers):
    node = Machine("a", "a", cpus=64, gpus=8, memory=2**40)
    slots = slots_for([node], Settings(seed=0, targets=["torch"], workers=workers), ())
    assert len(slots) <= workers
    assert sum(slot.gpu_share for slot in slots) == pytest.approx(min(workers, 8), abs=0.01)


def test_a_worker_on_a_gpu_is_given_more_memory():
    node = Machine("a", "a", cpus=64, gpus=1, memory=9 * 2**30)
    counts = [len(slots_for([node], Settings(seed=0, targets=["torch"], device=on), ())) for on in ("cpu", "cuda")]
    assert counts == [6, 2]


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("10m", 600), ("1h30m", 5400), (" 1.5S ", 1.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
