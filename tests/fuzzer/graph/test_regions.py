"""Bodies, gradients that later ops read, and state. Each check has a planted fault."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from fuzzer.graph.evaluate import evaluate, evaluated_calls
from fuzzer.graph.pack import pack
from fuzzer.graph.regions import Region, nested
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.target import find_mode
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at, mutated
from mutators.shrink.shrinker import shrink
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import evaluated, findings_of, run_script, with_x

CHECKPOINT = """
def body(a):
    t = sin(a)
    t[0] *= 2
    return t * x, t + 1
y, z = checkpoint(body, exp(x))
output(y - z, grad(y, x))
"""
TRAINING = """
w = state((5,), "float32", seed=2)
b = state((), "float32", values=0.5)
def loss(w, b):
    return sum(square(b - x @ w))
gw, gb = grad(loss, w, b)
w -= 0.01 * gw
b -= 0.01 * gb
output(x @ w)
again(x=input((3, 5), "float32", seed=3))
overwrite(w=input((5,), "float32", values=1.0))
again()
again()
"""
SHORT_FORM = """
w = state((5,), "float32", seed=2)
y = sum(tanh(1 - x * w))
g = grad(y, w)
g *= 0.1
w -= g
output(y)
again()
"""
NESTED = """
def outer(a):
    def inner(b):
        return tanh(b) * a
    return checkpoint(inner, a * 2) + x
