"""What misfuse does for a GPU, as far as that shows without one."""

import re
from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from corpus.export.snippet.draft import SnippetWriter
from fuzzer.errors import InputError, NoDevice
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit, environment_of
from fuzzer.targets.emit.script import Script
from fuzzer.targets.framework import CudaSupport
from fuzzer.targets.frameworks import find_framework, real_frameworks
from fuzzer.targets.mode import Execution
from fuzzer.targets.run.outcome import outcome_of
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, find_mode, install_for, parse_target
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles.examiner import Examiner
from oracles.investigate.confirm import confirm
from oracles.selftest import control_graph, self_test
from tests.support.helpers import fault_graph, with_x

ON_GPUS = [framework for framework in real_frameworks() if "cuda" in framework.baseline.devices]


@pytest.fixture
def canary_on_gpu(monkeypatch):
    """From fields of the framework, and fields of its modes by their names, to an examiner."""
    sessions = []

    def examiner(modes=None, **fields):
        canary = find_framework("canary")
        changed = [replace(mode, devices=("cpu", "cuda"), **(modes or {}).get(mode.name, {})) for mode in canary.modes]
        framework = replace(canary, **{"has_cuda": "True", "modes": tuple(changed), **fields})
        monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: framework)
        sessions.append(Session(install_for(parse_target("canary"), {}, "cuda")))
        return Examiner(sessions[-1])

    yield examiner
    for session in sessions:
        session.close()


def test_results_from_the_cpu_do_not_pass_as_a_gpus(canary_on_gpu):
    examiner = canary_on_gpu(cuda=CudaSupport(is_on_gpu="tensor.dtype == 'float64'"))
    on_gpu, on_cpu = (with_x(f'output(astype(x, "{dtype}"))') for dtype in ("float64", "float16"))
    assert [examiner.run_baseline(graph).judgement.verdict for graph in (on_gpu, on_cpu)] == ["ok", "unsupported"]
    with pytest.raises(InputError, match="runs this on the CPU instead"):
        self_test(examiner, examiner.baseline)


def test_a_framework_that_sees_no_gpu_gives_its_own_reason(canary_on_gpu):
    examiner = canary_on_gpu(has_cuda="__import__('ctypes').CDLL('libcudart.so.99')", cuda=CudaSupport(needs="CUDA 99"))
    with pytest.raises(NoDevice, match=r"libcudart.so.99: cannot open.* It needs CUDA 99"):
        examiner.session.check_device()


def test_only_an_error_that_is_no_refusal_costs_a_new_runner(canary_on_gpu):
    session = canary_on_gpu().session

    def runner_after(error):
        session.run(control_graph(), session.framework.baseline, addition=f"\ndef run(calls): raise {error}")
        return session.run(
            control_graph(), session.framework.baseline, addition="\nimport os\nANSWER = os.getpid()"
        ).answer

    assert runner_after("NotImplementedError") == runner_after("NotImplementedError") != runner_after("RuntimeError")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuModuleLoadData failed with error: CUDA_ERROR_OUT_OF_MEMORY",
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "Available memory of 100 is smaller than requested bytes of 256",
        "Failed to allocate memory for requested buffer of size 256",
    ],
)
def test_a_full_gpu_is_no_finding(message, canary):
    target = Installed("torch", python="", device="cuda")
    reply = {
        "error": f"RuntimeError: {message}",
        "traceback": "",
        "line": None,
        "functions": [],
        "raised_by_program": 0,
    }
    runners, reply = canary.session.start(canary.baseline), {**reply, "error_numbers": []}
    outcome = outcome_of(target, runners, reply, iter(()), Script("", {}), find_mode(target.framework, "inductor"))
    assert outcome.status == "aborted"


@pytest.mark.parametrize("framework", ON_GPUS, ids=lambda framework: framework.name)
def test_every_program_for_a_gpu_is_without_tf32_and_can_prove_its_device(framework):
    assert environment_of(framework, framework.baseline, "cuda")["NVIDIA_TF32_OVERRIDE"] == "0"
    source = emit(control_graph(), framework, framework.baseline, "cuda").source
    compile(source, "program", "exec")
    assert framework.cuda.is_on_gpu or "no output was computed on the GPU" in source


