"""The real frameworks, at their tested versions."""

from contextlib import closing
from dataclasses import replace
from itertools import chain

import pytest

from cluster.jobs import FuzzJob, TargetModes
from cluster.messages import Ready
from cluster.settings.model import Settings
from cluster.worker import Worker
from corpus.store.rows import finding_of
from fuzzer.errors import InputError
from fuzzer.graph.patterns import pattern_of
from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import BUILT_IN, find_framework
from fuzzer.targets.install.machine import gpu_count
from fuzzer.targets.run.generated_code import generated_code
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import ConfirmedFailure, confirm
from oracles.investigate.recognise import recognise
from oracles.investigate.records import KnownBug
from oracles.investigate.refine import amplify_error, root_cause
from oracles.investigate.switches import unknown_switch_problem
from oracles.judge import judge
from oracles.selftest import self_test
from oracles.windows import in_every_mode
from tests.support.helpers import findings_of, result_in, run_script, with_x

pytestmark = pytest.mark.frameworks
NEIGHBOUR_MEAN = "u = x + zeros_like(x)\nx[1:] *= 2\noutput((u[..., :-1] + slice_axis(u, axis=-1, start=1)) / 2.0)"
FAILING_REWRITE = """from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.rewriting.basic import register_canonicalize
register_canonicalize(node_rewriter([pt.tanh])(lambda fgraph, node: 1 / 0), name="failing")
"""

COMPILED = ("inductor", "xla", "jit", "rewritten", "all", "hybridized", "legacy_hybridized")
REAL = [name for name in BUILT_IN if not find_framework(name).planted]


@pytest.fixture(params=REAL)
def examiner(request, examiner_of):
    return examiner_of(request.param)


def test_every_mode_runs_a_pack(examiner, warnings_logged):
    baseline_runs = [examiner.run_baseline(with_x(text)) for text in (NEIGHBOUR_MEAN, "output(relu(x @ x.mT) @ x, x)")]
    for mode in examiner.session.target.modes:
        results = examiner.screening().asking(probes=True).run_pack(baseline_runs, mode)
        assert [result.judgement.verdict for result in results] == ["ok", "ok"], mode.name
    assert not warnings_logged


def test_every_probe_and_short_cut_passes_the_self_test(examiner, warnings_logged):
    for mode in {
        (mode.instruments.probe, mode.screening.short_cuts): mode for mode in examiner.session.target.modes[:0:-1]
    }.values():
        self_test(examiner.screening(), mode, probes=True)
    assert warnings_logged == []


def test_the_tested_version_knows_every_switch(examiner):
    switches = {switch.id: switch for mode in examiner.framework.modes for switch in mode.switches}
    assert {
        id_: problem for id_, switch in switches.items() if (problem := unknown_switch_problem(examiner, switch))
    } == {}


@pytest.mark.parametrize(
    ("target", "id_"),
    [
        ("tensorflow", "grappler.remapping"),
        ("jax", "xla.algsimp"),
        ("pytensor", "rewrites.fusion"),
        ("theano", "rewrites.fusion"),
    ],
)
def test_a_switch_whose_name_is_gone_would_be_noticed(target, id_, examiner_of):
    examiner = examiner_of(target)
    switch = next(switch for mode in examiner.framework.modes for switch in mode.switches if switch.id == id_)
    renamed = replace(switch, check=switch.check.replace(repr(id_.partition(".")[2]), "'no such pass'"))
    assert "no such pass" in unknown_switch_problem(examiner, renamed)


def test_several_results_run_compiled_and_pass_gradients(examiner):
    forward = with_x("v, i = top_k(x * 2, 2)\ns, order = sort(x, axis=0)\noutput(v + 1, i, s, order)")
    for mode in (mode for mode in examiner.session.target.modes if mode.name in COMPILED):
        assert examiner.examine(forward, mode).judgement.verdict == "ok", mode.name
    backward = with_x("v, i = top_k(x * x, 2)\noutput(i, grad(v, x))")
    assert examiner.run_baseline(backward).judgement.verdict in ("ok", "unsupported")


