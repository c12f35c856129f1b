from contextlib import suppress
from random import Random

import pytest

from fuzzer.errors import InputError
from fuzzer.graph.ops import OPS
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.fallbacks import FALLBACKS
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import DTYPES, GraphError
from mutators.generate.draft import Options
from mutators.generate.families.memory import memory_graph
from mutators.generate.families.near_miss import instance_of
from mutators.generate.families.rules import RULES
from mutators.generate.generator import check_options, graph_at, new_graph, offspring
from mutators.mutate import MUTATORS
from mutators.mutate.slicing import respell_negative
from oracles.judge import judge
from oracles.reference import Reference
from tests.support.helpers import evaluated, with_x


@pytest.fixture(scope="module")
def sample():
    return [graph_at(0, index, Options()) for index in range(2500)]


def test_a_seed_gives_the_same_graphs(sample):
    assert [to_text(graph_at(0, index, Options())) for index in (7, 3)] == [to_text(sample[7]), to_text(sample[3])]
    assert to_text(graph_at(1, 7, Options())) != to_text(sample[7])
    assert len({graph.digest for graph in sample}) == len(sample)


def test_it_reaches_every_op_dtype_and_awkward_shape(sample):
    nodes = [node for graph in sample for node in graph.nodes]
    assert {node.op for node in nodes} == {*OPS, "input", "constant"}
    assert {node.type.dtype for node in nodes} == set(DTYPES)
    assert {node.type.rank for node in nodes} >= set(range(6))
    assert {size for node in nodes for size in node.type.shape} >= {0, 1, 7, 8, 9, 16, 17, 33, 4099}
    slices = [entry for node in nodes for entry in node.attrs.get("index", ()) if isinstance(entry, slice)]
    assert {entry.step for entry in slices} >= {None, 2, -1, -2}
    assert any((entry.stop or 0) < 0 for entry in slices)


@pytest.mark.parametrize("op", OPS)
def test_focus_puts_the_op_in_every_graph(op):
    for index in range(4):
        assert op in {node.op for node in graph_at(0, index, Options(focus=(op,))).ops}


def test_dtypes_limits_the_data():
    nodes = [node for index in range(200) for node in graph_at(0, index, Options(dtypes=("float16",))).nodes]
    assert {node.type.dtype for node in nodes} == {"float16", "bool", "int32", "int64"}


def test_a_focus_that_no_dtype_fits_is_refused():
    with pytest.raises(InputError, match="sin takes none"):
        check_options(Options(focus=("sin",), dtypes=("int8",)))


@pytest.mark.parametrize("mutator", MUTATORS, ids=lambda mutator: mutator.__name__)
def test_every_mutator_changes_some_graphs(mutator, sample):
    changed = 0
    for number, graph in enumerate(sample[:60]):
        with suppress(GraphError):
            mutant = mutator(Random(number), graph, Options())
            evaluated(mutant)
            changed += mutant.digest != graph.digest
    assert changed >= 3


def test_a_respelled_index_selects_the_same_elements():
    graph = with_x("output(x[1, 0:4:2])")
    mutant = respell_negative(Random(0), graph, Options())
    assert "x[-2, -5:-1:2]" in to_text(mutant)
    assert evaluated(mutant).calls[0][0].tolist() == evaluated(graph).calls[0][0].tolist()


@pytest.mark.parametrize("forms", RULES, ids=lambda forms: forms[0])
def test_every_form_of_a_rule_gives_varied_graphs(forms):
    for form in forms:
        programs = set()
        for seed in range(6):
            with suppress(GraphError):
                programs.add(instance_of(form, Random(seed), Options()).structure_digest)
        assert len(programs) >= 3, form


def test_a_family_holds_the_rule_itself_and_misses_it_in_each_way():
    graphs = [instance_of("x ** 2", Random(seed), Options()) for seed in range(200)]
    powers = [(graph, node) for graph in graphs for node in graph.ops if node.op == "pow"]
    scalars = {repr(node.args[1]) for _, node in powers if not isinstance(node.args[1], str)}
    assert scalars > {"2", "2.0"}
    assert any(node.type.size > graph.by_name[node.args[0]].type.size for graph, node in powers if node.reads[1:])
    assert len({node.type.dtype for _, node in powers}) >= 7
    assert any(len(graph.outputs) > 1 for graph in graphs)


def test_the_memory_family_writes_to_what_was_copied_and_to_arguments_that_overlap():
    graphs = [new_graph(Random(seed), Options(), memory_graph, gradients=False) for seed in range(100)]
    writing = [{node.op for node in graph.ops} for graph in graphs if any(node.is_write for node in graph.ops)]
    assert len(writing) > 85
    assert all(sum(op in ops for ops in writing) >= 5 for op in ("argument", "slice_update"))


def test_a_mutant_of_a_kept_graph_keeps_to_the_options():
    parent = with_x("y = tanh(x) + x\noutput(grad(y, x))")
    options, made = Options(focus=("tanh",), dtypes=("float32",), max_ops=4), []
    for seed in range(60):
        with suppress(GraphError):
            made.append(offspring(Random(seed), parent, options, MUTATORS, gradients=False)[0])
    assert len({graph.structure_digest for graph in made}) > 15
    assert all("tanh" in {node.op for node in graph.ops} and len(graph.ops) <= 4 for graph in made)
    assert not any(graph.gradients for graph in made)
    with pytest.raises(GraphError):
        offspring(Random(0), with_x('output(astype(x, "int8"), x)'), options, MUTATORS, gradients=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trunc_divide(x, 2)", [[-3, -1, 0], [0, 1, 3]]),
        ("trunc_divide(x, -2)", [[3, 1, 0], [0, -1, -3]]),
        ("trunc_divide(astype(x, 'float32'), 2)", [[-3, -1, 0], [0, 1, 3]]),
        ("diagonal(x, 1)", [-2, 7]),
        ("diagonal(x, -1)", [0]),
        ("sliding_window(x, 2)", [[[-7, -2], [-2, -1]], [[0, 3], [3, 7]]]),
        ("sliding_window(x, 1, step=2, axis=0)", [[[-7], [-2], [-1]]]),
        ("vector_norm(astype(x, 'float32'), axis=1, ord=1)", [10, 10]),
        ("vector_norm(astype(x, 'float32'), ord=inf)", 7),
        ("vector_norm(astype(x[:, 1] + 1, 'float64'))", 17**0.5),
    ],
)
def test_what_some_composite_ops_mean(text, expected):
    graph = parse(f"x = input((2, 3), 'int8', values=[-7, -2, -1, 0, 3, 7])\noutput({text})")
    assert evaluated(graph).calls[0][0].tolist() == expected


@pytest.mark.parametrize("op", FALLBACKS)
def test_an_op_that_is_spelled_out_means_the_same(op):
    for index in range(25):
        graph = without_writes(graph_at(0, index, Options(focus=(op,), max_ops=2, calls=1, gradients=False))).graph
        spelled = decomposed(graph, OPS.keys() - FALLBACKS.keys())
        assert FALLBACKS.keys().isdisjoint(node.op for node in spelled.ops)
        assert not judge(Reference(graph), evaluated(spelled)).is_finding, to_text(graph)
