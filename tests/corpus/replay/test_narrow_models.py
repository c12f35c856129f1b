"""Programs in half and 8-bit types, which are judged against float32 and module by module."""

from dataclasses import replace

import pytest

from corpus.replay.models import model_results
from fuzzer.targets.models.running import Original
from fuzzer.targets.target import find_mode
from oracles.original import OriginalCheck
from tests.corpus.replay.test_torch_models import imported, planted, with_modes
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
MODELS = ROOT / "tests" / "support" / "narrow_models.py"


def check_of(examiner, name, plan):
    model = imported(examiner, f"{MODELS}:{name}")
    plan = getattr(model, plan)
    one_call = plan if plan.is_scenario else replace(plan, calls=1)
    return OriginalCheck(Original(examiner.session, model, one_call), examiner.baseline)


@pytest.fixture(scope="module")
def training(torch_aot):
    return check_of(torch_aot, "bfloat16", "training")


def test_other_rounding_passes_with_each_modules_distance_from_float32(torch_aot, training):
    judgement, resolution = training.judge(planted(torch_aot, "rounding"))
    assert judgement.passed
    assert resolution < 0.05
    remarks = {one.what: one.remark for one in judgement.compared}
    assert "from float32, where eager's is" in remarks["the output of blocks.1"]
    assert "the gradient for the output of blocks.1" in remarks


def test_an_error_in_one_layer_is_found_where_the_output_hides_it(torch_aot):
    with with_modes(planted(torch_aot, "forward")):
        [result] = model_results(torch_aot, imported(torch_aot, f"{MODELS}:bfloat16"), print, gradients=False)
    assert (result.judgement.verdict, result.first_fault.origin.module) == ("wrong-value", "blocks.1.down")
    assert (result.judgement.compared[0].what, result.judgement.compared[0].verdict) == ("output", "ok")


def test_a_wrong_gradient_is_traced_to_its_layer(torch_aot, training):
    mode = planted(torch_aot, "backward")
    assert training.judge(mode)[0].verdict == "wrong-gradient"
    assert training.layers.wrong_module(mode) == "blocks.1.down"


def test_a_fault_that_only_the_whole_model_shows_is_found_beside_a_mask(torch_aot, training):
    judgement, _ = training.judge(planted(torch_aot, "whole"))
    assert (judgement.verdict, judgement.compared[-1].what) == ("wrong-value", "output")


def test_a_quantized_model_is_held_to_its_unquantized_run(torch_aot):
    check = check_of(torch_aot, "int8", "forward")
    assert check.plain.remarks["quantizes"]
    mode = planted(torch_aot, "forward")
    judgement, _ = check.judge(mode)
    assert (judgement.verdict, check.layers.wrong_module(mode)) == ("wrong-value", "blocks.1.down")
    assert "where eager's is 0%" not in judgement.detail


def test_quantizing_may_not_be_left_out(torch_aot):
    judgement, _ = check_of(torch_aot, "fake_quantized", "forward").judge(planted(torch_aot, "no_levels"))
    assert (judgement.verdict, "if it is quantized as in eager" in judgement.detail) == ("wrong-value", True)


@pytest.mark.parametrize("name", ["int8_levels", "dequantized_levels"])
def test_levels_that_are_rounded_down_are_wrong(torch_aot, name):
    assert check_of(torch_aot, name, "forward").judge(planted(torch_aot, "floor"))[0].verdict == "wrong-value"


def test_a_layer_that_autocast_should_spare_is_found_by_its_dtype(torch_aot):
    judgement, _ = check_of(torch_aot, "full_precision_head", "forward").judge(planted(torch_aot, "autocast"))
    assert judgement.verdict == "wrong-dtype"
    assert judgement.detail.endswith("the output of head is bfloat16, but in eager it is float32")


def test_a_float32_failure_is_traced_to_its_layer_without_a_graph(torch_aot):
    check = check_of(torch_aot, "float32", "forward")
    assert check.layers.wrong_module(planted(torch_aot, "forward")) == "blocks.1.down"


def test_five_training_steps_under_autocast_pass_when_compiled_with_taps(torch_aot):
    build = (
        "import os, torch\nos.environ['PLANTED_FAULT'] = 'rounding'\nreturn torch.compile(model, backend='aot_eager')"
    )
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build=build)
    judgement, _ = check_of(torch_aot, "training", "forward").judge(mode)
    assert judgement.passed
    assert "the output of model.blocks.2 in call 5 of model" in [one.what for one in judgement.compared]
