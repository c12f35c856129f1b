"""What the caller does with a call's results, and between calls."""

from dataclasses import replace

import pytest

from corpus.replay.plan import Entry
from corpus.replay.run import Replayer
from fuzzer.graph.calls import with_calls
from fuzzer.graph.pack import pack
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.program import program_for
from fuzzer.targets.emit.script import Printer
from fuzzer.targets.mode import Scheduling
from fuzzer.targets.target import find_mode
from tests.support.helpers import with_x

WRITTEN = "y = x * 1\nz = x * 1\nr = returned(y)\nr *= -1\noutput(r, z)"
# PLANTED: each of these hands back the right values in the wrong memory.
FAULTS = {
    "an input": (WRITTEN, "lambda x: [model(x)[0], x]"),
    "another output": (WRITTEN, "lambda x: [model(x)[0]] * 2"),
    "a copy": ("r = returned(x[1:])\nr *= -1\noutput(r)", "lambda x: [y.copy() for y in model(x)]"),
    "a constant": (
        'r = returned(constant((2,), "float32", values=3))\nr *= -1\noutput(r, x)',
        "lambda x, kept=[]: [x, (kept or kept.append(model(x)[1]) or kept)[0]]",
    ),
}


@pytest.mark.parametrize(("text", "faulty"), FAULTS.values(), ids=FAULTS)
def test_a_result_in_the_wrong_memory_is_caught(canary, text, faulty):
    clean = find_mode(canary.framework, "clean")
    assert canary.examine(with_x(text), clean).judgement.verdict == "ok"
    assert canary.examine(with_x(text), replace(clean, build=f"return {faulty}")).judgement.is_finding


def test_in_a_pack_only_the_callers_lines_leave_the_compiled_function(canary):
    graphs = [with_x(WRITTEN), with_x("output(sin(x))")]
    program = program_for(pack(graphs), canary.framework, canary.baseline, "cpu")
    compiled = Printer(program).text([program.model])
    assert "np.sin" in compiled
    assert "g0_r" not in compiled
    results = canary.run_pack([canary.run_baseline(graph) for graph in graphs], find_mode(canary.framework, "clean"))
    assert [result.judgement.verdict for result in results] == ["ok", "ok"]


@pytest.mark.parametrize(("target", "is_run"), [("canary", True), ("canary:clean", False)])
def test_replay_runs_a_file_in_the_plain_mode_unless_modes_are_named(examiner_of, target, is_run):
    examiner = examiner_of(target)
    scheduling = Scheduling(is_extra=True, is_replayed=True)
    plain = replace(find_mode(examiner.framework, "clean"), name="as_users_run_it", scheduling=scheduling)
    examiner.session.framework = replace(examiner.framework, modes=(*examiner.framework.modes, plain))
    results = Replayer(examiner, None).replay([Entry("a.graph", with_x("output(x + 1)"))])
    assert (plain.name in [result.mode for result in results]) == is_run


def test_a_restart_stays_with_its_call():
    graph = with_x("output(x + 1)\nagain()\nrestart()\nagain()")
    first, second, third = graph.calls
    assert parse(to_text(graph)).restarted == (2,)
    assert with_calls(graph, [first, third]).restarted == (1,)
    assert with_calls(graph, [first, second]).restarted == ()
    assert graph.digest != with_x("output(x + 1)\nagain()\nagain()").digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("output(x)\nrestart()", "follow it with again"),
        ('output(x)\nrestart(x=input((3, 5), "float32", seed=2))\nagain()', "restart takes no arguments"),
        ("output(x if x else x)", "must be a Python number"),
    ],
)
def test_bad_text_gets_a_clear_error(text, message):
    with pytest.raises(GraphError, match=message):
        with_x(text)


@pytest.mark.frameworks
def test_the_caller_writes_between_forward_and_backward(torch):
    text = 'x = input((3,), "float32", seed=1)\nw = input((3,), "float32", seed=2)\ny = torch.{}(x, w)\n'
    text += "r = returned(w)\ntorch.Tensor.add_(r, 1)\noutput(grad(y, x))"
    mode = find_mode(torch.framework, "aot_eager")
    assert torch.examine(torch.parse(text.format("add")), mode).judgement.verdict == "ok"
    # The backward pass of a product needs w, so eager raises, and there is no value to compare.
    assert torch.examine(torch.parse(text.format("mul")), mode).judgement.verdict == "undefined"