def test_a_listing_shows_the_generated_code(examiner):
    modes = [mode for mode in examiner.session.target.modes if mode.listing]
    if examiner.framework.name == "mxnet":  # it generates no code on a CPU
        assert not modes
    else:
        assert "exp" in generated_code(examiner.session, with_x("output(exp(x))"), modes[0]).lower()


@pytest.mark.parametrize(
    ("target", "mode", "text", "activity"),
    [
        ("torch", "inductor", "softmax(x / 2.0)", "pattern div_softmax_pattern"),
        ("torch", "inductor", "x @ x.mT", "kernel extern_kernels.mm"),
        ("torch", "inductor", "min(x, axis=0)", "loop Cpp"),
        ("tensorflow", "graph", "x * x", "rewrite ArithmeticOptimizer/ReplaceMulWithSquare"),
        ("tensorflow", "xla", "exp(x) + x", "fusion exponential_add_fusion"),
        ("jax", "jit", "exp(x) + x", "fusion exponential_add_fusion"),
        ("tvm", "fused", "exp(x) + x", "fused exp add"),
        ("pytensor", "rewritten", "log(1 + abs(x))", "rewrite local_log1p"),
        ("theano", "rewritten", "log(1 + abs(x))", "rewrite local_log1p"),
        ("onnxruntime", "all", "x.mT @ x", "fused FusedMatMul"),
    ],
)
def test_a_probe_tells_what_the_compiler_did_to_each_graph(examiner_of, target, mode, text, activity):
    examiner = examiner_of(target)
    mode = find_mode(examiner.framework, mode)
    baseline_runs = [
        examiner.run_baseline(with_x(f"output({one})")) for one in ("sort(x)", text)[mode.scheduling.pack == 1 :]
    ]
    *others, ours = examiner.asking(probes=True).run_pack(baseline_runs, mode)
    assert any(note.startswith(activity) for note, _ in ours.outcome.activity)
    assert not any(note.startswith(activity) for other in others for note, _ in other.outcome.activity)


@pytest.mark.parametrize(("dtype", "lowest"), [("float32", -3.4028235e38), ("bfloat16", -3.39e38)])
def test_a_constant_may_be_filled_with_its_dtypes_limit(examiner, dtype, lowest):
    verdict = examiner.run_baseline(parse(f'output(-constant((2,), "{dtype}", values={lowest}))')).judgement.verdict
    assert verdict == ("unsupported" if dtype in examiner.framework.lacks else "ok")


def test_a_rank_0_bfloat16_comes_back(examiner):
    verdict = examiner.run_baseline(parse('x = input((), "bfloat16", values=3)\noutput(x * 2)')).judgement.verdict
    assert verdict == ("unsupported" if "bfloat16" in examiner.framework.lacks else "ok")


def test_what_the_baseline_lacks_is_unsupported_in_every_mode(tensorflow):
    graph = parse('x = input((2, 2), "int16", seed=1)\noutput(x @ x)')
    assert {result.judgement.verdict for result in in_every_mode(tensorflow, graph)} == {"unsupported"}


@pytest.mark.slow
def test_a_real_torch_inductor_bug_is_shrunk_and_exported(examiner_of, tmp_path):
    torch = examiner_of("torch:aot_eager,inductor")
    graph = parse('x = input((3,), "float32", values=[1, inf, 3])\noutput(abs(x) * 0)')
    finding = findings_of(torch, graph, "inductor")[-1]
    assert (finding.verdict, finding.ops, finding.verdicts["aot_eager"]) == ("nonfinite", 1, "ok")
    assert finding.blame.switch == "Inductor's joint_graph_constant_folding"
    assert run_script(finding, tmp_path, torch.session.target.python).returncode == 1


