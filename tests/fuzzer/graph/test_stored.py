"""Values that graph text holds by reference."""

import numpy as np
import pytest

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.stored import values_path, with_stored_values, write_values
from fuzzer.graph.text.parser import parse, read_graph
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import DTYPES, MAX_ELEMENTS, GraphError


def stored_graph(dtype="float32"):
    builder = Builder()
    x = builder.input(Data.of(np.arange(12).reshape(3, 4) % 5, dtype))
    return with_stored_values(builder.finish([builder.call("copy", x)]), most_listed=4)


def written(graph, path):
    path.write_text(to_text(graph))
    write_values(graph, path)
    return path


@pytest.mark.parametrize("dtype", DTYPES)
def test_stored_values_come_back_bit_for_bit(dtype, tmp_path):
    graph = stored_graph(dtype)
    again = read_graph(written(graph, tmp_path / "a.graph"))
    assert "values=" not in to_text(again)
    assert again.inputs[0].data.array.tobytes() == graph.inputs[0].data.array.tobytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path, key: path.unlink(), "cannot be read"),
        (lambda path, key: path.write_bytes(path.read_bytes()[:100]), "is truncated"),
        (lambda path, key: np.savez(path, other=np.zeros(1)), "written for another graph"),
        (lambda path, key: np.savez(path, **{key: np.zeros((3, 4), "float32")}), "have been changed"),
        (lambda path, key: np.savez(path, **{key: np.zeros(10**5)}), "past the limit of 12 elements"),
        (lambda path, key: np.savez(path, **{key: np.array([print])}), "pickled objects"),
    ],
)
def test_values_that_are_missing_or_changed_are_refused(spoil, message, tmp_path):
    path = written(graph := stored_graph(), tmp_path / "a.graph")
    spoil(values_path(path), graph.inputs[0].data.key)
    with pytest.raises(GraphError, match=message):
        read_graph(path)


def test_text_alone_reaches_no_file():
    with pytest.raises(GraphError, match="comes without them"):
        parse(to_text(stored_graph()))
    with pytest.raises(GraphError, match="the key that misfuse wrote"):
        parse('output(input((2,), "float32", stored="../weights"))')


def test_a_graph_without_native_calls_keeps_to_the_usual_limits():
    builder = Builder()
    x = builder.input(Data(np.zeros(MAX_ELEMENTS + 1, "int8"), is_stored=True))
    with pytest.raises(GraphError, match="past the limit"):
        builder.finish([builder.call("max", x)])


def test_a_remark_stays_a_comment():
    graph = stored_graph()
    text = to_text(with_stored_values(graph, 100), {graph.ops[0].name: "a\routput(x0)\n\0\x0cb"})
    assert parse(text).outputs == graph.outputs
