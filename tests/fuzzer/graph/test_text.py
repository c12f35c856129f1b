import codecs

import numpy as np
import pytest
from hypothesis import given, settings

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.pack import pack, unpack
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.text.parser import MAX_TEXT_BYTES, parse, read_graph
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from mutators.generate.strategies import graphs
from oracles.judge import differs
from tests.support.helpers import with_x

CLEAN = '# déjà vu\nx = input((2,), "float32", values=[1, -inf])\ny = x[::-1] + 1\noutput(y)\n'


def observed(graph, call=0):
    values = evaluate(graph, graph.calls[call])
    return [values[name] for name in graph.observed]


def same(ours, theirs):
    return all(
        a.dtype == b.dtype and a.shape == b.shape and not differs(a, b).any() for a, b in zip(ours, theirs, strict=True)
    )


@given(graphs())
def test_text_gives_the_same_graph_again(graph):
    again = parse(to_text(graph))
    assert to_text(again) == to_text(graph)
    assert all(same(observed(again, at), observed(graph, at)) for at in range(len(graph.calls)))


@given(graphs())
def test_shape_rules_agree_with_numpy(graph):
    for name, value in evaluate(graph).items():
        assert (value.shape, value.dtype.name) == (graph.type_of(name).shape, graph.type_of(name).dtype)


@given(graphs(focus=["setitem"]))
def test_functional_updates_mean_what_writes_do(graph):
    functional = without_writes(graph)
    assert not any(node.is_write for node in functional.graph.nodes)
    values = evaluate(functional.graph)
    inputs = [values[functional.updated.get(node.name, node.name)] for node in graph.inputs]
    assert same([*(values[name] for name in functional.graph.outputs), *inputs], observed(graph))


@settings(max_examples=30)
@given(graphs(), graphs())
def test_a_pack_gives_each_graph_its_own_results(first, second):
    packed = pack([first, second])
    parts = unpack([first, second], [observed(packed, at) for at in range(len(packed.calls))])
    assert same(parts[0][-1], observed(first, -1))
    assert same(parts[1][-1], observed(second, -1))


def test_seeds_mean_what_the_format_promises():
    graph = parse('a = input((3,), "float16", seed=7)\nb = input((6,), "int8", seed=7)\noutput(a, b)')
    assert observed(graph)[0].tobytes() == np.random.RandomState(7).standard_normal(3).astype("float16").tobytes()
    assert observed(graph)[1].tolist() == np.random.RandomState(7).randint(-9, 10, 6).tolist()


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ('"int8", seed=7, kind="integers", low=-100, high=100', "[75, 96, -75, -33]"),
        ('"float32", seed=7, kind="uniform", low=2, high=4', "[2.1526165, 3.5598376, 2.8768184, 3.4469304]"),
        ('"float16", seed=7, kind="powers_of_two"', "[0.5, -0.5, 1.0, -0.125]"),
        ('"bfloat16", seed=7, kind="probabilities"', "[0.125, 0.25, 0.625, 0.0]"),
        ('"int16", seed=7, kind="edge_cases"', "[-32768, 32767, -6, -2]"),
        ('"float16", seed=7, kind="edge_cases"', "[1.69, -0.4658, nan, 0.4075]"),
    ],
)
def test_no_kind_of_values_ever_changes(arguments, values):
    assert f"values={values})" in to_text(parse(f"output(input((4,), {arguments}))"))


def test_several_results_come_from_one_node():
    graph = parse('x = input((4,), "int8", values=[3, 9, 1, 7])\nv, i = top_k(x, 2)\noutput(v, i)')
    assert [array.tolist() for array in observed(graph)[:2]] == [[9, 7], [1, 3]]
    assert [(node.names, node.dtype) for node in graph.ops] == [(["v", "i"], "int8")]
    assert "\nv, i = top_k(x, 2)\n" in to_text(graph)


def test_a_nodes_dtype_is_that_of_its_data_and_not_of_its_indices_or_condition():
    graph = with_x('at = input((2,), "int32", values=0)\nu = take(x, at, axis=0)\noutput(where(u > 0, u, 1))')
    assert [node.dtype for node in graph.ops] == ["float32"] * 3
    assert graph.ops[-1].operands[2].type.dtype == "float32"


def test_writes_go_through_views():
    graph = parse('x = input((2, 2), "int32", values=[1, 2, 3, 4])\nv = x.T[::-1]\nv[0] = 9\nx *= 2\noutput(v)')
    assert [array.tolist() for array in observed(graph)] == [[[18, 18], [2, 6]], [[2, 18], [6, 18]]]


def test_spelling_is_kept():
    text = to_text(with_x("output(x + 0, add(x, 0.0), x[-9:-1], sum(x, axis=-1))"))
    assert all(part in text for part in ("x + 0\n", "add(x, 0.0)", "x[-9:-1]", "axis=-1"))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        (CLEAN + "\n  \n\n").encode(),
        CLEAN.rstrip().replace("\n", "\n\t").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "a.graph").write_bytes(saved)
    assert to_text(read_graph(tmp_path / "a.graph")) == to_text(parse(CLEAN))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = multipy(x, x)", "did you mean 'multiply'"),
        ("y = xx + 1", "xx is not defined"),
        ("y = sum(x, axsi=0)", "did you mean 'axis'"),
        ("y = sum(x, axis=2)", "axis 2 is out of range"),
        ("y = squeeze(x[0, 0], axis=0)", "axis 0 is out of range"),
        ("y = x + x.T", "do not broadcast"),
        ('y = astype(x, "int8") + 0.5', "float scalar"),
        ('y = x + astype(x, "float64")', "share a dtype"),
        ('y = astype(x, "flaot32")', "did you mean 'float32'"),
        ('y = input((2,), "int8", values=[1, 300])', "outside int8"),
        ('y = input((2,), "float32", values=[1])', "holds 2 values"),
        ('y = input((100000, 100000), "float32", seed=1)', "past the limit"),
        ("y = tile(x, (100000, 100000))", "past the limit"),
        ("y = " + "-" * 150 + "x", "nested past the limit"),
        ("broadcast_to(x, (2, 3, 5))[0] = 1", "read-only"),
        ('y = input((2,), "int8", seed=1, kind="uniform", low=0, high=1)', "needs a float dtype"),
        ('y = input((2,), "int8", seed=1, kind="integers", low=0, high=300)', "from -128 to 127"),
        ('y = input((2,), "float16", seed=1, kind="uniform", low=0, high=inf)', "must be finite"),
        ('y = input((2,), "float32", seed=1, kind="uniform")', "needs numbers low and high"),
        ('y = input((2,), "float32", seed=1, kind="edge_case")', "did you mean 'edge_cases'"),
        ('y = input((2,), "float32", seed=1, low=0)', "low and high go with"),
        ('y = input((2,), "float32", values=1, kind="uniform")', "kind goes with seed"),
        ("a, b = sum(x)", "have several results"),
        ("y = (x", "never closed"),
        ("import os", "expected `name = ...`"),
        ('y = __import__("os").system("exit")', "plain functions"),
        ("y = os.getpid()", "a graph cannot call os.getpid"),
        ("y = x.cumsum()", "write cumulative_sum(x, ...)"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, message):
    with pytest.raises(GraphError, match=r"^<graph>:2: ") as error:
        with_x(f"{line}\noutput(x)")
    assert message in str(error.value)


def test_text_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big.graph").write_text("#" * (MAX_TEXT_BYTES + 1))
    with pytest.raises(GraphError, match="past the limit of 2 MiB"):
        read_graph(tmp_path / "big.graph")
