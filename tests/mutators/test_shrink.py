from itertools import islice
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from mutators.generate.strategies import graphs
from mutators.shrink import PASSES
from mutators.shrink.autograd import fewer_backwards
from mutators.shrink.details import fewer_arguments, literal_numbers
from mutators.shrink.indices import distinct_indices
from mutators.shrink.order import complexity
from mutators.shrink.shapes import smaller_sizes
from mutators.shrink.shrinker import shrink
from mutators.shrink.structure import halves
from tests.support.helpers import with_x

NATIVE_PASSES = (fewer_arguments, literal_numbers)
TESTED_APART = (*NATIVE_PASSES, distinct_indices, fewer_backwards)
PORTABLE_PASSES = [shrink_pass for shrink_pass in PASSES if shrink_pass not in TESTED_APART]
# Every portable pass has something to simplify here.
INTRICATE = parse("""
x = input((3, 5), "float16", seed=1)
values, indices = top_k(tanh(x) * 7, 2)
def body(a):
    return a[:, ::2]
def step(a, unused):
    return -a, unused
z, _ = while_loop(step, checkpoint(body, x), x, steps=2)
y = sum(z, axis=-1)
output(values, y, grad(y, x))
again(x=input((3, 5), "float16", seed=2))
""")


def smallest(graph, fails):
    *_, last = graph, *shrink(graph, lambda candidates: list(filter(fails, candidates)))
    return to_text(with_plain_names(last))


@pytest.mark.parametrize("shrink_pass", PORTABLE_PASSES, ids=lambda shrink_pass: shrink_pass.__name__)
def test_every_pass_finds_a_simpler_graph(shrink_pass):
    assert any(complexity(candidate) < complexity(INTRICATE) for candidate in shrink_pass(INTRICATE))


@pytest.mark.frameworks
@pytest.mark.parametrize("shrink_pass", [*NATIVE_PASSES, smaller_sizes], ids=lambda shrink_pass: shrink_pass.__name__)
def test_every_pass_for_native_calls_finds_a_simpler_graph(torch, shrink_pass):
    graph = torch.parse("""
x = input((32,), "float32", seed=1)
k = scalar(2)
output(torch.reshape(torch.add(x, k, alpha=3), [1, 32]))
""")
    assert any(complexity(candidate) < complexity(graph) for candidate in shrink_pass(graph))


def test_a_number_that_may_be_a_users_own_is_not_written_into_its_call():
    graph = parse(
        'x = input((2,), "float32", seed=1)\nk = scalar(0.37)\ny = torch.mul(x, k)  # -> float32[2]\noutput(y)'
    )
    with mock.patch("mutators.shrink.details.with_operation") as with_operation:
        assert list(literal_numbers(graph)) == []
    with_operation.assert_not_called()


@settings(max_examples=15)
@given(graphs(calls=1, max_ops=4))
def test_every_candidate_is_a_valid_graph(graph):
    for shrink_pass in PASSES:
        for candidate in islice(shrink_pass(graph), 4):
            assert parse(to_text(candidate)).outputs == candidate.outputs


def test_a_cut_edge_holds_its_recorded_value():
    def fails(graph):
        return any(node.op == "sin" and 10 in evaluate(graph)[node.args[0]] for node in graph.ops)

    graph = parse('x = input((2,), "float32", values=[2, 3])\noutput(sin(x * x + 1))')
    assert smallest(graph, fails) == 'x0 = input((), "float32", values=10.0)\nv0 = sin(x0)\noutput(v0)\n'


def test_several_results_stay_only_if_the_failure_needs_them():
    graph = with_x("values, indices = top_k(exp(x), 2)\noutput(values + 1, -indices)")
    both = smallest(graph, lambda candidate: any(len(node.results) == 2 for node in candidate.ops))
    assert [(node.op, len(node.results)) for node in parse(both).ops] == [("top_k", 2)]
    indices = smallest(graph, lambda candidate: any(part.op == "argtop_k" for part in candidate.by_name.values()))
    assert [node.op for node in parse(indices).ops] == ["argtop_k"]


def test_a_tensor_that_must_stay_large_keeps_only_the_odd_values_that_matter():
    def fails(graph):
        return any(node.type.size == 4096 and np.isnan(node.data.array).any() for node in graph.inputs)

    values = ", ".join("nan" if at % 7 == 3 else str(at % 5) for at in range(4096))
    graph = parse(smallest(parse(f'x = input((4096,), "float32", values=[{values}])\noutput(-x)'), fails))
    assert np.count_nonzero(graph.inputs[0].data.array != 1) == 1


def test_a_tensor_that_must_stay_large_keeps_a_seed():
    def fails(graph):
        return any(node.data.array.size >= 1024 and node.data.array.std() > 0 for node in graph.nodes if node.is_leaf)

    text = smallest(parse('x = input((4096,), "float32", seed=7)\noutput(sum(x))'), fails)
    assert text.startswith('x0 = input((1024,), "float32", seed=0, kind="integers", low=0, high=3)\n')


def test_the_indices_of_a_write_end_up_distinct():
    def fails(graph):
        return any(node.family == "scatter" and node.tensors[1].type.size == 3 for node in graph.ops)

    graph = parse("""
x = input((5,), "float32", seed=1)
at = input((3,), "int64", values=[1, 4, 1])
output(scatter_add(x, at, input((3,), "float32", seed=2), axis=0))
""")
    shrunk = parse(smallest(graph, fails))
    assert len(set(shrunk.by_name[shrunk.ops[-1].reads[1]].data.array)) == 3


def test_a_long_graph_takes_fewer_trials_than_it_has_ops_to_reach_the_two_that_fail():
    chain = [f"v{at + 1} = {'tanh' if at in (13, 14) else 'sin'}(v{at})" for at in range(40)]
    graph, trials = parse("\n".join(['v0 = input((4,), "float32", seed=1)', *chain, "output(v40)"])), []

    def failing(candidates):
        trials.extend(candidates)
        return [one for one in candidates if sum(node.op == "tanh" for node in one.ops) == 2]

    assert any(len(step.ops) == 2 for step in shrink(graph, failing))
    assert len(trials) < 40


def test_batches_grow_while_nothing_fails_and_hold_every_candidate():
    batches, singles = [], []
    assert not list(shrink(INTRICATE, batches.append, in_batches=True))
    assert not list(shrink(INTRICATE, singles.extend))
    assert [graph.digest for batch in batches for graph in batch] == [graph.digest for graph in singles]
    assert len(batches[0]) < len(batches[3])


def test_half_of_a_graph_may_cut_through_nested_transforms():
    graph = parse("""
xs = input((2, 3, 3), "float32", seed=1)
w = input((3, 3), "float32", seed=2)
def step(a, b, row):
    is_negative = a[0, 0] < 0
    rolled = roll(row, 1)
    def branches(c, d):
        turned = permute_dims(c, (-1, 0))
        first = maximum(matrix_transpose(d), turned)
        other = permute_dims(rolled, (-1, 0))
        return turned, first, other, maximum(other, matrix_transpose(d))
    u, v = cond(branches, row, a, pred=is_negative)
    return v, v, u, b
last, _, us, bs = scan(step, w, w, xs, carries=2)
output(last, _, us, grad(last, w))
""")
    assert all(len(half.ops) < len(graph.ops) for half in halves(graph))
