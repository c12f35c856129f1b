from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import cast
from fuzzer.targets.run.outcome import Outcome
from mutators.generate.strategies import graphs
from oracles.drift import DriftRule
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import evaluated, outcome_of

nan, inf = np.nan, np.inf


def graph_of(dtype, values, expression):
    return parse(f'x = input(({len(values)},), "{dtype}", values={values})\noutput({expression})')


@settings(max_examples=150)
@given(graphs())
def test_the_plain_evaluator_is_never_a_finding(graph):
    assert not judge(PortableReference(graph), evaluated(graph)).is_finding


@pytest.mark.parametrize(
    ("dtype", "values", "expression", "output", "verdict"),
    [
        # Rounding is allowed, and little more.
        ("float32", [1, 2], "x / 3", [0.33333334, 0.6666667], "ok"),
        ("float32", [1, 2], "x / 3", [0.333334, 0.6666667], "wrong-value"),
        ("float64", [1], "exp(x)", [np.e * (1 + 1e-15)], "ok"),
        ("float64", [1], "exp(x)", [np.e * (1 + 1e-13)], "wrong-value"),
        ("float32", [1e8, 1, -1e8], "sum(x)", 0, "inconclusive"),
        ("float32", [1e8, 1, -1e8], "sum(x)", 1, "inconclusive"),
        ("bfloat16", [1, 2, 3, 4], "sum(x)", 10.0625, "wrong-value"),
        ("bfloat16", [2], "softplus(x)", [2], "wrong-value"),
        # Wider intermediates, flushed subnormals, and both sides of a step.
        ("float16", [60000], "x * 2 / 4", [30000], "inconclusive"),
        ("float16", [60000], "x * 2 / 4", [inf], "inconclusive"),
        ("float32", [1e-20], "x * x", [0], "ok"),
        ("float64", [5e-309, 1.5, 2.5], "x % -1", [5e-309, -0.5, -0.5], "ok"),
        ("float64", [5e-300, 1.5, 2.5], "x % -1", [5e-300, -0.5, -0.5], "wrong-value"),
        ("float16", [0.01], "floor(cos(x))", [0], "inconclusive"),
        ("float16", [0.01], "floor(cos(x))", [1], "inconclusive"),
        ("float32", [0.5], "floor(cos(x))", [1], "wrong-value"),
        ("float32", [0.0], "1 / x", [-inf], "inconclusive"),
        ("float64", [1.0], "x // 0.1", [9], "inconclusive"),
        ("float64", [1.0], "x // 0.1", [10], "inconclusive"),
        ("float32", [-inf], "x ** 0.5", [inf], "ok"),
        # No rewrite excuses losing a NaN or an infinity.
        ("float32", [1, inf], "x * 0", [0, 0], "nonfinite"),
        ("float32", [1, inf], "x * 0", [1, 0], "wrong-value"),
        ("float32", [3, nan], "max(x)", 3, "nonfinite"),
        ("float32", [nan], "x * 1e30 * 1e30", [0], "nonfinite"),
        ("float32", [1], "x + 1", [nan], "wrong-value"),
        ("float32", [nan, 1], "where(isnan(x), 0, x)", [0, 1], "ok"),
        # Integers are exact, and undefined element by element.
        ("int64", [2**53 + 1], "x + 0", [2**53], "wrong-value"),
        ("uint8", [200], "x + 100", [44], "ok"),
        ("uint8", [200], "x + 100", [255], "wrong-value"),
        ("int8", [100], "x + 100", [5], "undefined"),
        ("int8", [100, 1], "x + 100", [5, 101], "ok"),
        ("int8", [100, 1], "x + 100", [5, 5], "wrong-value"),
        ("int32", [-7], "x // 2", [-3], "wrong-value"),
        ("int32", [1], "x << 32", [7], "undefined"),
        ("float32", [900], 'astype(x, "int8")', [0], "undefined"),
        ("float32", [1, nan], "argmax(x)", 0, "undefined"),
        ("float32", [5, 1, 5], "argmax(x)", 2, "ok"),
        ("float32", [5, 1, 5], "argmax(x)", 1, "wrong-value"),
        ("float32", [5, 1, 5], "argsort(x)", [1, 2, 0], "ok"),
        ("float32", [5, 1, 5], "argsort(x)", [1, 1, 0], "wrong-value"),
        # A norm may keep a running mean, and fold it into the bias.
        ("float64", [-1, -2, 3, 0], "layer_norm(x)[3]", 3e-17, "ok"),
        ("float32", [-6e37], "layer_norm(x)", [nan], "inconclusive"),
        # However wide its operand, a bounded op stays in its range.
        ("float32", [1e30, 2e30], "softmax(x * 3.3 - x)", [0, 1], "inconclusive"),
        ("float32", [1e30, 2e30], "softmax(x * 3.3 - x)", [0, nan], "wrong-value"),
        ("float32", [1e30, 2e30], "softmax(x * 3.3 - x)", [0, 2], "wrong-value"),
        ("float32", [1e30, 2e30], "log_softmax(x * 3.3 - x)[1]", nan, "wrong-value"),
        ("float32", [1e9, 1e9], "layer_norm(x * 3.3 - x)", [0, nan], "wrong-value"),
        ("float32", [1e9, 1e9], "attention(x[None] * 3.3, x[None] * 1.1, x[None] * 1e-9)[0]", [1, 2], "wrong-value"),
        # Types are strict.
        ("float32", [1, 2], "sum(x)", [3], "wrong-shape"),
        ("float32", [1], "x + 1", np.array([2.0]), "wrong-dtype"),
        ("float32", [1, 1], "softmax(x)", [0.5, 0.6], "wrong-value"),
        ("float32", [np.inf, 1], "softmax(x)", [np.nan, 0], "ok"),
        ("float32", [np.nan, 1], "softmax(x)", [np.nan, 0], "nonfinite"),
    ],
)
def test_verdicts(dtype, values, expression, output, verdict):
    graph = graph_of(dtype, values, expression)
    assert judge(PortableReference(graph), outcome_of(graph, output)).verdict == verdict


