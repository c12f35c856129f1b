"""What the ops that change autograd mean, where they may stand, and that graphs with them are made and shrunk."""

import numpy as np
import pytest

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.gradients.flow import writes_that_autograd_refuses
from fuzzer.graph.gradients.limits import broken_limit
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops.autograd import NAMES
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import find_framework
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from mutators.shrink.autograd import fewer_backwards
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.autograd_programs import HOOK, OWN_BACKWARD, PROGRAMS
from tests.support.helpers import evaluated, with_x

GRADIENTS = {
    "own_backward": lambda x: x * x + 5,
    "dirty": lambda x: np.full_like(x, -3),
    "hook": lambda x: 2 * x + 2 * np.clip(x, -1, 1),
    "no_grad": lambda x: 2 * x,
    "random": lambda x: 9 * x,
}


def last_output(graph):
    return evaluate(graph)[graph.outputs[-1]]


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_printed_and_read_back_and_its_gradient_is_its_own(name):
    graph = with_x(PROGRAMS[name])
    assert to_text(parse(to_text(graph))) == to_text(graph) and broken_limit(graph) is None
    assert not judge(PortableReference(graph), evaluated(graph)).is_finding
    if name in GRADIENTS:
        np.testing.assert_allclose(last_output(graph), GRADIENTS[name](graph.calls[0]["x"].array), rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(g, h):\nreturn g\noutput(hook(f, x, x))", "must have one parameter"),
        ("def f(g):\nreturn g[0]\noutput(hook(f, x))", "must return a gradient that is float32"),
        ("def f(a):\nreturn a\noutput(checkpoint(f, x, saves='some'))", "saves must be one of nothing"),
        ("output(memory_budget(x, fraction=2))", "from 0 to 1"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(GraphError, match=message):
        with_x(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("def f(g):\nreturn g + 1\noutput(grad(hook(f, x), x))", "zero for a gradient of zero"),
        ("def f(g):\nreturn g\noutput(backward(f, x, of=x))", "must be returned by a custom_gradient"),
        ("def f(a):\nreturn a @ a.T\noutput(autocast(f, x))", "runs this op in bfloat16"),
        ("output(flip_signs(x))", "depends on what is drawn"),
        ("output(grad(flip_signs(x), x))", "depends on what is drawn"),
        ("output(flip_signs(x) * flip_signs(x))", "depends on what is drawn"),
        ("output(abs(flip_signs(x) + 1))", "cannot tell"),
        ("def f(a):\nreturn a\noutput(grad(no_grad(f, x), x) + 1)", "gradients can only be outputs"),
    ],
)
def test_a_graph_without_one_meaning_is_unsupported(text, reason):
    canary = find_framework("canary")
    with pytest.raises(Unsupported, match=reason):
        emit(with_x(text), canary, canary.baseline, "cpu")


def test_a_framework_without_hooks_does_not_take_the_derivative_instead():
    pytensor = find_framework("pytensor")
    with pytest.raises(Unsupported, match="changes a gradient"):
        emit(with_x(HOOK), pytensor, pytensor.baseline, "cpu")


@pytest.mark.parametrize(
    ("lines", "refused"),
    [
        ("x *= 2\nu = x + 1\nu[0] = 0\ny = sin(u)", set()),
        ("u = exp(x)\nu += 1\ny = u", {"u"}),
        ("u = sin(x)\nx *= 2\ny = u + x", {"x"}),
        ("y = x + 1\nx *= 2", {"x"}),
        ("u = x + 1\ndef f(g):\nreturn g * u\nv = hook(f, x)\nu *= 2\ny = u + v", {"u"}),
    ],
)
def test_a_write_stays_in_place_unless_autograd_may_have_saved_its_target(lines, refused):
    graph = with_x(f"{lines}\noutput(grad(y, x))")
    assert writes_that_autograd_refuses(graph, Memory(graph.nodes)) == refused


def test_the_shrinker_can_put_the_derivative_in_place_of_a_backward():
    graph = with_x(OWN_BACKWARD)
    plain = next(fewer_backwards(graph))
    assert not any(node.operation.body for node in plain.ops)
    np.testing.assert_allclose(last_output(plain), 2 * graph.calls[0]["x"].array + 2, rtol=1e-5)


@pytest.mark.parametrize("op", sorted(NAMES))
def test_each_op_can_be_the_focus(op):
    graph = graph_at(0, 0, Options(focus=(op,), max_ops=3, calls=1))
    assert op in {node.op for node in graph.ops} and broken_limit(graph) is None


def test_the_families_make_graphs_that_can_be_judged():
    for index in range(16):
        graph = graph_at(0, index, Options(families=("autograd", "custom-ops"), calls=1))
        assert broken_limit(graph) is None and to_text(parse(to_text(graph))) == to_text(graph)
        assert not judge(PortableReference(graph), evaluated(graph)).is_finding, to_text(graph)
