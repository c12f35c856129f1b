"""Real PyTorch and TensorFlow, at their tested versions."""

import pytest
from helpers import findings_of, result_in, run_script, with_x

from corpus.finding import array_named
from fuzzer.graph.ops import OPS
from fuzzer.graph.parser import parse
from fuzzer.targets.machine import gpu_count
from fuzzer.targets.session import Session
from fuzzer.targets.target import install, parse_target
from mutators.draft import Options
from mutators.generate import graph_at
from oracles.examiner import Examiner

pytestmark = pytest.mark.frameworks
NEIGHBOUR_MEAN = "u = x + zeros_like(x)\nx[1:] *= 2\noutput((u[..., :-1] + slice_axis(u, axis=-1, start=1)) / 2.0)"


@pytest.fixture(params=["torch", "tensorflow"])
def examiner(request):
    return request.getfixturevalue(request.param)


def test_every_op_is_lowered_rightly(examiner):
    verdicts = {}
    for op in OPS.keys() - examiner.framework.lacks.keys():
        graphs = [graph_at(0, index, Options(focus=(op,), max_ops=2, calls=1)) for index in range(8)]
        verdicts[op] = {examiner.subject(graph).judgement.verdict for graph in graphs}
    assert {op: seen for op, seen in verdicts.items() if seen - {"unsupported", "undefined"} != {"ok"}} == {}


def test_every_mode_runs_a_pack(examiner):
    subjects = [examiner.subject(with_x(text)) for text in (NEIGHBOUR_MEAN, "output(softmax(x @ x.mT), x)")]
    for mode in examiner.session.target.modes:
        assert [result.judgement.verdict for result in examiner.packed(subjects, mode)] == ["ok", "ok"], mode.name


def test_a_rank_0_bfloat16_comes_back(examiner):
    assert examiner.subject(parse('x = input((), "bfloat16", values=3)\noutput(x * 2)')).judgement.verdict == "ok"


def test_what_the_baseline_lacks_is_unsupported_in_every_mode(tensorflow):
    graph = parse('x = input((2, 2), "int16", seed=1)\noutput(x @ x)')
    assert {result.judgement.verdict for result in tensorflow.in_every_mode(graph)} == {"unsupported"}


def test_a_real_inductor_bug_is_shrunk_and_exported(torch, tmp_path):
    graph = parse('x = input((3,), "float32", values=[1, inf, 3])\noutput(abs(x) * 0)')
    finding = findings_of(torch, graph, "inductor")[-1]
    assert (finding.verdict, finding.ops, finding.verdicts["aot_eager"]) == ("nonfinite", 1, "ok")
    assert finding.blame.switch == "Inductor's joint_graph_constant_folding"
    assert run_script(finding, tmp_path, torch.session.target.python).returncode == 1


def test_a_real_grappler_bug_is_shrunk_and_exported(tensorflow, tmp_path):
    graph = with_x('output(tanh(x ** constant((2, 3, 5), "float32", values=2)))')
    finding = findings_of(tensorflow, graph, "graph")[-1]
    assert (finding.verdict, finding.ops, finding.verdicts["graph_unoptimized"]) == ("wrong-shape", 1, "ok")
    assert finding.blame.switch == "Grappler's arithmetic_optimization"
    assert run_script(finding, tmp_path, tensorflow.session.target.python).returncode == 1


def test_onednn_is_on_in_its_own_mode_only(tensorflow):
    graph = with_x("output(maximum(x, x * 2.0))")
    assert [result_in(tensorflow, graph, mode).judgement.verdict for mode in ("graph", "onednn")] == [
        "ok",
        "wrong-value",
    ]


@pytest.mark.gpu
@pytest.mark.skipif(not gpu_count(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("target", ["torch", "tensorflow"])
def test_every_mode_runs_on_a_gpu(target):
    with Session(install([parse_target(target)], {}, "cuda", print)[0]) as session:
        session.check_device()
        assert {result.judgement.verdict for result in Examiner(session).in_every_mode(with_x(NEIGHBOUR_MEAN))} == {
            "ok"
        }


def test_a_slight_error_is_shown_where_it_is_plain(torch):
    finding = findings_of(torch, parse('x = input((4,), "float32", values=0.0001)\noutput(expm1(x))'), "inductor")[-1]
    assert finding.verdict == "wrong-value"
    assert array_named("mode", finding.actual)[0] == 0


def test_gradients_and_layouts_run_compiled(examiner):
    texts = (
        "y = softmax_cross_entropy(x * x, softmax(x))\noutput(y, sqrt(x), grad(y, x))",
        "a = argument(x[:, ::2].T)\na += 1\noutput(a * 2)",
    )
    subjects = [examiner.subject(with_x(text)) for text in texts]
    for mode in examiner.session.target.modes[:4]:
        assert [result.judgement.verdict for result in examiner.packed(subjects, mode)] == ["ok", "ok"], mode.name


def test_a_dynamic_mode_takes_other_sizes(torch):
    graph = with_x('output(sum(x[1:] * 2, axis=0))\nagain(x=input((6, 9), "float32", seed=2))')
    assert result_in(torch, graph, "inductor_dynamic").judgement.verdict == "ok"


def test_a_bug_in_every_mode_is_shown_to_the_other_framework(tensorflow, torch):
    finding = findings_of(tensorflow, parse('x = input((), "float64", values=inf)\noutput(erf(x))'), "eager")[-1]
    assert (finding.in_baseline, finding.blame.other_frameworks) == (True, {"torch": "ok"})
