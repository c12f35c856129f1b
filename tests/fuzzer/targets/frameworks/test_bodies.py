"""Bodies, gradients that later ops read, and state, in real frameworks."""

import subprocess
from dataclasses import replace

import pytest

from corpus.export.snippet import snippet_of
from corpus.export.snippet.draft import SnippetWriter
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles.examiner import Examiner
from tests.fuzzer.graph.test_regions import CHECKPOINT, SHORT_FORM, TRAINING, verdict_in
from tests.support.helpers import findings_of, run_script, with_x
from tests.support.planting import copy_of

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(("framework", "mode"), [("torch", "aot_eager"), ("jax", "jit")])
def test_checkpoints_and_training_steps_are_right(examiner_of, framework, mode):
    for text in (CHECKPOINT, TRAINING, SHORT_FORM):
        assert verdict_in(examiner_of(framework), with_x(text), mode) == "ok", text


def test_what_torch_cannot_do_or_its_reference_cannot_follow_is_unsupported(torch):
    inside = "def f(a):\ndef g(b):\nreturn sin(b)\nreturn checkpoint(g, a)\noutput(grad(f, x))"
    native = 's = state((), "float32", seed=1)\ny = torch.exp(s)  # -> float32[]\ns += 1\noutput(y)\nagain()'
    written = "y = torch.exp(x)  # -> float32[3, 5]\ny *= x\noutput(grad(y, x) + 1)"
    assert [verdict_in(torch, with_x(text), "eager") for text in (inside, native, written)] == ["unsupported"] * 3


def judged_with_body(torch, lines, mode, ending="y = checkpoint(f, u)\noutput(y, grad(y, x))"):
    start = 'm = input((5,), "float32", values=0)\nv = input((5,), "float32", values=1)\nu = x * 2\n'
    graph = with_x(f"{start}def f(a):\n{lines}\nreturn sin(t)\n{ending}")
    return torch.examine(graph, find_mode(torch.framework, mode)).judgement


@pytest.mark.parametrize(
    "lines",
    [
        "t = torch.nn.functional.batch_norm(a, m, v, training=True)  # -> float32[3, 5]",
        "t = torch.nn.functional.leaky_relu(u, 0.5, True)  # -> float32[3, 5]",
        "t = torch.flatten(a)  # -> float32[15]\nt *= 2",
        # Neither its name nor its schema says that this op writes.
        "t, s = torch.batch_norm_update_stats(x, m, v, 0.5)  # -> float32[5], float32[5]",
    ],
    ids=["statistics", "flag", "view", "undeclared"],
)
def test_a_hidden_write_to_a_value_from_outside_a_body_is_undefined(torch, lines):
    judgement = judged_with_body(torch, lines, "eager", "output(checkpoint(f, u))")
    assert judgement.verdict == "undefined" and "a body writes to memory" in judgement.detail


def test_a_body_may_write_to_what_its_native_calls_make(torch):
    lines = "t = torch.sin(a)  # -> float32[3, 5]\nt *= 2\ntorch.Tensor.add_(t, a)"
    assert judged_with_body(torch, lines, "aot_eager").verdict == "ok"
    lines = "t = torch.nn.functional.leaky_relu(a * u, 0.5, True)  # -> float32[3, 5]"
    assert judged_with_body(torch, lines, "eager", "output(grad(f, x))").verdict == "ok"


def test_a_torch_snippet_follows_a_state(torch, planted_findings):
    """Its last line holds eager's result in the last call to that of misfuse's evaluator."""
    place = {"call": 3, "position": 0, "index": [0]}
    finding = replace(planted_findings("imprecise")[0], graph=to_text(with_x(TRAINING)), framework="torch", **place)
    framework = torch.framework
    text = SnippetWriter(finding, framework, framework.idiom, framework.baseline, is_plain=True, has_eager=False).text()
    done = subprocess.run([torch.session.target.python, "-c", text], capture_output=True, text=True)
    assert done.returncode == 0 and "assert_close" in text, done.stderr


@pytest.mark.slow
def test_a_fault_in_torchs_checkpoints_is_found_shrunk_and_exported(tmp_path):
    right = "return Interpreter(gmod).run(*args)"
    doubled_gradient = "return [2 * y - y.detach() for y in Interpreter(gmod).run(*args)]"
    graph = graph_at(0, 3, Options(focus=("checkpoint",), dtypes=("float32",), max_ops=3, calls=1))
    with (
        copy_of("torch", "checkpoint") as copy,
        copy.replaced("torch/_higher_order_ops/wrap.py", right, doubled_gradient),
        Session(install([parse_target("torch@mine:aot_eager")], {"mine": copy.python}, "cpu")[0]) as session,
    ):
        examiner = Examiner(session)
        *_, finding = findings_of(examiner, graph, "aot_eager")
        assert finding.verdict == "wrong-gradient" and "torch.utils.checkpoint" in finding.title
        assert [node.op for node in finding.parsed.ops][-2:] == ["checkpoint", "grad"]
        assert len(finding.parsed.ops) <= 3 < len(graph.ops)
        assert run_script(finding, tmp_path, copy.python).returncode == 1
        # There is a snippet only once it has been seen to fail.
        snippet = snippet_of(finding, examiner.framework, find_mode(examiner.framework, "aot_eager"), copy.python)
        assert "torch.utils.checkpoint.checkpoint(" in snippet.text and snippet.is_plain
