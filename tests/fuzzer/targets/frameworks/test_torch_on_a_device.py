"""PyTorch's whole device path, on a stand-in for a GPU that really computes."""

import os
import subprocess
from dataclasses import replace
from unittest import mock

import pytest

from corpus.export.snippet import NoSnippet, snippet_of
from corpus.export.snippet.draft import SnippetWriter
from fuzzer.graph.types import GraphError
from fuzzer.targets.native.shadows import shadow_runs
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed
from oracles.conformance import ConformanceRun
from oracles.conformance.precision import settings_checks
from oracles.examiner import Examiner
from oracles.selftest import self_test, self_test_reference
from tests.support.helpers import findings_of, json_lines, misfuse, run_script
from tests.support.stand_in_gpu import stand_in_python, with_nvidia_smi

pytestmark = pytest.mark.frameworks
X = 'x = input((3, 5), "float32", seed=1)\n'


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The stand-in's interpreter, whose device doubles every sinh."""
    folder = tmp_path_factory.mktemp("gpu")
    with mock.patch.dict(os.environ, PATH=with_nvidia_smi(folder), STAND_IN_DOUBLES="aten::sinh"):
        yield stand_in_python(folder)


@pytest.fixture(scope="module")
def gpu(python):
    with Session(Installed("torch", mode_names=("aot_eager",), python=python, device="cuda")) as session:
        yield Examiner(session)


def verdict_of(gpu, text, mode="aot_eager"):
    judgement = gpu.examine(gpu.parse(text), gpu.framework.mode_named(mode)).judgement
    return judgement.verdict if judgement.passed else f"{judgement.verdict}: {judgement.detail}"


def test_torch_passes_its_self_tests_there(gpu):
    self_test(gpu, gpu.baseline)
    self_test_reference(gpu)
    assert verdict_of(gpu, f"{X}output(torch.ones(3))", "eager").startswith("unsupported: torch runs this on the CPU")


@pytest.mark.parametrize(
    "calls",
    [
        "values, indices = torch.sort(x)\noutput(values, indices)",
        "total = torch.Tensor.item(torch.sum(x))\noutput(total)",
        "y = torch.tanh(x) * torch.ones(5, device=DEVICE)\noutput(y, grad(y, x))",
    ],
)
def test_torch_calls_with_any_kind_of_result_get_a_verdict(gpu, calls):
    assert verdict_of(gpu, X + calls) == "ok"


def test_torch_atomic_adds_are_not_taken_for_unwritten_memory(gpu):
    adding = """terms = input((300, 5), "float32", seed=2)
rows = input((300,), "int64", values=0)
output(torch.index_add(x, 0, rows, terms))"""
    graph = gpu.parse(X + adding)
    runs = [call[0].tobytes() for _ in range(2) for call in gpu.session.run(graph, gpu.baseline).calls]
    assert len(set(runs)) > 1
    assert verdict_of(gpu, X + adding) == "ok"
    assert "memory that nothing wrote" in verdict_of(gpu, f"{X}output(torch.empty_like(x))", "eager")


def test_torch_refuses_a_bad_index_and_the_next_graph_is_unharmed(gpu):
    taking = X + 'rows = input((1,), "int64", values={})\noutput(torch.index_select(x, 0, rows))'
    with pytest.raises(GraphError, match="device-side assert"):
        gpu.parse(taking.format(7))
    reference = gpu.reference(gpu.parse(taking.format(1) + '\nagain(rows=input((1,), "int64", values=7))'))
    good, bad = map(reference.why_not_worth_running, range(2))
    assert (good, "out of range" in bad, reference.failure) == ("", True, "")


