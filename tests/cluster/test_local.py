"""Campaigns without Ray, and what a worker on a GPU does with a framework that does not work there."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import COMMAND, ROOT, json_lines, misfuse_process, plugin_site, survivors, wait_for

PACKAGES = ("misfuse", "cluster", "corpus", "oracles", "mutators", "fuzzer")


def test_an_uninstalled_checkout_runs_without_ray_or_uv(tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, checkout / package)
    site.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.partition("-")[0] not in ("ray", "uv", "tomli_w", "hypothesis", "pip", "misfuse"):
            (site / path.name).symlink_to(path)

    def run(*arguments):
        command, environment = [sys.executable, "-S", "-m", "misfuse", "run", *arguments], {"PYTHONPATH": str(site)}
        environment |= {"PATH": os.defpath, "MISFUSE_CACHE": str(tmp_path / "cache")}
        return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    assert "add --no-ray" in run("-t", "canary").stderr
    assert "no uv here to install it: pip install jax==" in run("-t", "jax", "--no-ray").stderr
    done = run("-t", "canary:error", "--focus", "concat", "--graphs", "20", "--seed", "1", "--no-ray", "--json")
    assert done.returncode == 0, done.stderr
    summary = json_lines(done)[-1]
    assert (summary["graphs"], summary["buckets"], summary["unshrunk"], summary["troubles"]) == (20, 1, 0, 0)


def test_a_worker_that_dies_is_replaced_and_all_end_with_their_driver(tmp_path):
    command = [*COMMAND, "run", "-t", "canary:clean", "--no-ray", "--workers", "1", "--corpus", tmp_path]
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as driver:

        def worker_with_runner():
            with suppress(psutil.NoSuchProcess):
                return next((worker for worker in driver.children() if len(worker.children(recursive=True)) > 1), None)

        try:
            first = wait_for(worker_with_runner)
            family = first.children(recursive=True)
            first.send_signal(signal.SIGKILL)
            wait_for(lambda: worker_with_runner() not in (None, first))
            family += driver.children(recursive=True)
        finally:
            driver.kill()
    assert not survivors(family)


@pytest.fixture
def on_gpus(tmp_path):
    """Runs a campaign on a machine whose nvidia-smi lists three GPUs."""
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\n[ "$1" = -L ] && printf "GPU 0\\nGPU 1\\nGPU 2\\n"')
    (tmp_path / "nvidia-smi").chmod(0o755)
    names = {"probe": "FRAMEWORK", "unloadable": "UNLOADABLE", "cpu_build": "CPU_BUILD"}
    entry_points = {name: f"probe_plugin:{value}" for name, value in names.items()}
    site = plugin_site(tmp_path, entry_points, ROOT / "tests" / "support" / "probe_plugin.py")
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PROBE_LOG": str(tmp_path / "log"), "PROBE_NODE": "a"}

    def run(*arguments, **variables):
        flags = ["--no-ray", "--graphs", 8, "--seed", 1, "--json"]
        done = misfuse_process("run", *flags, *arguments, cwd=tmp_path, env={**site, **environment, **variables})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_workers_are_pinned_to_the_visible_gpus_and_a_broken_one_is_retired(on_gpus, tmp_path):
    summary = on_gpus("-t", "probe", "--workers", 2, CUDA_VISIBLE_DEVICES="4,5", PROBE_BROKEN="5")
    seen = {tuple(line.split()[2:4]) for line in (tmp_path / "log").read_text().splitlines()}
    assert seen == {("cuda", "'4'"), ("cuda", "'5'"), ("cpu", "''")}
    assert ["Retired GPU 5" in notice for notice in summary["notices"]] == [True]
    assert (summary["graphs"], summary["buckets"]) == (8, 0)


def test_a_broken_install_costs_only_its_own_framework(on_gpus):
    summary = on_gpus("-t", "unloadable", "-t", "cpu_build", "-t", "probe", "--workers", 1, "--device", "cuda")
    unloadable, cpu_build = summary["notices"]
    assert unloadable.startswith("Leaving out unloadable") and "libcudnn.so.8" in unloadable
    assert cpu_build.startswith("Leaving out cpu_build") and "not compiled with CUDA" in cpu_build
    assert summary["graphs"] == 8


def test_under_auto_a_cpu_build_runs_on_the_cpu_and_says_so(on_gpus, tmp_path):
    summary = on_gpus("-t", "cpu_build", "--workers", 1)
    assert [notice.partition(",")[0] for notice in summary["notices"]] == ["Running cpu_build on the CPU"]
    assert {line.split()[2] for line in (tmp_path / "log").read_text().splitlines()} == {"cpu"}
    assert summary["graphs"] == 8


def test_no_ray_goes_with_no_address(tmp_path):
    done = misfuse_process("run", "-t", "canary", "--no-ray", "--address", "auto", cwd=tmp_path)
    assert (done.returncode, "cannot go with --address" in done.stderr) == (2, True)