def test_a_real_tensorflow_grappler_bug_is_shrunk_and_exported(examiner_of, tmp_path):
    tensorflow = examiner_of("tensorflow:graph_unoptimized,graph")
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
@pytest.mark.parametrize("target", [name for name in REAL if "cuda" in find_framework(name).baseline.devices])
def test_every_mode_runs_on_a_gpu(target):
    with Session(install([parse_target(target)], {}, "cuda")[0]) as session:
        session.check_device()
        assert {result.judgement.verdict for result in in_every_mode(Examiner(session), with_x(NEIGHBOUR_MEAN))} == {
            "ok"
        }


def test_a_slight_error_is_shown_where_it_is_plain(torch):
    slight = result_in(torch, parse('x = input((4,), "float32", values=0.0001)\noutput(expm1(x))'), "inductor")
    plain = amplify_error(torch, confirm(torch, slight)).result
    assert (plain.judgement.verdict, plain.outcome.calls[0][0][0]) == ("wrong-value", 0)


def test_gradients_and_layouts_run_compiled(examiner):
    gradient = with_x("y = tanh(x * x)\noutput(y, sqrt(x), grad(y, x))")  # the NaNs must not reach the gradient
    layout = with_x("a = argument(x[:, ::2].T)\na += 1\noutput(a * 2)")
    for mode in examiner.session.target.modes[:3]:
        verdicts = [examiner.examine(graph, mode).judgement.verdict for graph in (gradient, layout)]
        assert verdicts == ["unsupported" if "grad" in examiner.framework.lacks else "ok", "ok"], mode.name


@pytest.mark.parametrize(
    ("target", "mode", "text", "verdict", "switch"),
    [
        ("mxnet", "hybridized", "output(x[-9:2] + 1)", "error", "MKLDNN's kernels (MXNET_MKLDNN_ENABLED)"),
        ("mxnet", "legacy_imperative", "output(cumulative_sum(-x, axis=-1))", "error", ""),
        ("tvm", "rewritten", "output(exp(x.mT @ (x + x[0])))", "error", "Relax's ExpandMatmulOfSum"),
        ("pytensor", "rewritten", "output(exp(x) // 1)", "wrong-value", "the canonicalize rewrites"),
        ("theano", "rewritten", "output(exp(x) // 1)", "wrong-value", "the canonicalize rewrites"),
        ("onnxruntime", "all", "output(-(x.mT @ x[:, 0]))", "wrong-value", "ONNX Runtime's MatmulTransposeFusion"),
    ],
)
def test_a_real_bug_is_shrunk_blamed_and_exported(target, mode, text, verdict, switch, examiner_of, tmp_path):
    examiner = examiner_of(f"{target}:{mode}")
    finding = findings_of(examiner, with_x(text), mode)[-1]
    assert (finding.verdict, finding.blame.switch) == (verdict, switch)
    assert finding.ops <= 2
    done = run_script(finding, tmp_path, examiner.session.target.python)
    assert (done.returncode, "REPRODUCED" in done.stdout) == (1, True)


def test_a_pytensor_rewrite_that_only_logs_its_failure_is_an_error(examiner_of):
    examiner = examiner_of("pytensor:rewritten")
    mode = find_mode(examiner.framework, "rewritten")
    failing = mode.with_setup(FAILING_REWRITE)
    assert examiner.examine(with_x("output(tanh(x))"), failing).judgement.verdict == "error"


def test_a_failed_rewrite_does_not_hide_a_wrong_value_in_pytensor(examiner_of):
    examiner = examiner_of("pytensor:rewritten")
    mode = find_mode(examiner.framework, "rewritten")
    failing = mode.with_setup(FAILING_REWRITE)
    assert examiner.examine(with_x("output(tanh(x), exp(x) // 1)"), failing).judgement.verdict == "wrong-value"


def test_a_wrong_dtype_that_a_theano_optimisation_only_lets_through_is_the_baselines(examiner_of):
    examiner = examiner_of("theano:rewritten")
    suspect = result_in(examiner, with_x('output(cumulative_sum(astype(x[0], "int32")) + 0)'), "rewritten")
    assert (suspect.baseline_run.judgement.verdict, suspect.judgement.verdict) == ("ok", "wrong-dtype")
    cause = root_cause(examiner, confirm(examiner, suspect))
    assert (cause.graph.ops[-1].op, cause.result.baseline_run.judgement.verdict) == ("cumulative_sum", "wrong-dtype")
    known = KnownBug("b1", "theano", "wrong-dtype", "", True, ("plain", "rewritten"), pattern_of(cause.graph, ()))
    assert recognise(examiner, suspect, [known]) is known


