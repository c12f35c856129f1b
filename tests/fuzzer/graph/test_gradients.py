import numpy as np
import pytest

from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.autograd import CHANGE_GRADIENTS
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import FLOATS, GraphError, cast
from fuzzer.targets.run.outcome import Outcome
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles.envelope.interval import UNDEFINED
from oracles.judge import judge
from oracles.portable import PortableReference
from oracles.windows import in_every_mode
from tests.support.helpers import evaluated, with_x

NOT_DIFFERENTIATED = ("comparison", "boundary")
DIFFERENTIABLE = [
    name
    for name, op in OPS.items()
    if FLOATS[0] in op.dtypes
    and op.family not in NOT_DIFFERENTIATED
    and not name.startswith(("arg", "all", "any", "count"))
]


def central_difference(graph, node, at, step):
    y, x, dy = node.args
    forward, totals = pruned(Graph(graph.nodes, (y, dy) if dy else (y,))), []
    for sign in (1, -1):
        moved = graph.calls[0][x].array.copy()
        moved[at] += sign * step
        record = {}
        call = {name: Data(moved) if name == x else data for name, data in forward.calls[0].items()}
        values = evaluate(forward, call, record)
        totals.append(np.sum(values[y] * (record[dy] if dy else 1)))
    return (totals[0] - totals[1]) / (2 * step)


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_every_derivative_agrees_with_central_differences(op):
    """The rules are the judge of every framework, so they are checked by a method that has none."""
    checked = 0
    for index in range(3, 4000, 4):
        graph = graph_at(0, index, Options(focus=(op,), dtypes=("float64",), max_ops=1, calls=1))
        if any(node.op in CHANGE_GRADIENTS for node in graph.ops):  # its gradient is not meant to be the derivative
            continue
        intervals = dict(zip(graph.observed, PortableReference(graph).rewritten(0).intervals, strict=True))
        for node in graph.gradients:
            interval = intervals[node.name]
            sharp = np.argwhere((interval.hi - interval.lo < 1e-9) & ((interval.flags & UNDEFINED) == 0))
            for at in map(tuple, sharp[:2]):
                with np.errstate(all="ignore"):
                    coarse, fine = (central_difference(graph, node, at, step) for step in (1e-5, 1e-6))
                # Two step sizes disagree at a jump, where the derivative is taken on one side.
                if abs(coarse - fine) < 1e-6 and np.abs(graph.calls[0][node.args[1]].array).max() < 100:
                    assert interval.lo[at] == pytest.approx(fine, abs=1e-4, rel=1e-4), index
                    checked += 1
        if checked >= 8:
            return
    pytest.fail("too few elements had a gradient to check")


@pytest.mark.parametrize(
    ("values", "y", "gradient", "verdict"),
    [
        ([-1, 0, 2], "relu(x)", [0, 0, 1], "ok"),
        ([-1, 0, 2], "relu(x)", [0, 1, 1], "ok"),
        ([-1, 0, 2], "relu(x)", [0, 2, 1], "wrong-gradient"),
        ([-1, 0, 2], "relu(x)", [1, 0, 1], "wrong-gradient"),
        ([5, 1, 5], "max(x)", [0.5, 0, 0.5], "inconclusive"),
        ([5, 1, 5], "max(x)", [1, 0, 0], "inconclusive"),
        ([5, 1, 5], "max(x)", [0, 1, 0], "wrong-gradient"),
        ([-20, 2], "elu(x)", [2.0611537e-9, 1], "inconclusive"),
        ([-20, 2], "elu(x)", [0, 1], "inconclusive"),  # as y + 1, where y rounds to -1
        ([-20, 2], "elu(x)", [1e-5, 1], "wrong-gradient"),
        ([3, 0], "prod(x)", [0, 3], "ok"),
        ([3, 0], "prod(x)", [0, np.nan], "wrong-gradient"),
        ([0, 4], "sqrt(x)", [np.nan, 0.25], "ok"),
        ([0, 4], "sqrt(x)", [np.inf, 0.2501], "wrong-gradient"),
        ([1, 2], "clip(x, 3, 0)", [7, 7], "undefined"),
    ],
)
def test_kinks_ties_and_poles_are_left_out_and_nothing_else(values, y, gradient, verdict):
    graph = parse(f'x = input(({len(values)},), "float32", values={values})\noutput(grad({y}, x))')
    outcome = Outcome("ran", [[cast(gradient, "float32"), cast(values, "float32")]])
    assert judge(PortableReference(graph), outcome).verdict == verdict


def test_a_gradient_is_for_the_input_as_it_was_passed():
    graph = with_x("x *= x\noutput(grad(x, x))")
    assert evaluate(graph)[graph.outputs[0]].tolist() == (2 * graph.calls[0]["x"].array).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u = x + 1\noutput(grad(u * u, u))", "must be an input"),
        ("output(grad(x * x, x, x.T))", "dy must be"),
    ],
)
def test_a_misplaced_gradient_is_refused(text, message):
    with pytest.raises(GraphError, match=message):
        with_x(text)


def test_labels_that_are_no_distribution_are_undefined(canary):
    result = next(in_every_mode(canary, with_x("y = softmax_cross_entropy(x, abs(x))\noutput(y, grad(y, x))")))
    assert result.judgement.verdict == "undefined"
    assert "labels must be a distribution" in result.judgement.detail


@pytest.mark.parametrize(("divisor", "verdict"), [(0, "inconclusive"), (2, "wrong-gradient")])
def test_a_zero_sent_through_a_comparison_may_meet_an_infinity(divisor, verdict):
    graph = parse(f'x = input((), "float32", values=1)\ny = where(x / {divisor} < 0, x, 2)\noutput(y, grad(y, x))')
    outcome = evaluated(graph)
    outcome.calls[0][1] = np.asarray(np.float32("nan"))
    assert judge(PortableReference(graph), outcome).verdict == verdict
