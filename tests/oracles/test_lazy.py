"""The lazy reference passes right results cheaply, and passes nothing that is wrong, undefined or blind."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.text.parser import parse
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.target import find_mode
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles import portable
from oracles.judge import judge
from oracles.lazy import passes_lazily
from oracles.portable import PortableReference

FLOATS = 'x = input((40,), "float32", seed=1)\n'
INTEGERS = 'x = input((3,), "int8", values=[100, 120, -128])\n'
ROWS = 'x = input((4, 3000), "float32", seed=1)\n'


def with_calls(text, shape, count=3):
    steps = "".join(f'\nagain(x=input({shape}, "float32", seed={seed}))' for seed in range(2, count + 2))
    return parse(text + steps)


def right_outcome(graph):
    calls = [[values[name] for name in graph.observed] for values in (evaluate(graph, call) for call in graph.calls)]
    return Outcome("ran", [*calls, calls[0]])


def changed(outcome, change, call=-2, position=0):
    calls = [list(arrays) for arrays in outcome.calls]
    calls[call][position] = change(calls[call][position].copy())
    return replace(outcome, calls=calls)


def next_up(array):
    return np.nextafter(array, np.float32(np.inf))


@pytest.fixture
def work(monkeypatch):
    """The names of the costly steps that references have taken."""
    steps = []

    def counted(name, original):
        return lambda *arguments: steps.append(name) or original(*arguments)

    for name in ("envelope", "simulate"):
        monkeypatch.setattr(portable, name, counted(name, getattr(portable, name)))
    return steps


def test_an_equal_result_costs_one_envelope_and_each_unequal_call_one_more(work):
    graph = with_calls(FLOATS + "output(exp(x))", (40,))
    assert passes_lazily(reference := PortableReference(graph), outcome := right_outcome(graph))
    assert work == ["envelope"]
    assert passes_lazily(reference, changed(outcome, next_up))
    assert work == ["envelope"] * 2


def test_a_graph_that_rounds_nothing_costs_no_envelope(work):
    graph = with_calls(FLOATS + "output(flip(x) > x)", (40,))
    assert passes_lazily(PortableReference(graph), right_outcome(graph))
    assert not work


def test_a_long_sum_next_to_the_plain_value_is_not_simulated(work):
    graph = with_calls(ROWS + "output(sum(abs(x), axis=1))", (4, 3000))
    assert passes_lazily(PortableReference(graph), changed(right_outcome(graph), next_up))
    assert "simulate" not in work


@pytest.mark.parametrize(
    ("text", "shape", "change", "position", "verdict"),
    [
        (FLOATS + "output(flip(x))", (40,), next_up, 0, "wrong-value"),
        (FLOATS + "output(exp(x))", (40,), lambda y: y * np.float32(1.00001), 0, "wrong-value"),
        (FLOATS + "output(exp(x))", (40,), lambda y: y * np.float32(np.nan), 0, "wrong-value"),
        (FLOATS + "output(exp(x))", (40,), lambda y: y.astype(np.float64), 0, "wrong-dtype"),
        (FLOATS + "output(exp(x))", (40,), lambda y: y[None], 0, "wrong-shape"),
        (FLOATS + "output(exp(x))", (40,), next_up, 1, "clobbered-input"),
        (ROWS + "output(sum(abs(x), axis=1))", (4, 3000), lambda y: y * np.float32(1.0001), 0, "wrong-value"),
    ],
    ids=["one-bit", "library", "nan", "dtype", "shape", "input", "only-outside-bands"],
)
def test_a_fault_in_the_last_call_is_not_passed(text, shape, change, position, verdict):
    graph = with_calls(text, shape)
    reference, faulty = PortableReference(graph), changed(right_outcome(graph), change, position=position)
    assert not passes_lazily(reference, faulty)
    assert judge(reference, faulty).verdict == verdict


def test_a_repeat_that_differs_is_not_passed():
    graph = parse(FLOATS + "output(exp(x))")
    assert not passes_lazily(PortableReference(graph), changed(right_outcome(graph), next_up, call=-1))


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (FLOATS + "output((x + 1e30) - 1e30)", "inconclusive"),
        (FLOATS + "y = x * 1e30 * 1e30\noutput(y - y)", "inconclusive"),
        (INTEGERS + "output(x + x)", "undefined"),
        (FLOATS + 'output(astype(exp(x) * 1e30, "int32"))', "undefined"),
    ],
    ids=["cancelled", "overflowed", "signed-overflow", "cast"],
)
def test_equality_does_not_vouch_for_a_value_that_no_call_checks(text, verdict):
    reference = PortableReference(graph := parse(text))
    assert not passes_lazily(reference, right_outcome(graph))
    assert judge(reference, right_outcome(graph)).verdict == verdict


def test_a_plain_evaluation_is_inside_the_envelope_and_knows_what_may_raise():
    for index in range(60):
        graph = graph_at(3, index, Options(calls=2))
        if max(node.type.size for node in graph.nodes) > 2000:
            continue
        reference = PortableReference(graph)
        for call in range(2 if graph.steps else 1):
            if evaluation := reference.evaluation(call):
                permitted = reference.rewritten(call)
                assert evaluation.may_raise or not permitted.context.may_raise, index
                for value, bounds in zip(evaluation.values, permitted.intervals, strict=True):
                    assert value is None or (value.shape == bounds.shape and bounds.admits(value).all()), index


def test_a_lazy_examiner_catches_a_planted_fault_of_a_few_bits(canary):
    clean = find_mode(canary.framework, "clean")
    faulty = replace(clean, override=lambda call: f"np.exp({call.x}) * np.float32(1.000003)")
    baseline_run = canary.lazily().run_baseline(with_calls(FLOATS + "output(exp(x))", (40,)))
    assert canary.lazily().run_mode(baseline_run, clean).judgement.passed
    assert canary.lazily().run_mode(baseline_run, faulty).judgement.verdict == "wrong-value"


def test_agreement_in_an_ill_conditioned_call_counts_beside_one_sharp_call():
    graph = parse(
        'x = input((3,), "float32", values=[1, 2, 3])\noutput(sum(x))\n'
        'again(x=input((3,), "float32", values=[1e8, 1, -1e8]))'
    )
    reference, outcome = PortableReference(graph), right_outcome(graph)
    assert passes_lazily(reference, outcome)
    other_order = changed(outcome, np.zeros_like)
    assert not passes_lazily(reference, other_order)
    assert judge(reference, other_order).verdict == "inconclusive"