def test_a_scripts_baseline_is_the_other_mxnet_api_if_only_that_is_right(examiner_of, tmp_path):
    examiner = examiner_of("mxnet:legacy_imperative,imperative")
    finding = findings_of(examiner, with_x("output(pad(x, 1, constant_values=1.0))"), "imperative")[-1]
    runs = (run_script(finding, tmp_path, examiner.session.target.python, flags=one) for one in ([], ["--baseline"]))
    assert [done.returncode for done in runs] == [1, 0]


def test_a_script_shows_a_result_that_mxnet_never_writes(examiner_of, tmp_path):
    examiner = examiner_of("mxnet:imperative")
    # MXNet skips this gradient's kernel. The fill makes that show in this runner too, whatever it ran before.
    filling = "import ctypes\nctypes.CDLL(None).mallopt(-6, 0xBE)\n"
    mode = examiner.baseline.with_setup(filling)
    graph = parse('x = input((), "float32", values=1)\noutput(grad(sum(x + input((0,), "float32", values=[])) + x, x))')
    examiner.session.refresh(mode)
    outcome = examiner.session.run(graph, mode)
    examiner.session.refresh(mode)
    baseline_run = replace(
        examiner.run_baseline(graph), outcome=outcome, judgement=judge(examiner.reference(graph), outcome)
    )
    case = ConfirmedFailure(
        JudgedRun(baseline_run, examiner.baseline, outcome, baseline_run.judgement), hits=1, reruns=1
    )
    done = run_script(finding_of(case, examiner.session, "test"), tmp_path, examiner.session.target.python)
    assert (done.returncode, "REPRODUCED" in done.stdout) == (1, True)


def test_each_mxnet_api_keeps_its_spelling():
    mxnet, graph = find_framework("mxnet"), with_x("u = slice_axis(x, axis=-1, stop=-1)\noutput(add(u + u, u))")
    legacy = emit(graph, mxnet, find_mode(mxnet, "legacy_hybridized"), "cpu").source
    assert all(text in legacy for text in ("F.slice_axis(x, axis=-1, begin=0, end=-1)", "u + u", "F.broadcast_add("))
    assert "F.np.add(" in emit(graph, mxnet, find_mode(mxnet, "hybridized"), "cpu").source


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("mxnet", "output(log_softmax(x[:, :1]), softplus(x * 3), log_softmax(x / (x - abs(x)) ** 2))"),
        ("tensorflow", "output(reciprocal(input((999,), 'float32', seed=1)))"),
        ("tensorflow", "output(reciprocal(input((16,), 'float32', values=-3.2930548e37)))"),
        ("onnxruntime", "output(sigmoid(x * 9), clip(x / 0, min=1), tanh(x * 1e-42))"),
        ("tvm", "h = abs(input((2, 99), 'bfloat16', seed=1))\noutput(softplus(x * 9), h @ h.mT, reshape(x[:0], (0,)))"),
        ("tvm", "output(softplus(input((999,), 'float16', seed=1) - 4))"),
        ("theano", "y = sigmoid(x * 90)\noutput(y, grad(y, x), max(x, axis=()))"),
        ("jax", "output(permute_dims(x, (-1, 0)), sinh(x + 60), log1p(astype(x, 'float64') / 100 - 0.4))"),
        (
            "torch",
            "v = full((1, 1, 3, 5), -3e38, dtype='float32')\noutput(attention(x[None, None], x[None, None] * 0, v))",
        ),
    ],
)
def test_a_librarys_own_rounding_is_no_finding(target, text, examiner_of):
    assert examiner_of(target).run_baseline(with_x(text)).judgement.verdict in ("ok", "inconclusive")


