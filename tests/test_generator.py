from contextlib import suppress
from random import Random

import pytest
from helpers import evaluated, with_x

from fuzzer.errors import InputError
from fuzzer.graph.decompose import decomposed
from fuzzer.graph.functional import without_writes
from fuzzer.graph.ops import OPS
from fuzzer.graph.printer import to_text
from fuzzer.graph.spellings import SPELLINGS
from fuzzer.graph.types import DTYPES, GraphError
from mutators.draft import Options
from mutators.generate import check_options, graph_at
from mutators.mutate import MUTATORS, respell_negative
from oracles.judge import judge
from oracles.reference import Reference


@pytest.fixture(scope="module")
def sample():
    return [graph_at(0, index, Options()) for index in range(1000)]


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


@pytest.mark.parametrize("op", SPELLINGS)
def test_an_op_that_is_spelled_out_means_the_same(op):
    for index in range(25):
        graph = without_writes(graph_at(0, index, Options(focus=(op,), max_ops=2, calls=1, gradients=False))).graph
        spelled = decomposed(graph, OPS.keys() - SPELLINGS.keys())
        assert SPELLINGS.keys().isdisjoint(node.op for node in spelled.ops)
        assert not judge(Reference(graph), evaluated(spelled)).is_finding, to_text(graph)