def test_an_input_that_changes_is_clobbered_unless_the_graph_writes_it():
    doubled = Outcome("ran", [[cast([2], "float32"), cast([2], "float32")]])
    head = 'x = input((1,), "float32", values=1)\n'
    assert judge(PortableReference(parse(head + "output(x * 2)")), doubled).verdict == "clobbered-input"
    assert judge(PortableReference(parse(head + "x *= 2\noutput(x)")), doubled).verdict == "ok"


def test_an_error_is_no_finding_where_the_graph_divides_by_zero():
    error = Outcome("error", message="ZeroDivisionError")
    assert judge(PortableReference(graph_of("int32", [1, 0], "5 // x")), error).verdict == "undefined"
    assert judge(PortableReference(graph_of("int32", [1, 2], "5 // x")), error).verdict == "error"


def test_reassociation_that_moves_a_result_is_drift():
    graph = graph_of("float32", [-1.0100999], "0.01 + (1.0 + x) + 0.0001")
    x, numbers = graph.calls[0]["x"].array, np.float32([1, 0.01, 0.0001])
    folded, baseline = outcome_of(graph, x + numbers.sum()), evaluated(graph)
    assert judge(PortableReference(graph), folded, baseline).verdict == "drift"
    assert not judge(PortableReference(graph), folded).is_finding


def test_a_plain_threshold_adds_drift():
    graph = graph_of("float32", [1], "exp(x)")
    ours = outcome_of(graph, [np.e * (1 + 5e-7)])
    assert judge(PortableReference(graph), ours, evaluated(graph)).verdict == "ok"
    assert judge(PortableReference(graph), ours, evaluated(graph), DriftRule(rtol=1e-7)).verdict == "drift"


def test_a_factor_may_be_distributed_over_whole_numbers_that_cancel():
    graph = graph_of("float32", [-3], "(x + 3) * 0.1")
    assert judge(PortableReference(graph), outcome_of(graph, [7.5e-9])).verdict == "ok"
    graph = graph_of("float32", [-3], "(x + 3) * 2")
    assert judge(PortableReference(graph), outcome_of(graph, [7.5e-9])).verdict == "wrong-value"


