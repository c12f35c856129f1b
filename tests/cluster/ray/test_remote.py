"""Campaigns on a real Ray cluster of several nodes, all on loopback."""

import json
import os
import subprocess
import sys
import urllib.request
from collections import defaultdict
from contextlib import suppress

import pytest

from corpus.store.corpus import Corpus
from tests.support.helpers import COMMAND, ROOT, json_lines, misfuse, misfuse_process, plugin_site, survivors, wait_for
from tests.support.loopback import START_NODE, Cluster

pytestmark = pytest.mark.ray


def run_on(cluster, *arguments):
    return misfuse_process(*arguments, env=cluster.environment, cwd=cluster.home)


def status(corpus):
    done = misfuse("status", "--json", "--corpus", corpus)
    return (json_lines(done) or [{}])[-1]


def test_each_runner_sees_only_its_own_device_and_a_broken_one_is_retired(tmp_path):
    site = plugin_site(tmp_path, {"probe": "probe_plugin:FRAMEWORK"}, ROOT / "tests" / "support" / "probe_plugin.py")
    with Cluster(**site, PROBE_LOG=str(tmp_path / "log")) as cluster:
        cluster.add_node(1, PROBE_NODE="c", CUDA_VISIBLE_DEVICES="7")
        refused = run_on(cluster, "run", "-t", "probe", "--address", cluster.address, "--device", "cuda")
        assert (refused.returncode, "the Ray cluster has none" in refused.stderr) == (2, True)
        cluster.add_node(4, gpus=2, PROBE_NODE="a")
        cluster.add_node(2, gpus=2, PROBE_NODE="b", CUDA_VISIBLE_DEVICES="4,5", PROBE_BROKEN="5")
        command = [*COMMAND, "run", "-t", "probe", "--address", cluster.address, "--workers-per-gpu", "2", "--json"]
        notes, options = tmp_path / "notes", {"env": cluster.environment, "cwd": tmp_path, "stdout": subprocess.PIPE}
        with notes.open("w") as stderr, subprocess.Popen(command, **options, stderr=stderr) as campaign:
            try:
                wait_for(lambda: status(tmp_path / "misfuse-corpus").get("workers") == 6, 180)
                wait_for(lambda: "Retired" in notes.read_text())
                wait_for(lambda: status(tmp_path / "misfuse-corpus")["graphs"])
                # A worker starts its runners on first use, so a graph from one says nothing about the others.
                wait_for(lambda: has_heard_from_all(sightings(tmp_path)))
            finally:
                campaign.terminate()
            summary = json.loads(campaign.communicate()[0].splitlines()[-1])
    on_gpus = {where: runners for where, runners in sightings(tmp_path).items() if where[1] != "''"}
    assert on_gpus.keys() == {("a", "'0'"), ("a", "'1'"), ("b", "'4'"), ("b", "'5'")}
    assert [share for _, _, share in on_gpus["a", "'0'"]] == ["0.4", "0.4"]  # two workers, each held to its part
    assert {device for _, device, _ in sightings(tmp_path)["c", "''"]} == {"cpu"}
    assert {device for _, device, _ in sightings(tmp_path)["a", "''"]} == {"cpu"}  # for comparison with the GPU
    assert ["GPU 5" in notice for notice in summary["notices"]] == [True]
    assert (summary["buckets"], summary["graphs"] > 0) == (0, True)


def has_heard_from_all(seen):
    workers_on_gpus = {worker for where in seen for worker, device, _ in seen[where] if device == "cuda"}
    return len(workers_on_gpus) >= 6 and seen["c", "''"] and seen["a", "''"]


def sightings(folder):
    """By node and visible devices: the runners' worker, their device and their share of its memory."""
    seen = defaultdict(set)
    for node, worker, device, visible, share in map(str.split, (folder / "log").read_text().splitlines()):
        seen[node, visible].add((worker, device, share))
    return seen