@pytest.mark.parametrize(
    ("name", "setting"),
    [("torch", "allow_tf32 = False"), ("jax", '"highest"'), ("tensorflow", "tensor_float_32_execution(False)")],
)
def test_a_snippet_from_a_gpu_turns_off_tf32_in_the_framework_too(name, setting, planted_findings):
    """NVIDIA's variable does not reach the matmuls that a compiler generates itself."""
    framework, finding = find_framework(name), replace(planted_findings("error")[-1], device="cuda")
    writer = SnippetWriter(finding, framework, framework.idiom, framework.baseline, is_plain=True, has_eager=False)
    assert setting in writer.text()


def test_a_cpu_wheel_does_not_satisfy_a_cuda_environment():
    wanted = Requirement(find_framework("torch").requirements("2.13.0", "cuda")[0]).specifier
    assert [version in wanted for version in ("2.13.0", "2.13.0+cu130", "2.13.0+cpu")] == [True, True, False]


REUSING_ITS_BUFFERS = """
class Doubling(torch.autograd.Function):
    buffer = torch.zeros(3, 5)
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, dy: Doubling.buffer.copy_(dy * 2))

torch.compile = lambda *_, **__: lambda x, dy: [Doubling.apply(x)]
"""


@pytest.mark.frameworks
def test_cuda_graphs_keep_the_gradients_of_earlier_calls(torch):
    graph = with_x("""dy = input((3, 5), "float32", seed=2)
output(grad(x * 2, x, dy))
again(dy=input((3, 5), "float32", seed=3))""")
    mode = replace(find_mode(torch.framework, "cuda_graphs"), execution=Execution(timeout=180))
    with_options = mode.with_options({"epilogue_fusion": False})
    uncopied = replace(mode, build=replace(mode.build, wrapper=""))
    verdicts = [
        torch.examine(graph, one.with_setup(REUSING_ITS_BUFFERS)).judgement.verdict
        for one in (mode, with_options, uncopied)
    ]
    assert verdicts == ["ok", "ok", "wrong-gradient"]
    skipping = "torch._dynamo.utils.counters['inductor'].update(['cudagraph_skips'])"
    skipped = mode.with_setup(f"torch.compile = lambda f, **_: lambda *xs: {skipping} or f(*xs)")
    assert "made no CUDA graph" in str(torch.examine(graph, skipped).judgement.unchecked[0])
    assert "writes to an input" in mode.why_refused(with_x("x += 1\noutput(x * 2)"))


def legacy_mxnet_text(graph):
    mxnet = find_framework("mxnet")
    try:
        return emit(graph, mxnet, find_mode(mxnet, "legacy_hybridized"), "cuda").source
    except Unsupported:
        return ""


def test_mxnets_slices_have_a_step_only_where_they_need_one():
    assert "F.slice(x, begin=(None, None), end=(None, -1))" in legacy_mxnet_text(with_x("output(x[..., :-1] * 2)"))
    assert "step=(None, 2)" in legacy_mxnet_text(with_x("output(x[..., ::2] * 2)"))


def test_campaigns_give_mxnets_fuser_slices_with_a_negative_axis_and_stop():
    """A slice is fused into the elementwise op that reads it, if that does not broadcast."""
    fusable = (
        r"(\w+) = F\.slice_axis\(\w+, axis=-\d, begin=-?\d+, end=-\d\)(?s:.*)\n +\w+ = (\1 [-+*/] |\S+ [-+*/] \1\n)"
    )
    graphs = (graph_at(0, at, Options(dtypes=("float32",), gradients=False)) for at in range(10_000))
    sliced = (graph for graph in graphs if any(node.op == "slice_axis" for node in graph.nodes))
    assert any(re.search(fusable, legacy_mxnet_text(graph)) for graph in sliced)


@pytest.mark.parametrize(
    ("fault", "real", "stored_in"),
    [("slice_fusion", "clean", None), ("slice_fusion", "also_wrong", "clean"), ("error", "clean", "error")],
)
def test_a_gpu_has_the_last_word_on_interpreted_values(canary_on_gpu, fault, real, stored_in):
    faulty = find_mode(find_framework("canary"), fault)
    modes = {
        fault: {"execution": Execution(interprets="clean")},
        "clean": {} if real == "clean" else {"override": faulty.override},
    }
    examiner = canary_on_gpu(modes)
    failure = confirm(examiner, examiner.examine(fault_graph(fault), find_mode(examiner.framework, fault)))
    assert (failure and failure.result.mode.name) == stored_in
