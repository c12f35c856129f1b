"""Scenarios: a user's function that takes `compile`, and makes its own calls."""

from dataclasses import replace
from functools import cache
from unittest import mock

import pytest

from corpus.replay.models import model_results
from fuzzer.errors import InputError
from fuzzer.targets.models.importing import load_model
from fuzzer.targets.models.model import ModelInputs, model_file
from fuzzer.targets.models.running import Original
from fuzzer.targets.target import Installed, find_mode
from oracles.native import shadowed
from oracles.original import OriginalCheck
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
SCENARIOS = ROOT / "tests" / "support" / "torch_scenarios.py"
STATEFUL = ROOT / "tests" / "support" / "stateful_programs.py"


@pytest.fixture(scope="module")
def examiner(examiner_of):
    examiner = examiner_of("torch:aot_eager")
    examiner.session.start(find_mode(examiner.framework, "aot_eager"))  # so that each runner has Dynamo imported
    return examiner


@pytest.fixture(scope="module", autouse=True)
def _fewer_shadows():
    """The later trials take most of the time of a finding, and can only excuse more."""
    with mock.patch.object(shadowed.ShadowReference, "trials", shadowed.TRIALS[:1]):
        yield


def loaded(examiner, name, path=SCENARIOS):
    return load_model(examiner.session, model_file(f"{path}:{name}", ModelInputs()))


@pytest.fixture(scope="module")
def judged(examiner):
    """Gives the verdict on a scenario with a planted fault. The tests of one scenario share its reference."""

    @cache
    def check_of(name, path):
        model = loaded(examiner, name, path)
        return OriginalCheck(Original(examiner.session, model, model.forward), examiner.baseline)

    def judged(name, fault, path=SCENARIOS):
        build = f"import os\nos.environ['PLANTED_FAULT'] = {fault!r}\nreturn model"
        return check_of(name, path).judge(replace(find_mode(examiner.framework, "aot_eager"), build=build))

    return judged


def result_of(examiner, name, mode="aot_eager"):
    with mock.patch.object(Installed, "modes", [find_mode(examiner.framework, mode)]):
        [result] = model_results(examiner, loaded(examiner, name), print, gradients=False)
    return result


@pytest.mark.parametrize("name", ["training", "whole_steps", "training_step", "with_own_updates", "decoding"])
def test_rounding_that_would_grow_over_the_steps_passes_sharply(judged, name):
    judgement, resolution = judged(name, "rounding")
    assert judgement.passed, judgement.unchecked or judgement.detail
    assert resolution < 0.01


@pytest.mark.parametrize(
    ("name", "fault", "verdict", "text"),
    [
        ("training", "late_output", "wrong-value", "] in call 3 of model is "),
        ("training", "late_gradient", "wrong-gradient", "] for call 3 of model is "),
        ("whole_steps", "late_step", "wrong-value", "] in call 3 of step is "),
        ("decoding", "lost_write", "wrong-value", "] in call 21 of decode is 0.0"),
        ("decoding", "alias", "wrong-value", "states[29, "),
        ("decoding", "text", "wrong-value", "text that the scenario returns is 'other', but in eager it is 'done'"),
        ("catching", "no_error", "wrong-value", "call 2 of looked_up returns a value, but eager raises IndexError"),
        ("not_catching", "no_error", "wrong-value", "call 1 of looked_up returns a value, but eager raises"),
        ("swallowing", "error", "error", "ValueError: planted"),
    ],
)
def test_a_fault_is_found_and_named_by_its_call(judged, name, fault, verdict, text):
    judgement, _ = judged(name, fault)
    assert (judgement.verdict, text in judgement.detail) == (verdict, True), judgement.detail


@pytest.mark.parametrize(
    ("name", "fault", "text"),
    [
        ("keeping", "nested", "attribute model.meter.peaks.train[0]["),
        ("keeping", "string", "attribute model.meter.stage in call 1 of step is 'cold', but in eager it is 'warm'"),
        ("keeping", "detached", "attribute model.penalty in call 1 of step is a tensor that does not require grad"),
        ("keeping", "closure", "variable steps in call 1 of step is 2"),
        ("keeping", "rate", "attribute optimizer.param_groups[0].lr in call 1 of step is 0.03"),
        ("keeping", "zero_gradient", "parameter spare at the end of the scenario is changed, though eager leaves it"),
        ("refusing", "other_error", "call 1 of refuse raises TypeError, but eager raises OverflowError"),
    ],
)
def test_what_a_scenario_does_not_return_is_compared_too(judged, name, fault, text):
    judgement, _ = judged(name, fault, STATEFUL)
    assert (judgement.is_finding, text in judgement.detail) == (True, True), judgement.detail