def test_a_campaign_outlives_a_node_and_its_driver_and_uses_a_node_that_joins(tmp_path):
    with Cluster() as cluster:
        first = cluster.add_node(1)
        missing = run_on(cluster, "run", "-t", "canary@x", "--build", "x=/no/python", "--address", cluster.address)
        assert (missing.returncode, "on node" in missing.stderr) == (2, True)
        arguments = ["run", "-t", "canary:error", "--focus", "concat", "--time", "10m", "--corpus", tmp_path, "--json"]
        command = [*COMMAND, *arguments, "--address", cluster.address]
        with subprocess.Popen(command, env=cluster.environment, stdout=subprocess.PIPE) as driver:
            try:
                reported = json.loads(driver.stdout.readline())
                cluster.kill_node(first)
                wait_for(lambda: status(tmp_path)["troubles"])
                before = status(tmp_path)["graphs"]
                cluster.add_node(1)
                wait_for(lambda: status(tmp_path)["graphs"] > before)
                workers = cluster.processes("child/start.py", "ray::Actor")
            finally:
                driver.kill()
            assert all(json.loads(line)["event"] == "finding" for line in driver.stdout)
        assert workers
        assert not survivors(workers)
        before = status(tmp_path)["graphs"]
        resumed = run_on(cluster, "run", "--resume", "--graphs", 10, "--corpus", tmp_path)
        assert resumed.returncode == 0, resumed.stderr
        assert status(tmp_path)["graphs"] == before + 10
    assert [one.stage for one in Corpus(tmp_path).findings([reported["id"]])] == ["confirmed", "shrunk"]


@pytest.mark.slow
def test_a_submitted_campaign_fills_a_corpus_that_replays_without_ray(tmp_path):
    corpus = tmp_path / "corpus"
    with Cluster(jobs=True) as cluster:
        cluster.add_node(1)
        arguments = ("-t", "canary:error", "--focus", "concat", "--corpus", corpus, "--address", cluster.dashboard)
        stranger = misfuse_process("submit", *arguments, env={**cluster.environment, "RAY_AUTH_TOKEN": "0" * 64})
        assert (stranger.returncode, "token" in stranger.stderr) == (2, True)
        submitted = run_on(cluster, "submit", *arguments, "--json")
        assert submitted.returncode == 0, submitted.stderr
        wait_for(lambda: list(corpus.glob("findings/*-shrunk.parquet")))
        wait_for(lambda: "misfuse_verdicts" in metrics(cluster))
        assert cluster.stays_on_loopback()
        assert run_on(cluster, "stop", json_lines(submitted)[0]["job"], "--address", cluster.dashboard).returncode == 0
        wait_for(lambda: status(corpus)["state"] == "stopped")
        assert not survivors(cluster.processes("child/start.py"))
    (tmp_path / "ray.py").write_text("raise ImportError('there is no Ray here')")
    without_ray = {"PYTHONPATH": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", "import ray"], env={**os.environ, **without_ray}).returncode
    replayed = misfuse_process("replay", "--all", "--corpus", corpus, "-t", "canary:error", "--json", env=without_ray)
    assert replayed.returncode == 1
    assert [row["change"] for row in json_lines(replayed) if row["verdict"] == "error"] == ["still-failing"]


def metrics(cluster):
    direct, text = urllib.request.build_opener(urllib.request.ProxyHandler({})), ""
    direct.addheaders = [("Authorization", f"Bearer {cluster.environment['RAY_AUTH_TOKEN']}")]
    for port in cluster.metrics_ports:
        with suppress(OSError):
            text += direct.open(f"http://127.0.0.1:{port}", timeout=5).read().decode()
    return text


@pytest.mark.parametrize("address", ["ray://127.0.0.1:1", "nowhere"])
def test_an_address_of_the_wrong_kind_is_refused(address, tmp_path):
    done = misfuse_process("run", "-t", "canary", "--address", address, cwd=tmp_path)
    assert (done.returncode, address in done.stderr.splitlines()[-1]) == (2, True)


def test_the_example_script_joins_with_flags_that_ray_takes(tmp_path):
    """Ray parses them, and starts nothing."""
    parse = "from ray.scripts.scripts import start; import sys; print(start.make_context('', sys.argv[2:]).params)"
    (tmp_path / "ray").write_text(f"#!{sys.executable}\n{parse}\n")
    (tmp_path / "ray").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "RAY_AUTH_TOKEN": "secret"}
    done = subprocess.run([START_NODE, "10.0.0.1:6379", "10.0.0.2"], env=environment, capture_output=True, text=True)
    assert "'address': '10.0.0.1:6379'" in done.stdout
    assert "'node_ip_address': '10.0.0.2'" in done.stdout
