"""The inputs that an export and its reference get in their later calls."""

import numpy as np
import pytest

from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.varying import Search


@pytest.fixture
def later_calls(monkeypatch):
    def search(examples, axes=None, takes=lambda inputs: True, checks_indices=True):
        first = {name: np.array(x) for name, x in examples.items()}
        monkeypatch.setitem(SOURCE, "export_names", {})
        monkeypatch.setitem(SOURCE, "open_axes", axes or {name: [None] * x.ndim for name, x in first.items()})

        def call(inputs):
            if not takes(inputs):
                raise ValueError

        return Search(call, checks_indices=checks_indices).later_calls(first)

    return search


@pytest.mark.parametrize(
    ("name", "example", "other"),
    [
        ("x", [8.0, 16.0], [7.0, 14.0]),
        ("x", [[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [1, 1, 0]]),
        ("padding", [[False, False]], [[False, True]]),
        ("mask", [[1, 1, 1, 0]], [[1, 1, 0, 0]]),
        ("token_type_ids", [[0, 0, 0]], [[0, 0, 1]]),
        ("x", [[1, 2], [3, 4]], [[3, 4], [1, 2]]),
        ("input_ids", [[1, 2, 3]], [[3, 1, 2]]),
    ],
)
def test_each_kind_of_input_gets_other_values(later_calls, name, example, other):
    answer, [second] = later_calls({name: example})
    assert (second[name].tolist(), answer["unvaried"]) == (other, [])


def test_an_input_that_cannot_safely_change_is_kept_and_named(later_calls):
    examples = {"position_ids": [[0, 1, 2]], "offsets": [0, 2, 5], "mask": [[1, 0, 0]], "causal": np.tri(3, dtype=bool)}
    assert later_calls(examples)[0]["unvaried"] == list(examples)
    assert later_calls({"columns": [[7, 0, 3]]}, checks_indices=False)[0]["unvaried"] == ["columns"]


def test_a_change_that_the_reference_refuses_does_not_cost_the_others(later_calls):
    answer, _ = later_calls({"types": [[0, 0]], "mask": [[1, 1]]}, takes=lambda inputs: not inputs["types"].any())
    assert answer["unvaried"] == ["types"]


@pytest.mark.parametrize(
    ("takes", "sizes"),
    [
        (lambda a, b, c: True, {"a": 5, "b": 5, "c": 9}),
        (lambda a, b, c: a == b and a <= 4 and c == 8, {"a": 3, "b": 3}),
        (lambda a, b, c: a == b == 4 and c % 8 == 0, {"c": 16}),
        (lambda a, b, c: a + b == c, {"a": 5, "b": 5, "c": 10}),
        (lambda a, b, c: (a, b, c) == (4, 4, 8), {}),
    ],
)
def test_each_open_axis_gets_a_size_that_the_reference_takes(later_calls, takes, sizes):
    examples, axes = {"a": np.ones(4), "b": np.ones(4), "c": np.ones(8)}, {name: [name] for name in "abc"}
    answer, calls = later_calls(examples, axes, lambda inputs: takes(*map(len, inputs.values())))
    assert answer["other_sizes"] == sizes
    assert {name: len(x) for name, x in calls[-1].items()} == {"a": 4, "b": 4, "c": 8, **sizes}
