"""A machine with a GPU, and with more cores than that GPU's workers need."""

import pytest

from cluster.jobs import TargetModes
from cluster.messages import Ready
from cluster.schedule import schedules_for
from cluster.settings.model import Settings
from corpus.store.corpus import Corpus
from tests.support.helpers import ROOT, json_lines, misfuse_process, plugin_site
from tests.support.stand_in_gpu import with_nvidia_smi

ONE_WORKER_EACH = ["--no-ray", "--workers", 2, "--workers-per-gpu", 1, "--seed", 1, "--json"]


@pytest.fixture
def machine(tmp_path):
    """Gives the environment of a machine that has one GPU, and the canary that can use it."""
    site = plugin_site(tmp_path, {"canary_gpu": "canary_gpu:FRAMEWORK"}, ROOT / "tests" / "support" / "canary_gpu.py")
    return {**site, "PATH": with_nvidia_smi(tmp_path)}


def test_spare_cores_fuzz_the_cpu_and_the_summary_says_what_ran_where(machine, tmp_path):
    flags = ["-t", "canary_gpu:asserting", "--focus", "cos", "--no-minimize", *ONE_WORKER_EACH]
    for seconds in (3, 12, 60):  # on a busy machine, one worker may start much later than the other
        done = misfuse_process("run", *flags, "--time", seconds, cwd=tmp_path, env=machine)
        if len(json_lines(done)[-1]["devices"]) == 2:
            break
    assert "Starting 1 worker on cuda and 1 worker on cpu" in done.stderr
    assert set(json_lines(done)[-1]["devices"]) == {"cpu", "cuda"}
    assert "Checked on cpu: canary_gpu:asserting" in done.stderr and "Checked on cuda: canary_gpu" in done.stderr
    assert {finding.device for finding in Corpus(tmp_path / "misfuse-corpus").findings()} == {"cuda"}


def test_a_gate_does_not_pass_on_the_cpu_alone_once_its_gpu_is_retired(machine, tmp_path):
    flags = ["-t", "canary_gpu:clean", "--time", "2s", "--fail-on-new", *ONE_WORKER_EACH]
    done = misfuse_process("run", *flags, cwd=tmp_path, env={**machine, "CANARY_GPU_IS_BROKEN": "1"})
    assert (done.returncode, "no graph was judged on a GPU" in done.stderr) == (4, True), done.stderr


def test_the_cpus_workers_do_not_use_up_the_gpus_share_of_a_mode():
    schedules = schedules_for(Settings(seed=0, targets=["torch"]), None, 0)
    offered = (TargetModes(0, ("eager", "inductor", "cuda_graphs")),)
    on_cpu = [schedules["cpu"].take(Ready("cpu", (TargetModes(0, ("inductor",)),)), (), 0, 2) for _ in range(20)]
    on_gpu = schedules["cuda"].take(Ready("cuda", offered), (), 0, 2)
    assert on_gpu.targets[0].modes == ("inductor",)
    assert not any(set(on_gpu.indices) & set(job.indices) for job in on_cpu)