def test_a_reciprocal_may_leave_the_normal_range_where_its_operand_overflows():
    graph = parse('x = input((), "float32", values=100)\noutput(78 / exp(x))')
    by_rewrite = np.float32(78) * np.exp(np.float32(-100))
    assert not judge(
        PortableReference(graph), Outcome("ran", [[np.asarray(by_rewrite), np.float32(100)[...]]])
    ).is_finding


def test_to_refuse_a_value_that_has_no_defined_cast_is_no_finding():
    refusal = Outcome("error", message="OverflowError: Python integer -1 out of bounds for uint8")
    for value, verdict in ((-1, "undefined"), (1, "error")):
        graph = parse(f'x = input((), "float32", values={value})\noutput(astype(x, "uint8"))')
        assert judge(PortableReference(graph), refusal).verdict == verdict


def test_an_overflow_error_is_not_excused_by_a_value_that_is_undefined_for_another_reason():
    graph = graph_of("float32", [1, nan], "argmax(x)")
    assert judge(PortableReference(graph), Outcome("error", message="OverflowError: too large")).verdict == "error"


def test_a_wrong_value_outranks_a_failure_that_is_only_logged():
    graph, logged = graph_of("float32", [1], "x + 1"), Outcome("error", message="a rewrite failed")
    verdicts = [judge(PortableReference(graph), replace(outcome_of(graph, [y]), logged=logged)).verdict for y in (2, 3)]
    assert verdicts == ["error", "wrong-value"]


MASKED = 'x = input((4, 4), "float32", seed=1)\nshown = constant((4,), "bool", values=[True, False, True, False])\n'


@pytest.mark.parametrize(
    "scores",
    [
        "where(shown, x, -inf)",
        "where(shown, x, -1e9)",
        'x + constant((4,), "float32", values=[0, -inf, 0, -inf])',
        'x + triu(full((4, 4), -inf, dtype="float32"), k=1)',
    ],
)
def test_a_gradient_is_judged_behind_a_mask(scores):
    graph = parse(f"{MASKED}output(grad(softmax({scores}) @ x, x))")
    x = graph.calls[0]["x"].array
    mask = evaluated(parse(f"{MASKED}output({scores})")).calls[0][0] < -1e8
    weights = np.exp(x) * ~mask / (np.exp(x) * ~mask).sum(1, keepdims=True)
    sums = x.sum(1)
    right = weights * (sums - (weights @ sums)[:, None]) + weights.sum(0)[:, None]
    assert judge(PortableReference(graph), outcome_of(graph, right)).passed
    assert judge(PortableReference(graph), outcome_of(graph, right * 1.001)).verdict == "wrong-gradient"


def test_a_gradient_that_an_infinity_leaves_open_is_named():
    graph = parse(f"{MASKED}y = softmax(where(shown, x, -inf), axis=0)\nz = grad(y, x)\noutput(-x, z)")
    judgement = judge(PortableReference(graph), evaluated(graph))
    assert (judgement.passed, [one.what for one in judgement.unchecked]) == (False, ["output z"])


@pytest.mark.parametrize(("ordinary", "passes"), [(1, False), (2, True)])
def test_one_ill_conditioned_call_is_outweighed_only_by_several_sharp_ones(ordinary, passes):
    text = 'x = input((3,), "float32", values=[1, 2, 3])\noutput(sum(x))\n'
    text += 'again(x=input((3,), "float32", values=[1e8, 1, -1e8]))\n'
    graph = parse(text + 'again(x=input((3,), "float32", values=[4, 5, 6]))' * (ordinary - 1))
    judgement = judge(PortableReference(graph), evaluated(graph))
    assert (judgement.passed, "in call 2" in judgement.detail) == (passes, True)


def test_an_infinite_upstream_gradient_is_not_taken_for_a_mask():
    dy = 'dy = input((4, 4), "float32", values=-inf)\n'
    graph = parse(f"{MASKED}{dy}output(softmax(where(shown, x, -inf)), grad(x + 2, x, dy=dy))")
    assert not judge(PortableReference(graph), evaluated(graph)).is_finding