output(checkpoint(outer, x[0]))
"""
COUNTER = 'n = state((), "int32", values=0)\nn += 1\noutput(x * 2)\nagain()\nagain()'
PROGRAMS = {"checkpoint": CHECKPOINT, "training": TRAINING, "short": SHORT_FORM, "nested": NESTED, "counter": COUNTER}


def verdict_in(examiner, graph, mode):
    return examiner.examine(graph, find_mode(examiner.framework, mode)).judgement.verdict


@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_the_text_keeps_its_meaning_however_it_is_indented(text):
    graph = with_x(text)
    lines = to_text(graph).splitlines()
    assert parse("\n".join(lines)).digest == graph.digest
    assert parse("\n".join(" " * (at % 3) + line.strip() for at, line in enumerate(lines))).digest == graph.digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(a):\nv = a + 1\noutput(x)", ":2: this body has no `return`"),
        ("def f(a):\nreturn a\noutput(x)", ":2: no op takes the body f"),
        ("def f(a):\nv = a + 1\nreturn v\ny = checkpoint(f, x)\noutput(v)", ":6: v is not defined"),
        ("def f(a):\na *= 2\nreturn a\noutput(checkpoint(f, x))", ":3: a body may write only to values that it makes"),
        ("def f():\nx[0] = 1\nreturn x\noutput(checkpoint(f))", ":3: a body may write only"),
        ("def f(a):\nreturn checkpoint(f, a)\noutput(checkpoint(f, x))", "that no other op has taken"),
        ("def f(a):\nimport os\nreturn a\noutput(checkpoint(f, x))", ":3: expected `name = ...`"),
        ("def f(a=exit()):\nreturn a\noutput(checkpoint(f, x))", "with plain names"),
        ("def f(a, b):\nreturn a\noutput(checkpoint(f, x))", "needs a value for each of a, b"),
        ("def f(a):\nreturn a, a\noutput(grad(f, x))", "return one value"),
        ("def f(a):\nreturn a\noutput(sin(f, x))", "sin takes no body"),
        ("def f(a):\nreturn a\noutput(x + f)", ":4: f is a body; pass it"),
        ("def f(a):\nreturn a\noutput(f(x))", ":4: f is a body; pass it"),
        ("def f(a):\nreturn a, a\ny, z = f(x)", ":4: f is a body; pass it"),
        ("def f(a):\nreturn a\noutput(grad(f, x), grad(f, x))", ":4: f is a body; pass it to one op"),
        ("def f(a):\nreturn x\noutput(checkpoint(f, scalar(2)))", "checkpoint: a Python number cannot be passed"),
        ("k = scalar(2)\ny = jax.lax.exp(x)  # -> float32[3, 5]", "only torch takes a scalar"),
        ("u = torch.sin(x)  # -> float32[3, 5]\ndef f():\nu[0] *= 2\nreturn u\ny = checkpoint(f)", "u is not one"),
        ("def f(a):\nt = -a\ntorch.neg(t, out=a)\nreturn t\ny = checkpoint(f, x)", "a is not one"),
        ("output(checkpoint(x))", "needs a body"),
        ("def f():\n" * 9, "nested past the limit of 8"),
        (f"def f(a):\nreturn {'-' * 101}a\noutput(checkpoint(f, x))", "past the limit of 100 levels"),
        ("def f(a):\n" + "a = -a\n" * 4000 + "return a\noutput(checkpoint(f, x))", "limit of 4,000 nodes"),
        ('output(x)\noverwrite(x=input((3, 5), "float32", seed=2))\nagain()', "overwrite cannot take x"),
        (f'{COUNTER}\nagain(n=input((), "int32", values=1))', "again cannot take n"),
        (f'{COUNTER}\noverwrite(n=input((), "int64", values=1))\nagain()', "a state keeps its type"),
        (f'{COUNTER}\noverwrite(n=input((), "int32", values=1))', "no call would see"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_a_clear_error(text, message):
    with pytest.raises(GraphError) as error:
        with_x(text)
    assert message in str(error.value)


def test_a_gradient_follows_the_parameter_and_not_the_value_that_is_read_from_outside():
    graph = with_x("def f(a):\nreturn a * x\noutput(grad(f, x), grad(x * x, x))")
    values = evaluate(graph)
    assert np.array_equal(values[graph.outputs[0]], values["x"])
    assert np.array_equal(values[graph.outputs[1]], 2 * values["x"])


@pytest.mark.parametrize("text", [CHECKPOINT, TRAINING, NESTED], ids=["checkpoint", "training", "nested"])
def test_the_mutators_work_inside_a_body(text):
    graph, bodies = with_x(text), set()
    for seed in range(80):
        mutant, _ = mutated(Random(seed), graph, Options())
        assert to_text(parse(to_text(mutant))) == to_text(mutant)
        bodies.add(tuple(node.op for node in mutant.nodes if node.within))
    assert len(bodies) > 3


def test_a_small_share_of_graphs_with_gradients_has_a_checkpoint():
    graphs = [graph_at(0, index, Options(max_ops=3, calls=1)) for index in range(3, 200, 4)]
    assert 0 < sum(any(node.op == "checkpoint" for node in graph.ops) for graph in graphs) < len(graphs) / 4


@pytest.mark.parametrize("is_body_needed", [True, False])
def test_the_shrinker_works_inside_a_body_and_inlines_one_that_is_not_needed(is_body_needed):
    def failing(graphs):
        return [one for one in graphs if any(n.op == "sin" and (n.within or not is_body_needed) for n in one.ops)]

    *_, smallest = shrink(with_x(CHECKPOINT), failing)
    assert [node.op for node in smallest.ops] == (["sin", "checkpoint"] if is_body_needed else ["sin"])


def test_a_pack_keeps_each_graphs_bodies_and_states(canary):
    graphs = [with_x(text) for text in PROGRAMS.values()]
    assert sum(isinstance(item, Region) for item in nested(pack(graphs).nodes)) == 3
    clean = find_mode(canary.framework, "clean")
    clean = replace(clean, scheduling=replace(clean.scheduling, pack=len(graphs)))
    results = canary.run_pack([canary.run_baseline(graph) for graph in graphs], clean)
    assert [result.judgement.verdict for result in results] == ["ok"] * len(graphs)


def test_a_wrong_value_inside_a_body_is_caught():
    graph = with_x(NESTED)
    faulty = with_x(NESTED.replace("tanh(b)", "tanh(b) * 1.001"))
    assert judge(PortableReference(graph), evaluated(graph)).verdict == "ok"
    assert judge(PortableReference(graph), evaluated(faulty)).verdict == "wrong-value"


@pytest.mark.parametrize("text", [TRAINING, SHORT_FORM], ids=["body", "short"])
def test_a_wrong_gradient_is_caught_in_the_op_that_reads_it(canary, text):
    assert verdict_in(canary, with_x(text), "clean") == "ok"
    assert verdict_in(canary, with_x(text), "wrong_gradient") == "wrong-value"


def test_a_lost_state_update_and_a_lost_overwrite_are_caught():
    graph = with_x(TRAINING)

    def verdict(calls):
        results = [[evaluate(graph, call)[name] for name in graph.observed] for call in calls]
        return judge(PortableReference(graph), Outcome("ran", results))

    right = evaluated_calls(graph)
    assert verdict(right).verdict == "ok"
    assert verdict(graph.calls).place.call == 1  # each call begins with what the caller last set
    left = {"w": replace(right[1]["w"], array=evaluate(graph, right[1])["w"])}
    assert verdict([*right[:2], {**right[2], **left}, right[3]]).place.call == 2


def test_a_late_call_that_rounding_blinds_is_not_excused_by_the_earlier_ones():
    graph = with_x('s = state((), "float32", values=0.3)\ns[...] = sin(s * 90)\noutput(x)' + "\nagain()" * 3)
    results = [[evaluate(graph, call)[name] for name in graph.observed] for call in evaluated_calls(graph)]
    judgement = judge(PortableReference(graph), Outcome("ran", results))
    assert judgement.verdict == "inconclusive" and judgement.unchecked[-1].what == "input s in call 4"


def test_a_fault_that_needs_state_is_shrunk_and_exported(canary, tmp_path):
    # The fault needs a root that float16 cannot invert, and the first call has none.
    graph = with_x('s = state((), "float32", values=4.0)\ny = x / sqrt(s)\ns -= 1\noutput(y)\nagain()\nagain()')
    assert canary.examine(graph, find_mode(canary.framework, "imprecise")).judgement.place.call in (1, 2)
    first, *_, last = findings_of(canary, graph, "imprecise")
    assert first.parsed.states and len(last.parsed.calls) == 1 and not last.parsed.states
    assert run_script(first, tmp_path).returncode == 1
    assert run_script(first, tmp_path, flags=["--baseline"]).returncode == 0
