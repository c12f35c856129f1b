"""Branches, loops, vmap, forward mode and second derivatives. Each check has a planted fault."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.pack import pack
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.program import emit
from fuzzer.targets.emit.transforms import helper_call
from fuzzer.targets.target import find_mode
from mutators.generate.draft import Options
from mutators.generate.generator import forward_part, mutated
from mutators.shrink.shrinker import shrink
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import evaluated, with_x

COND = """
def branches(a):
    t = a * a
    t[0] += 1
    return t + x, a, t - 1, sin(x)
y, z = cond(branches, x * 2, pred=input((), "bool", values=True))
output(y, z)
"""
WHILE = """
def step(i, a):
    return i + 1, a * 0.5 + x, i < 2
n, y = while_loop(step, input((), "int32", values=0), exp(x), steps=4)
output(y, n)
"""
SCAN = """
def step(total, row):
    return total * 0.5 + row, sum(total * row)
y, z = scan(step, x[0] + 1, x, reverse=True)
output(y, z)
"""
VMAP = """
def column(a, b):
    return sin(a) * b + x[:, 0]
y = vmap(column, x, x[1], in_axes=(1, 0), out_axis=-1)
output(y)
"""
JVP = """
def function(a, b):
    return tanh(a * b) @ x.T
z, y = jvp(function, x, x[0], tangents=[cos(x), x[1]])
output(y, z)
"""
SECOND_ORDER = """
def slope(a):
    def inner(b):
        return sin(b) * a
    return grad(inner, a * 2)
y = grad(slope, x)
output(y)
"""
NESTED = """
def step(total, row):
    def twice(a):
        def branches(b):
            return b * row, b - row
        return cond(branches, a, pred=row[0] > 0)
    return while_loop(twice, total, steps=2)
