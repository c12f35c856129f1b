"""Deep graphs and long sums, where intervals alone would let anything pass."""

from dataclasses import replace

import numpy as np
import pytest

from cluster.worker.preparation import prepared
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.text.parser import parse
from fuzzer.targets.target import find_mode
from oracles.judge import judge, resolution
from oracles.portable import PortableReference
from oracles.statistical import summation
from oracles.verdicts import Place
from oracles.windows import in_windows
from tests.support.helpers import evaluated, findings_of, json_lines, misfuse, outcome_of, run_script

WIDTH = 24
# sin(1e6 x) forgets its operand after one rounding, in any order of evaluation.
CHAOS = 'x = input((8,), "float32", seed=1)\noutput(sin(exp(x) * 1e9){})'


def mlp(layers, dtype="float32", middle="h", outputs="h"):
    lines = [f'x = input((4, {WIDTH}), "{dtype}", seed=0)', "h = x"]
    for layer in range(layers):
        weights = f'input(({WIDTH}, {WIDTH}), "{dtype}", seed={layer + 1}, kind="uniform", low=-0.45, high=0.45)'
        lines += [f"h = tanh(h @ {weights})", f"h = {middle}" if layer == layers // 2 else ""]
    return parse("\n".join([*lines, f"output({outputs})"]))


def result_of(graph):
    return evaluate(graph)[graph.outputs[0]]


@pytest.mark.parametrize(("outputs", "wrong"), [("h", "wrong-value"), ("grad(h, x)", "wrong-gradient")])
def test_a_slight_error_deep_inside_is_caught(outputs, wrong):
    graph, faulty = mlp(12, outputs=outputs), mlp(12, middle="h * 1.001", outputs=outputs)
    reference = PortableReference(graph)
    assert judge(reference, outcome_of(graph, result_of(graph))).verdict == "ok"
    assert resolution(reference) < 1e-3
    judgement = judge(reference, outcome_of(graph, result_of(faulty)))
    assert (judgement.verdict, judgement.evidence) == (wrong, "statistical")


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_constant_is_not_a_deep_graphs_result(value):
    graph = mlp(12)
    assert judge(PortableReference(graph), outcome_of(graph, np.full((4, WIDTH), value, "float32"))).is_finding


@pytest.mark.parametrize(
    "step",
    [
        "floor(h * 3000) / 3000",
        'astype(astype(h, "float16"), "float32")',
        "where(h * 3 > h + h + h, h, -h)",
        'h + astype(argmax(concat([h * 3, h + h + h], axis=1), axis=1, keepdims=True), "float32") / 99',
    ],
)
def test_a_step_inside_may_go_either_way(step):
    graph = mlp(10, middle=step)
    first, *_ = graph.calls[0].values()
    reference = PortableReference(graph)
    for direction in (-np.inf, np.inf):
        nudged = {**graph.calls[0], "x": type(first).of(np.nextafter(first.array, np.float32(direction)), "float32")}
        assert not judge(reference, outcome_of(graph, evaluate(graph, nudged)[graph.outputs[0]])).is_finding


@pytest.mark.parametrize("values", ["values=0.1", 'seed=1, kind="uniform", low=0, high=1'])
def test_a_long_sum_may_be_taken_in_any_usual_order(values):
    graph = parse(f'x = input((262144,), "float32", {values})\noutput(sum(x))')
    x, reference = graph.calls[0]["x"].array, PortableReference(graph)
    in_lanes = [np.add.accumulate(x.reshape(-1, lanes))[-1].sum() for lanes in (1, 4, 8, 64, 512)]
    assert {judge(reference, outcome_of(graph, float(total))).verdict for total in [*in_lanes, x.sum()]} == {"ok"}


@pytest.mark.parametrize(("op", "dy"), [("softmax", [1, 1]), ("log_softmax", [1, 0])])
def test_a_softmaxs_gradient_may_keep_the_rounding_error_of_its_largest_element(op, dy):
    x = 'x = input((2,), "float16", values=[6.0, -0.25])'
    graph = parse(f'{x}\noutput(grad({op}(x), x, input((2,), "float16", values={dy})))')
    y = (np.exp([6.0, -0.25]) / np.exp([6.0, -0.25]).sum()).astype("float16")
    y[0] = np.nextafter(y[0], 0, dtype="float16")
    closed_form = y * (1 - y.sum()) if op == "softmax" else np.float16([1, 0]) - y
    assert not judge(PortableReference(graph), outcome_of(graph, closed_form)).is_finding
    assert judge(PortableReference(graph), outcome_of(graph, closed_form + np.float16([0.1, 0]))).is_finding


def test_a_variances_gradient_may_keep_the_rounding_error_of_its_mean():
    rows = 'input((2, 1), "float16", values=[1.0, 1.0625])'
    graph = parse(f'x = input((1,), "float16", values=0.125)\noutput(grad(var({rows} + x, axis=0), x))')
    reference, error_of_mean = PortableReference(graph), np.float16([2**-10])
    assert not judge(reference, outcome_of(graph, 2 * error_of_mean)).is_finding
    assert judge(reference, outcome_of(graph, 100 * error_of_mean)).is_finding


def test_a_long_dot_product_is_checked_to_a_percent():
    graph = parse('output(input((262144,), "float32", seed=1) @ input((262144,), "float32", seed=2))')
    reference, exact = PortableReference(graph), float(result_of(graph))
    verdicts = [judge(reference, outcome_of(graph, exact * factor)).verdict for factor in (1, 1.01, -1)]
    assert verdicts == ["ok", "wrong-value", "wrong-value"]


def test_what_cannot_be_checked_is_inconclusive_and_fails_only_a_strict_run(tmp_path):
    (tmp_path / "chaos.graph").write_text(CHAOS.format(""))
    np.savez(tmp_path / "out.npz", np.zeros(8, "float32"))
    for command in (["replay", "chaos.graph", "-t", "canary:plain"], ["judge", "chaos.graph", "out.npz"]):
        done = misfuse(*command, "--json", cwd=tmp_path)
        [row] = json_lines(done)
        assert (done.returncode, row["verdict"], "evidence" in row) == (4, "inconclusive", False)
        assert row["resolution"] > 0.1
        assert misfuse(*command, "--strict", cwd=tmp_path).returncode == 1


def test_a_campaign_compiles_only_the_outputs_that_it_can_judge(canary):
    graph = parse(CHAOS.format(", x + 1"))
    trimmed = prepared(canary, canary.baseline, graph, resize=False, only_sharp=True).graph
    assert [node.op for node in trimmed.ops] == ["add"]


def with_faulty_abs(canary, factor):
    def override(call):
        return f"fresh(np.abs({call.x}) * {factor}, '{call.result.dtype}')" if call.node.op == "abs" else None

    return replace(find_mode(canary.framework, "clean"), override=override)


def test_short_windows_give_a_deep_graph_in_a_half_type_its_power(canary):
    baseline_run = canary.run_baseline(mlp(14, "float16", middle="abs(h)"))
    right, wrong = (canary.run_mode(baseline_run, with_faulty_abs(canary, factor)) for factor in (1, 1.02))
    assert not wrong.judgement.is_finding
    assert not in_windows(canary, right).judgement.is_finding
    assert in_windows(canary, wrong).judgement.verdict == "wrong-value"


def test_shrinking_turns_a_statistical_finding_into_a_bound_and_both_have_scripts(examiner_of, tmp_path):
    canary = examiner_of("canary:imprecise")
    first, *_, last = findings_of(canary, mlp(10, middle="h / sqrt(abs(h) + 1)"), "imprecise")
    assert (first.evidence, last.evidence, last.ops) == ("statistical", "bound", 2)
    assert [run_script(finding, tmp_path).returncode for finding in (first, last)] == [1, 1]


@pytest.mark.parametrize("accumulator", ["bfloat16", "float32", "float64"])
def test_a_large_product_is_summed_as_a_small_one_is(accumulator, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = rng.normal(1, size=(2, 5, 131)), rng.normal(1, size=(131, 3))
    arguments = (a, b, accumulator, accumulator, summation._ALL_ORDERS)
    expected = summation._of_matmul(*arguments)
    monkeypatch.setattr(summation, "_MANY_RESULTS", 1)
    monkeypatch.setattr(summation, "_RESULTS_AT_ONCE", 6)
    np.testing.assert_allclose(summation._of_matmul(*arguments), expected, rtol=1e-6)


@pytest.mark.parametrize("step", ["y @ x", "linear(y, x)"])
def test_a_graph_with_too_many_long_products_gets_intervals_alone(step, monkeypatch):
    graph = parse('x = input((130, 130), "float32", seed=1)\ny = x\n' + f"y = tanh({step})\n" * 3 + "output(y)")
    assert PortableReference(graph).likely(Place(0, 0)) is not None
    monkeypatch.setattr("oracles.portable._MOST_PRODUCTS", 3 * 130**3 - 1)
    assert PortableReference(graph).likely(Place(0, 0)) is None
    assert not judge(PortableReference(graph), evaluated(graph)).is_finding