def test_torch_shadows_outlive_noise_that_a_kernel_asserts_on(gpu, monkeypatch):
    """Noise pushes a probability above 1. Without the shadows, one rounding in the result would be a finding."""
    loss = """p = input((3,), "float32", values=[0.99999994, 0.5, 0.25])
target = input((3,), "float32", values=[1, 0.3, 0.6])
output(torch.nn.functional.binary_cross_entropy(p, target))"""
    run = gpu.run_baseline(gpu.parse(loss))
    shadows = shadow_runs(gpu.session, run.graph, run.mode, 0, "noisy", range(8))
    assert (len(shadows.runs), shadows.failure) == (8, "")
    with monkeypatch.context() as unguarded:
        unguarded.setattr(Session, "run_guarded", Session.run)
        assert "device-side assert" in shadow_runs(gpu.session, run.graph, run.mode, 0, "noisy", range(8)).failure
    rounded = [[(output * (1 + 3e-7)).astype("float32"), *inputs] for output, *inputs in run.outcome.calls]
    assert gpu.judged(run, run.mode, replace(run.outcome, calls=rounded)).judgement.passed


def test_torch_convolution_would_be_a_finding_with_tf32_left_on(gpu):
    graph = dict(settings_checks())["no TF32 in conv2d"]
    by_default = "import os\nos.environ['NVIDIA_TF32_OVERRIDE'] = '1'\ntorch.backends.cudnn.allow_tf32 = True"
    modes = [gpu.framework.mode_named("aot_eager").with_setup(setup) for setup in ("", by_default)]
    assert [gpu.examine(graph, mode).judgement.verdict for mode in modes] == ["ok", "wrong-value"]


@pytest.fixture(scope="module")
def finding(gpu):
    return findings_of(gpu, gpu.parse(f"{X}output(sinh(x * 2) + 1)"), "eager")[-1]


def test_torch_finding_from_a_device_is_exported_with_its_settings(gpu, python, finding, tmp_path):
    assert (finding.verdict, finding.device, finding.blame.on_cpu) == ("wrong-value", "cuda", "ok")
    assert run_script(finding, tmp_path, python).returncode == 1
    text = snippet_of(finding, gpu.framework, gpu.baseline, python).text
    assert ".cuda()" in text and "allow_tf32 = False" in text and "NVIDIA_TF32_OVERRIDE" in text
    mended = {**os.environ, "STAND_IN_DOUBLES": ""}
    assert subprocess.run([python, "-c", text], env=mended, capture_output=True).returncode == 0


def test_torch_snippet_that_fails_on_a_right_value_is_not_offered(gpu, python, finding, monkeypatch):
    monkeypatch.setenv("STAND_IN_DOUBLES", "")
    monkeypatch.setattr(SnippetWriter, "_assertion", lambda *_: "assert False")
    with pytest.raises(NoSnippet, match="does not fail here"):
        snippet_of(finding, gpu.framework, gpu.baseline, python)


def test_torch_doctor_finds_the_devices_fault_and_names_what_only_the_cpu_can_check(gpu, monkeypatch):
    monkeypatch.setattr("oracles.conformance.OPS", ["sinh"])
    monkeypatch.setattr("oracles.conformance.rounding_checks", list)
    calls = {"sort": "torch.sort(x)[0]", "random": "torch.rand_like(x)", "mixed": "torch.add(x, torch.ones(5))"}
    entries = {name: [f"{X}output({call})"] for name, call in calls.items()}
    run = ConformanceRun(gpu, mock.Mock(entries=lambda: entries))
    run.find_main_mode()
    run.check_the_rest()
    assert {failure["check"].partition(":")[0] for failure in run.found.failures} == {"sinh"}
    assert [one["what"] for one in run.found.unchecked] == ["mixed, which can be checked on the CPU"]
    assert (run.found.reached["catalogue entries"], run.found.not_reached) == (3, 0)


SAVING = """import torch
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(2, device=x.device)
torch.export.save(torch.export.export(Net(3, 2).cuda(), (torch.randn(4, 3).cuda(),)), "net.pt2")
"""


@pytest.mark.slow
def test_torch_model_that_was_saved_on_a_device_is_checked_there(python, tmp_path):
    subprocess.run([python, "-c", SAVING], cwd=tmp_path, check=True)
    flags = ["-t", "torch@gpu:aot_eager", "--build", f"gpu={python}", "--no-gradients", "--json"]
    done = misfuse("replay", "net.pt2", *flags, cwd=tmp_path)
    assert (done.returncode, [row["verdict"] for row in json_lines(done)]) == (0, ["ok", "ok"]), done.stderr