y = scan(step, x[0] * 2, x)
output(y)
"""
PROGRAMS = {
    "cond": COND,
    "while": WHILE,
    "scan": SCAN,
    "vmap": VMAP,
    "jvp": JVP,
    "twice": SECOND_ORDER,
    "nested": NESTED,
}
each_program = pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)


def with_gradient(text):
    return text.replace("output(y", "output(grad(y, x), y")


def in_float64(text):
    return parse('x = input((3, 5), "float64", seed=1)\n' + text)


def slope_of(graph, name, direction):
    """By central differences."""
    call, step = graph.calls[0], 1e-6
    ends = [evaluate(graph, {**call, "x": Data(call["x"].array + sign * step * direction)})[name] for sign in (1, -1)]
    return (ends[0] - ends[1]) / (2 * step)


@each_program
def test_the_text_is_printed_as_it_was_read(text):
    graph = with_x(with_gradient(text))
    assert parse(to_text(graph)).digest == graph.digest


@each_program
def test_the_reference_agrees_with_plain_python(canary, text):
    for graph in (with_x(text), with_x(with_gradient(text)), pack([with_x(text)] * 2)):
        assert canary.examine(graph, find_mode(canary.framework, "clean")).judgement.verdict == "ok"


@each_program
def test_a_gradient_through_a_transform_is_the_slope(text):
    graph, direction = in_float64(with_gradient(text)), np.random.default_rng(0).normal(size=(3, 5))
    gradient = evaluate(graph)[graph.outputs[0]]
    assert (gradient * direction).sum() == pytest.approx(slope_of(graph, "y", direction).sum(), rel=1e-6)


def test_a_tangent_is_the_slope():
    graph = in_float64("def f(a):\nreturn softmax(a * a) + max(a)\ny, t = jvp(f, x, tangents=cos(x))\noutput(y, t)")
    values = evaluate(graph)
    assert np.allclose(values["t"], slope_of(graph, "y", np.cos(values["x"])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(a):\nreturn a, a\ny = cond(f, x)", "cond: needs the argument 'pred'"),
        ("def f(a):\nreturn a, a\ny = cond(f, x, pred=x > 0)", "pred must be bool"),
        ("def f(a):\nreturn a, a[0]\ny = cond(f, x, pred=x[0, 0] > 0)", "of the same types for a false one"),
        ("def f(a):\nreturn a\ny = while_loop(f, x)", "needs the argument 'steps'"),
        ("def f(a):\nreturn a[0]\ny = while_loop(f, x, steps=2)", "the next value of each parameter"),
        ("def f(a):\nreturn -a\noutput(while_loop(f, x, steps=10**15))", "past the limit of 20,000 nodes"),
        ("def f(a):\nreturn a\ny = scan(f, x)", "at least one tensor to scan over"),
        ("def f(a, b):\nreturn a\ny = vmap(f, x, x, in_axes=(0, 1))", "they have 3 and 5"),
        ("def f(a):\nreturn a\ny = vmap(f, x[:0])", "has no slices along axis 0"),
        ("def f(a):\nreturn a\ny = vmap(f, x, out_axis=2)", "cannot be stacked along axis 2"),
        ("def f(a):\na *= 2\nreturn a\ny = vmap(f, x)", "a body may write only"),
        ("def f(a):\nreturn a\ny, t = jvp(f, x, tangents=x[0])", "needs a like tangent"),
        ("y = scan([x])", "needs a body"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_gets_a_clear_error(text, message):
    with pytest.raises(GraphError) as error:
        with_x(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (COND, "y_true, y_false", "y_false, y_true"),
        (WHILE, "n_test", "None"),
        (WHILE.replace("i < 2", "i < 9"), "steps=4", "steps=3"),
        (SCAN, "reverse=True", "reverse=False"),
        (NESTED, "steps=2", "steps=1"),
    ],
    ids=["branch", "test", "steps", "order", "nested"],
)
def test_a_planted_fault_in_a_transform_is_caught(canary, text, right, wrong):
    def fault(call):
        return helper_call(call).replace(right, wrong) if call.node.is_transform else None

    faulty = replace(find_mode(canary.framework, "clean"), override=fault)
    assert canary.examine(with_x(text), faulty).judgement.verdict == "wrong-value"


@pytest.mark.parametrize(
    ("text", "right", "wrong", "verdict"),
    [
        (VMAP, "x[:, 0]", "x[:, 1]", "wrong-value"),
        (JVP, "cos(x)", "cos(x) * 1.001", "wrong-value"),
        (SECOND_ORDER, "sin(b) * a", "sin(b) * a * 1.001", "wrong-gradient"),
    ],
    ids=["vmap", "jvp", "twice"],
)
def test_a_slightly_wrong_result_is_caught(text, right, wrong, verdict):
    faulty = with_x(text.replace(right, wrong))
    assert judge(PortableReference(with_x(text)), evaluated(faulty)).verdict == verdict


@pytest.mark.parametrize(
    ("start", "steps", "written"), [("constant", 2, "steps=None"), ("constant", 1, "steps=1"), ("input", 4, "steps=4")]
)
def test_a_loop_has_no_second_counter_if_its_own_is_sure_to_end_it(canary, start, steps, written):
    graph = with_x(WHILE.replace("input", start).replace("steps=4", f"steps={steps}"))
    assert written in emit(graph, canary.framework, canary.baseline, "cpu").source
    assert canary.run_baseline(graph).judgement.verdict == "ok"


def test_a_second_derivative_at_a_kink_may_take_either_side():
    text = 'a = input((2,), "float32", values=[0, 1])\ng = grad(relu(a) * (a + 1), a)\noutput(grad(g, a))'
    permitted = PortableReference(parse(text)).rewritten(0).intervals[0]
    assert permitted.admits(np.float32([0, 2])).all() and permitted.admits(np.float32([2, 2])).all()
    assert not permitted.admits(np.float32([3, 1])).any()


def test_a_gradient_is_not_judged_where_a_framework_may_multiply_zero_by_infinity():
    text = "def f(a, b):\nreturn a * 2, sqrt(a - a)\ny, z = while_loop(f, x, x, steps=1)\noutput(grad(y, x))"
    outcome = evaluated(with_x(text))
    outcome.calls[0][0] = np.full((3, 5), np.nan, np.float32)
    assert not judge(PortableReference(with_x(text)), outcome).is_finding
    assert judge(PortableReference(with_x(text.replace("sqrt", "exp"))), outcome).is_finding


def test_a_seed_keeps_a_gradient_whose_body_is_still_needed():
    graph = with_x("def f(a, b):\nreturn a * b\ng, h = grad(f, x, x + 1)\noutput(g, h * 2)")
    assert forward_part(graph).digest == graph.digest


def test_the_mutators_work_inside_a_transform():
    graphs, bodies = list(map(with_x, PROGRAMS.values())), set()
    for seed in range(140):
        mutant, _ = mutated(Random(seed), graphs[seed % len(graphs)], Options())
        assert to_text(parse(to_text(mutant))) == to_text(mutant)
        bodies.add(tuple(node.op for node in mutant.nodes if node.within))
    assert len(bodies) > len(graphs)


@pytest.mark.parametrize(("text", "op"), [(COND, "cond"), (WHILE, "while_loop"), (SCAN, "scan"), (VMAP, "vmap")])
def test_the_shrinker_leaves_little_of_a_transform_that_is_needed(text, op):
    *_, smallest = shrink(with_x(text), lambda graphs: [one for one in graphs if any(n.op == op for n in one.ops)])
    assert [node.op for node in smallest.ops if not node.is_parameter] == [op]
    assert len(smallest.ops) <= 2 and len(smallest.ops[-1].results) == 1


def test_the_shrinker_unrolls_a_loop_that_is_not_needed():
    def failing(graphs):
        """Only the loop's last run gives a number this large."""
        return [one for one in graphs if any(value.max() > 100 for value in evaluate(one).values())]

    graph = parse('def f(a):\nreturn a * a\noutput(while_loop(f, input((), "int32", values=2), steps=3))')
    *_, smallest = shrink(graph, failing)
    assert not any(node.is_transform for node in smallest.ops)
