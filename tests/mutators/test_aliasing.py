"""The families of views and of twins, the caller's writes, and the shrink pass for views."""

from random import Random

import pytest

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from mutators.generate.draft import Options
from mutators.generate.generator import with_inputs
from mutators.generate.native import new_native_graph
from mutators.generate.samples import Samples
from mutators.mutate.callers import written_by_caller
from mutators.shrink.memory import plainer_writes_and_views
from mutators.shrink.order import complexity
from tests.support.helpers import with_x

SAMPLE = 'x = input((3, 4), "float32", seed=1)\noutput(torch.add(x, x, alpha=0.5))'


def graphs_of(torch, family, count):
    options = Options(samples=Samples({"add": [SAMPLE]}, torch.eager, torch.parse), families=(family,))
    for seed in range(count):
        graph, _ = new_native_graph(Random(seed), options, gradients=False)
        graph = with_inputs(Random(seed), graph, options)
        assert to_text(parse(to_text(graph))) == to_text(graph)
        yield graph


@pytest.mark.frameworks
def test_graphs_of_views_have_one_right_result(torch):
    graphs = list(graphs_of(torch, "views", 20))
    assert {torch.run_baseline(graph).judgement.verdict for graph in graphs} == {"ok"}
    assert {"argument", "returned"} <= {node.op for graph in graphs for node in graph.ops}


@pytest.mark.frameworks
def test_twins_are_compiled_afresh_and_a_caller_writes_before_the_backward_pass(torch):
    assert all(graph.restarted for graph in graphs_of(torch, "twins", 10))
    for graph in graphs_of(torch, "before-backward", 3):
        assert graph.gradients
        assert any(node.op == "returned" for node in graph.ops)


def test_the_caller_changes_every_output_that_can_be_written():
    graph = with_x('output(x + 1, x > 0, astype(x, "int8"), broadcast_to(x * 2, (2, 3, 5)))')
    written = written_by_caller(Random(0), graph, Options())
    before, after = evaluate(graph), evaluate(written)
    changed = [(before[old] != after[new]).all() for old, new in zip(graph.outputs, written.outputs, strict=True)]
    assert changed == [True, True, True, False]


@pytest.mark.frameworks
def test_native_views_and_writes_shrink_to_plain_ones(torch):
    graph = torch.parse(
        'x = input((6,), "float32", seed=1)\na, b = torch.Tensor.chunk(x, 2)\ntorch.Tensor.fill_(b, 58)\noutput(b)'
    )
    while simpler := [one for one in plainer_writes_and_views(graph) if complexity(one) < complexity(graph)]:
        graph = simpler[0]
    assert [node.dialect.expression(node) for node in graph.ops] == ["x[3:]", f"add({graph.outputs[0]}, 1)"]
