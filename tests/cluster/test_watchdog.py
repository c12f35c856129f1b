"""A worker that is suspended or stuck is named and replaced, and one that waits for another process is left alone."""

import pytest

from cluster import local
from cluster.campaign import progress_of, run_campaign
from cluster.journal import Journal
from cluster.settings.model import Settings
from corpus.store.corpus import Corpus
from tests.support.helpers import json_lines, misfuse

# This runs as a worker's process starts. Only the first worker to reach its graphs meets the fault.
PLANT = """
import os, signal, sys, threading
sys.path[0] = {packages!r}
from cluster.worker.search import Search
graphs = Search.graphs
def faulty(search, job, examiner, mode):
    if not os.path.exists({marker!r}):
        open({marker!r}, "w").close()
        {fault}
    return graphs(search, job, examiner, mode)
Search.graphs = faulty
"""
SLOW_PROGRAM = (
    "from oracles.selftest import control_graph;"
    "examiner.session.run(control_graph(), mode, addition='\\nimport time; time.sleep(5)')"
)


@pytest.mark.parametrize(
    ("fault", "trouble"),
    [
        ("os.kill(os.getpid(), signal.SIGSTOP)", "worker 1 did not answer for 2 seconds, and was replaced"),
        ("threading.Event().wait()", "worker 1 was stuck in misfuse's own code for 4 seconds, and was replaced"),
        (SLOW_PROGRAM, None),
    ],
    ids=["suspended", "stuck", "slow compile"],
)
def test_a_campaign_of_some_graphs_ends_whatever_its_worker_does(fault, trouble, tmp_path, monkeypatch):
    plant = PLANT.format(packages=local.PACKAGES_FOLDER, marker=str(tmp_path / "met"), fault=fault)
    monkeypatch.setattr(local, "_START", plant + local._START)
    monkeypatch.setattr(local, "_CLOSE_SECONDS", 0.2)
    for name, seconds in {"CHECK_EVERY": 0.2, "REPORT": 0.1, "SILENT": 2}.items():
        monkeypatch.setattr(f"cluster.supervisor.{name}_SECONDS", seconds)

    def watch(_):
        # A worker's imports may take long on a busy machine, so the short limit holds only while the fault is met.
        is_at_fault = (tmp_path / "met").exists() and not progress.internal_errors
        monkeypatch.setattr("cluster.supervisor.STUCK_SECONDS", 4 if is_at_fault else 600)

    settings = Settings.checked(seed=1, targets=["canary:clean"], graphs=2, workers=1, ray=False, focus=["tanh"])
    journal = Journal.new(settings)
    progress = progress_of(journal, Corpus.for_writing(tmp_path / "corpus"))
    run_campaign(journal, progress, watch)
    assert (tmp_path / "met").exists()
    assert (progress.graphs, list(progress.internal_errors)) == (2, [trouble] if trouble else [])
    [worker] = json_lines(misfuse("status", "--workers", "--json", "--corpus", tmp_path / "corpus"))
    assert (worker["state"], worker["restarts"], worker["runs"]) == ("ended", 1 if trouble else 0, 4)
    assert worker["last_error"] == (trouble and trouble.removesuffix(", and was replaced"))


def test_a_campaign_whose_only_worker_stalls_until_the_end_fails(tmp_path, monkeypatch):
    fault = "threading.Event().wait()"
    plant = PLANT.format(packages=local.PACKAGES_FOLDER, marker=str(tmp_path / "met"), fault=fault)
    monkeypatch.setattr(local, "_START", plant + local._START)
    monkeypatch.setattr(local, "_CLOSE_SECONDS", 0.2)
    monkeypatch.setattr("cluster.coordinator.Coordinator._is_going", lambda _: not (tmp_path / "met").exists())
    monkeypatch.setattr("cluster.coordinator.Coordinator._fuzzing_workers", lambda _: [0])
    monkeypatch.setattr("tests.support.helpers._run_on_one_worker", run_campaign)
    corpus = ["--corpus", tmp_path / "corpus"]
    done = misfuse("run", "-t", "canary:clean", "--time", "1h", "--workers", "1", "--no-ray", *corpus)
    assert (done.returncode, "did not finish its graphs in time" in done.stderr) == (3, True)
    [campaign], [worker] = (json_lines(misfuse("status", *flags, "--json", *corpus)) for flags in ([], ["--workers"]))
    assert (campaign["state"], worker["state"]) == ("failed", "lost")
    assert "did not finish its graphs in time" in campaign["reason"]
    assert "did not finish its graphs in time" in worker["last_error"]
