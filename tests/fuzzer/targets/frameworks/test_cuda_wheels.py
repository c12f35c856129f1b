"""The real CUDA builds, on a machine without a GPU. `bin/test -m cuda_wheels` runs these."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from fuzzer.errors import NoDevice
from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install_for, parse_target
from oracles.examiner import Examiner
from oracles.selftest import control_graph, self_test
from tests.support.helpers import ROOT

pytestmark = pytest.mark.cuda_wheels
ON_GPUS = [framework.name for framework in real_frameworks() if "cuda" in framework.baseline.devices]


@pytest.fixture
def cuda_log(tmp_path, monkeypatch):
    """Of a stand-in driver, on a machine that seems to have a toolkit."""
    (log := tmp_path / "log").touch()
    for name, value in {"LD_LIBRARY_PATH": tmp_path, "FAKE_CUDA_LOG": log, "CUDA_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return log


def build_driver(target, folder):
    """Every function that the framework links against answers that there is no device."""
    libraries = Path(target.python).parents[1].glob(f"lib/*/site-packages/{target.framework.module}/**/*.so")
    symbols = subprocess.run(["nm", "-D", "--undefined-only", *libraries], capture_output=True, text=True).stdout
    source = ROOT / "tests" / "support" / "fake_libcuda.c"
    names = set(re.findall(r"\bcu[A-Z]\w+", symbols)) - set(re.findall(r"int (cu\w+)", source.read_text()))
    (folder / "linked.c").write_text("".join(f"int {name}(void) {{ return 100; }}\n" for name in names))
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source, folder / "linked.c"], check=True)


@contextmanager
def session_on_cuda(name):
    target = install_for(parse_target(name), {}, "cuda")
    build_driver(target, Path(os.environ["LD_LIBRARY_PATH"]))
    with Session(target) as session:
        yield session


def callers_in(log):
    return set(map(int, log.read_text().split()))


def output_of(session, source):
    """From a runner for the GPU."""
    runners = session.start(session.framework.baseline)
    answer, _ = runners.run({"programs": [{"source": f"{source}\nrun = lambda calls: []", "calls": []}]}, [], 300)
    [reply] = answer["replies"]
    assert "error" not in reply, reply["traceback"]
    return reply["answer"]


@pytest.mark.parametrize("name", ON_GPUS)
def test_no_warm_up_starts_cuda_and_no_self_test_passes(name, cuda_log):
    with session_on_cuda(name) as session:
        modes = [mode for mode in session.framework.modes if "cuda" in mode.devices and not mode.execution.interprets]
        for mode in modes:
            session.start(mode)
        assert callers_in(cuda_log) == set()
        with pytest.raises(NoDevice) as refusal:
            self_test(Examiner(session), session.framework.baseline)
        print(refusal.value)
        # A runner has asked the driver, so a warm-up that did would have been seen.
        assert callers_in(cuda_log)
        assert not callers_in(cuda_log) & {child.pid for child in psutil.Process().children()}
        for mode in modes:
            assert session.run(control_graph(), mode).status != "ran", mode.name


@pytest.mark.parametrize("name", ON_GPUS)
def test_a_cuda_build_still_runs_on_the_cpu_for_comparison(name, cuda_log):
    with session_on_cuda(name) as session:
        self_test(Examiner(session.cpu_twin(session.framework.baseline)), session.framework.baseline)


def test_pytorch_is_a_cuda_build_without_tf32(cuda_log):
    with session_on_cuda("torch") as session:
        program = emit(control_graph(), session.framework, session.framework.baseline, "cuda").source
        question = "[bool(torch.version.cuda), torch.backends.cudnn.allow_tf32, torch.cuda._is_in_bad_fork()]"
        session.start(find_mode(session.framework, "inductor"))
        assert output_of(session, f"{program}\nANSWER = {question}") == [True, False, False]


TVM_FOR_SM_90 = """
from unittest import mock
from tvm.support import nvcc
ANSWER, target, stock = [], tvm.target.Target({"kind": "cuda", "arch": "sm_90"}), nvcc.compile_cuda

def noting(code, *args, **keywords):
    with target:  # which a GPU would otherwise tell
        ANSWER.extend([code.count("__global__"), bytes(stock(code, "ptx", "sm_90", compiler="nvcc")).decode()])
        return stock(code, *args, **keywords)

with mock.patch.object(nvcc, "compile_cuda", noting), mock.patch.object(relax, "VirtualMachine", mock.MagicMock()):
    with mock.patch.object(tvm, "compile", lambda mod, _, stock=tvm.compile: stock(mod, target)):
        DEVICE = "cpu"
        build()(to_tensor("float32", np.ones(8)))
"""


def test_tvm_compiles_without_fast_maths_and_fuses_only_when_asked(cuda_log):
    graph = parse('x = input((8,), "float32", seed=1)\noutput(tanh(x * x + x))')
    with session_on_cuda("tvm") as session:
        sources = (emit(graph, session.framework, mode, "cuda").source for mode in session.framework.modes[:2])
        (unfused, ptx), (fused, _) = (output_of(session, source + TVM_FOR_SM_90) for source in sources)
    assert unfused == 3 * fused
    assert "tanh.approx" not in ptx
