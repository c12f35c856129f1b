"""The modes that only timed campaigns run unasked."""

import pytest

from tests.support.helpers import result_in, with_x

pytestmark = pytest.mark.frameworks
LAYER = 'w = input((5, 4), "float32", seed=2)\noutput(relu(x @ w) + 1)'


@pytest.mark.parametrize("mode", ["inductor_automatic", "freezing", "autocast", "cpp_wrapper"])
def test_torch_runs_a_layer(torch, mode):
    assert result_in(torch, with_x(LAYER), mode).judgement.verdict == "ok"


def test_a_package_is_built_for_the_strides_of_its_arguments(torch):
    graph = with_x(LAYER.replace("output(", "output(argument(x[:, 1:]) * 2, "))
    assert result_in(torch, graph, "aot_inductor").judgement.verdict == "ok"


def test_autocast_changes_the_dtype_in_its_baseline_too(torch):
    result = result_in(torch, with_x(LAYER), "autocast")
    assert [run.calls[0][0].dtype.name for run in (result.outcome, result.baseline_run.outcome)] == ["bfloat16"] * 2


def test_channels_last_needs_an_image(torch):
    image = with_x('output(input((2, 3, 4, 5), "float32", seed=2) * 2)')
    verdicts = [result_in(torch, graph, "channels_last").judgement.verdict for graph in (image, with_x(LAYER))]
    assert verdicts == ["ok", "unsupported"]


@pytest.mark.parametrize("mode", ["auto_clustering", "litert"])
def test_many_inputs_and_outputs_keep_their_order(tensorflow, mode):
    """Sorted as text, the tenth would come before the second."""
    inputs = "".join(f'x{number} = input((2,), "float32", seed={number})\n' for number in range(12))
    outputs = ", ".join(f"x{number} * {number + 2}" for number in range(12))
    assert result_in(tensorflow, with_x(f"{inputs}output({outputs}, x)"), mode).judgement.verdict == "ok"