def test_in_tensorflow_a_division_may_become_a_product_with_a_refined_reciprocal(examiner_of):
    graph = parse('output(input((9999,), "float32", seed=1) / constant((9999,), "float32", seed=2))')
    assert result_in(examiner_of("tensorflow"), graph, "graph").judgement.verdict == "ok"


@pytest.mark.parametrize(("scale", "value"), [(0.1, "-inf"), (0.0, "nan")])
def test_a_scale_that_onnxruntime_moves_past_a_matmul_may_overflow(scale, value, examiner_of):
    graph = parse(f'x = input((1,), "float32", values=-3e38)\noutput(({scale} * x) @ input((1,), "float32", values=2))')
    result = result_in(examiner_of("onnxruntime"), graph, "all")
    assert (str(result.outcome.calls[0][0]), result.judgement.is_finding) == (value, False)


@pytest.mark.parametrize(
    "text",
    [
        'c = constant((), "float32", values=1)\nc *= 2\noutput(c)',
        'x = input((1,), "float32", values=1)\noutput(reshape(grad(x, x), ()))',
    ],
)
def test_a_trace_is_not_given_what_its_docs_rule_out(torch, text):
    assert result_in(torch, parse(text), "torchscript").judgement.verdict == "unsupported"


@pytest.mark.parametrize("op", ["sum", "prod", "cumulative_sum", "cumulative_prod"])
def test_an_integer_total_may_stand_beside_a_gradient(torch, op):
    graph = with_x(f"output({op}(x, axis=0, dtype='int32'), grad(x * x, x))")
    assert torch.run_baseline(graph).judgement.verdict == "ok"


@pytest.mark.parametrize("target", ["pytensor", "theano"])
@pytest.mark.parametrize("op", ["sum", "prod"])
def test_a_total_of_integers_as_floats_does_not_wrap(target, op, examiner_of):
    graph = parse(f'x = input((3,), "int64", values={2**62})\noutput({op}(x, dtype="float64"))')
    assert examiner_of(target).run_baseline(graph).judgement.verdict == "ok"


def test_a_dynamic_mode_takes_other_sizes(torch):
    graph = with_x('output(sum(x[1:] * 2, axis=0))\nagain(x=input((6, 9), "float32", seed=2))')
    assert result_in(torch, graph, "inductor_dynamic").judgement.verdict == "ok"


def test_a_bug_in_every_mode_is_shown_to_other_frameworks(tensorflow, examiner_of):
    examiner_of("onnxruntime"), examiner_of("jax")  # only installed ones are asked
    finding = findings_of(tensorflow, parse('x = input((), "float64", values=inf)\noutput(erf(x))'), "eager")[-1]
    assert (finding.in_baseline, finding.blame.other_frameworks) == (True, {"onnxruntime": "unsupported", "jax": "ok"})


def test_a_mode_that_the_release_no_longer_has_is_left_out(monkeypatch, warnings_logged):
    [stock] = install([parse_target("torch")], {}, "cpu")
    framework = find_framework("torch")
    gone = replace(find_mode(framework, "torchscript"), build="vars(torch.jit).pop('trace', 0)\nreturn torch.jit.trace")
    fewer = replace(framework, modes=(framework.baseline, gone))
    monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: fewer)
    builds = {"later": stock.python}
    block = FuzzJob(range(1), (TargetModes(0, ("torchscript",)),))
    with closing(Worker(Settings.checked(seed=1, targets=["torch@later"], builds=builds), "test")) as worker:
        events = [*worker.prepare(), *worker.work(block, 600)]
    [notice] = warnings_logged
    assert "Leaving out torch@later:torchscript" in notice
    assert [event for event in events if isinstance(event, Ready)][-1].targets == (TargetModes(0, ("eager",)),)
    named = Settings.checked(seed=1, targets=["torch@later:torchscript"], builds=builds)
    with closing(Worker(named, "test")) as worker, pytest.raises(InputError, match="this release has no torchscript"):
        list(chain(worker.prepare(), worker.work(block, 600)))