def test_the_marks_and_caches_of_libraries_are_no_finding(judged):
    judgement, _ = judged("keeping", "marks", STATEFUL)
    assert judgement.passed, judgement.unchecked or judgement.detail
    assert "parameter model.layer.weight at the end of the scenario" in [one.what for one in judgement.compared]


def test_a_scenarios_own_call_of_the_compiler_compiles_in_a_mode_and_not_in_eager(judged):
    judgement, _ = judged("compiling_by_itself", "none", STATEFUL)
    assert (judgement.verdict, judgement.detail.startswith("result[0][")) == ("wrong-value", True), judgement.detail


def test_an_error_that_eager_raises_too_passes_only_if_the_scenario_goes_on(judged):
    assert judged("catching", "none")[0].passed
    [unchecked] = judged("not_catching", "none")[0].unchecked
    assert unchecked.why == "eager raises IndexError there, and the scenario does not catch it"


def test_text_that_rounding_changes_is_neither_a_pass_nor_a_finding(judged):
    judgement, _ = judged("printing", "rounding")
    assert list(map(str, judgement.unchecked)) == [
        "log that the scenario returns: it differs from eager's, but rounding alone changes it too"
    ]
    assert ("loss that the scenario returns", "ok") in [(one.what, one.verdict) for one in judgement.compared]


def test_dropout_is_seeded(examiner):
    assert result_of(examiner, "with_dropout").judgement.passed


def test_other_draws_are_neither_a_pass_nor_a_finding_and_hide_no_fault(judged):
    judgement, _ = judged("with_dropout", "unused_draw")
    assert (judgement.verdict, "draws other random numbers" in judgement.detail) == ("inconclusive", True), judgement
    assert judged("with_dropout", "scale")[0].verdict == "wrong-value"


@pytest.mark.parametrize(
    ("name", "where"),
    [("stale_guard", "call 2 of <lambda>, in Dynamo"), ("dropped_effect", "AOTAutograd")],
)
def test_a_failure_is_narrowed_to_its_call_and_stage(examiner, name, where):
    assert str(result_of(examiner, name).first_fault) == f"it first goes wrong in {where}"


def test_the_users_code_gets_automatic_dynamic_shapes_and_the_graph_caches(examiner):
    assert result_of(examiner, "growing").judgement.passed
    # Only a run that compiles has a tag for its caches, so here the scenario's result tells the settings.
    assert "is 'True True True', but in eager" in result_of(examiner, "reading_the_settings").judgement.detail


@pytest.mark.parametrize(
    ("name", "mode", "why"),
    [
        ("past_the_recompile_limit", "aot_eager", "Dynamo reached its recompile_limit of 1"),
        ("never_compiling", "aot_eager", "never calls anything that it has passed to its `compile`"),
        ("never_compiling", "eager", "never calls anything"),
    ],
)
def test_code_that_ran_eagerly_is_no_pass(examiner, name, mode, why):
    judgement = result_of(examiner, name, mode).judgement
    assert (judgement.is_finding, why in judgement.unchecked[0].why) == (False, True), judgement


def test_a_scenario_with_an_error_of_its_own_is_refused_with_its_line(examiner):
    with pytest.raises(InputError, match=r"broken\(compile\) raises in eager \(line \d+\): RuntimeError"):
        loaded(examiner, "broken")


@pytest.mark.parametrize("marker", ["__init__.py", "README"])
def test_a_model_in_a_package_finds_its_siblings_and_the_python_path(examiner, tmp_path, monkeypatch, marker):
    files = {
        f"project/{marker}": "",
        f"project/nets/{marker}": "",
        "project/sizes.py": "WIDTH = 3",
        "project/nets/layers.py": "from torch.nn import Tanh",
        "elsewhere/data_of_project.py": "from torch import ones",
        "project/nets/case.py": "from data_of_project import ones\nfrom project.nets.layers import Tanh\n"
        "from ..sizes import WIDTH\ndef case(): return Tanh(), ones(WIDTH)",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "elsewhere"))
    model = loaded(examiner, "case", tmp_path / "project/nets/case.py")
    assert (model.forward.calls, model.imported) == (3, None)
