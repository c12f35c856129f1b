import sys
import time
from dataclasses import replace

import pytest

from corpus.triage.format_1 import old_signature
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.install.pip_settings import pip_settings, uv_environment
from fuzzer.targets.run.runner import Died, OutOfTime, Runners
from fuzzer.targets.run.session import Session
from fuzzer.targets.run.signature import headline, signature
from fuzzer.targets.target import find_mode, install, parse_target
from tests.support.helpers import fault_graph, result_in, with_x


@pytest.fixture
def runner():
    runner = Runners(sys.executable, {}, memory_limit=300 * 2**20)
    yield runner
    runner.close()


def program(body):
    return {"programs": [{"source": f"import time\ndef run(calls):\n    {body}\n    return []", "calls": []}]}


@pytest.mark.parametrize("mode", ["crash", "hang"])
def test_a_death_costs_one_runner(mode, canary):
    assert result_in(canary, fault_graph(mode), mode).judgement.verdict == mode
    assert result_in(canary, with_x("output(x + 1)"), mode).judgement.verdict == "ok"


def test_a_runner_past_its_memory_limit_is_ended(runner):
    with pytest.raises(Died) as death:
        runner.run(program("hog = b'x' * 2**29; time.sleep(60)"), [], 60)
    assert death.value.how == "memory"
    assert runner.run(program("pass"), [], 60)[0]["replies"][0]["calls"] == []


def test_a_deadline_is_no_hang(runner):
    with pytest.raises(OutOfTime):
        runner.run(program("time.sleep(60)"), [], 60, deadline=time.monotonic())


@pytest.mark.parametrize(
    "expression",
    ["no_such_name", "np.add(", "refuse('No space left on device')", "os.kill(os.getpid(), signal.SIGKILL)"],
)
def test_a_fault_of_ours_or_the_machines_is_no_finding(expression, canary):
    mode = replace(find_mode(canary.framework, "clean"), override=lambda _: expression)
    assert canary.run_mode(canary.run_baseline(with_x("output(-x)")), mode).judgement.verdict == "aborted"


def test_variables_may_have_any_name(canary):
    graph = with_x("np = x + 1\nfresh = np * 2\nmodel = fresh - np\nfloat = model * inf\noutput(float)")
    assert result_in(canary, graph, "clean").judgement.verdict == "ok"


def test_a_signature_leaves_out_what_varies():
    first = signature("RuntimeError: expected [3, 4] of torch.float32 in buf12, got 7")
    assert first == signature("RuntimeError: expected [5] of torch.int8 in buf3, got 19")
    assert signature("ValueError: ([True, False], ['x', 0])") == signature("ValueError: ([False], ['x'])")
    assert first != signature("RuntimeError: expected a tensor")
    assert signature("ValueError: the LHS lv is wrong") == signature("ValueError: the LHS p1 is wrong")


def test_a_signature_keeps_the_names_of_ops_but_not_their_serial_numbers():
    ops = (
        "max_pool2d",
        "upsample_nearest2d",
        "aten.conv2d_backward",
        "log1p",
        "log2",
        "log10",
        "col2im",
        "smooth_l1_loss",
    )
    assert [signature(f"RuntimeError: {op} failed") for op in ops] == [f"RuntimeError: {op} failed" for op in ops]
    assert signature("Error: max_pool2d_7 failed") == signature("Error: max_pool2d failed")
    generated = ("buf12", "arg0_1", "g3_v1", "l_x0_", "add_2", "ks7", "l1", "tmp3xq", "cq2fa7xk3b", "broadcast_add0")
    assert {signature(f"Error: {name} failed") for name in generated} == {"Error: N failed"}


def test_dynamos_words_for_every_cause_give_way_to_the_cause():
    message = "TorchRuntimeError: RuntimeError when making fake tensor call"
    explanation = "  Explanation: Dynamo failed to run FX node with fake tensors: call_function f(*(), **{}): got "
    traces = [f"{message}\n{explanation}RuntimeError('{cause}')\n  Hint: ..." for cause in ("no mask", "no view")]
    assert signature(message, traces[0]) == "TorchRuntimeError: RuntimeError: no mask" != signature(message, traces[1])
    assert {old_signature(message, trace) for trace in traces} == {message}


@pytest.mark.parametrize("hint", ["", "\n\nSet TORCHDYNAMO_VERBOSE=1 for the internal stack trace"])
def test_errors_with_no_text_are_told_apart_by_where_they_were_raised(hint):
    def raised(message, function, line):
        return signature(message, f'  File "/a/b.py", line 1, in run\n  File "/lib/ir.py", line {line}, in {function}')

    bare = f"InductorError: AssertionError:{hint}"
    assert raised(bare, "fuse", 10) == raised(bare, "fuse", 99) != raised(bare, "split", 10)
    assert raised("ValueError: no such axis", "fuse", 10) == raised("ValueError: no such axis", "split", 10)


def test_pips_index_settings_reach_uv(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(f"[global]\nfind-links =\n    {tmp_path}\n    {tmp_path}/missing\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    assert uv_environment(pip_settings())["UV_FIND_LINKS"] == str(tmp_path)


def test_a_headline_is_the_cause_and_not_the_stack():
    graph = 'InvalidArgumentError: Graph execution error:\n\nDetected at node a:\n  File "x"\n\nNo uint8\n [[a]]'
    assert headline(graph) == "InvalidArgumentError: No uint8"
    rewrite = "BadOptimization: BadOptimization Error \n  Variable: id 14\n  Reason:  local_merge. Another type.\n"
    assert headline(rewrite) == "BadOptimization: local_merge. Another type."
    assert headline("CppCompileError: C++ error\ng++ a.cpp\na.cpp:3:9: error: no match") == "CppCompileError: no match"


def test_a_variable_that_turns_a_compiler_off_is_not_inherited_unless_a_mode_sets_it(monkeypatch):
    for name in ("TORCHDYNAMO_DISABLE", "JAX_DISABLE_JIT", "A_USERS_OWN"):
        monkeypatch.setenv(name, "1")
    with Session(install([parse_target("canary")], {}, "cpu")[0]) as session:
        mode = replace(session.framework.baseline, environment={"JAX_DISABLE_JIT": "1"})
        seen = session.start(mode).prepare("import os\nanswer = list(os.environ)")
    assert [name in seen for name in ("TORCHDYNAMO_DISABLE", "JAX_DISABLE_JIT", "A_USERS_OWN")] == [False, True, True]


def test_a_runner_imports_our_modules_beside_a_users_own_of_the_same_name(runner, tmp_path):
    (tmp_path / "fuzzer.py").write_text("OWNER = 'user'")
    ours = runtime_module("fuzzer.targets.native", "result_types")  # which imports another of our modules
    users = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\nimport fuzzer"
    question = f"{users}\nanswer = [{ours}.type_of(1), fuzzer.OWNER, [name for name in sys.modules if 'graph' in name]]"
    assert runner.prepare(question) == ["int", "user", []]
