"""A user's PyTorch model: how it is imported, and what is said of it."""

import subprocess
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from corpus.replay.models import failure_to_minimize, model_results, training_graph
from fuzzer.errors import CouldNotTell, InputError
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.rewrite.portable_equals import as_portable
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.mode import Contract
from fuzzer.targets.models.importing import LIMITS, import_model
from fuzzer.targets.models.model import ModelInputs, model_file
from fuzzer.targets.models.running import Original
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.target import Installed, find_mode
from mutators.generate.drawn_values import has_telling_values, without_telling_values
from mutators.generate.pieces import pieces_of
from mutators.shrink.structure import tried
from oracles import original
from oracles.original import OriginalCheck, judge_imported_graph
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
MODELS = ROOT / "tests" / "support" / "torch_models.py"
# A mode whose tanh has a derivative that is 1% too large.
WRONG_DERIVATIVE = """from torch.utils._python_dispatch import TorchDispatchMode
class Wrong(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        return result * 1.01 if op is torch.ops.aten.tanh_backward.default else result
Wrong().__enter__()"""


@pytest.fixture(scope="module")
def torch_aot(examiner_of):
    examiner = examiner_of("torch:aot_eager")
    examiner.session.start(find_mode(examiner.framework, "aot_eager"))  # so that each runner has Dynamo imported
    return examiner


def imported(examiner, name, inputs=None):
    return import_model(examiner.session, model_file(name, ModelInputs(inputs)))


@pytest.fixture(scope="module")
def net(torch_aot):
    return imported(torch_aot, f"{MODELS}:net")


def results_of(examiner, model, gradients=False):
    return list(model_results(examiner, model, print, gradients=gradients))


def planted(examiner, fault):
    """A mode that switches on a fault of the model `faulty`."""
    build = f"import os\nos.environ['PLANTED_FAULT'] = {fault!r}\nreturn model"
    return replace(find_mode(examiner.framework, "aot_eager"), build=build)


def with_modes(*modes):
    return mock.patch.object(Installed, "modes", list(modes))


def check_of(examiner, model, plan):
    return OriginalCheck(Original(examiner.session, model, plan), examiner.baseline)


@pytest.fixture(scope="module")
def faulty(torch_aot):
    return imported(torch_aot, f"{MODELS}:faulty")


@pytest.fixture(scope="module")
def checks(torch_aot, faulty):
    """They share their references among the tests."""
    return {name: check_of(torch_aot, faulty, getattr(faulty, name)) for name in ("forward", "training")}


def test_the_users_own_calls_are_imported_with_their_modules_and_lines(net):
    functions = [node.dialect.function(node.op) for node in net.imported.graph.ops]
    assert functions == ["linear", "batch_norm", "add_", "rsub", "mul", "add", "softmax", "linear", "tanh", "max"]
    line = MODELS.read_text().splitlines().index("        h = self.norm(self.first(x))") + 1
    origin = net.imported.origins[net.imported.graph.ops[1].name]
    assert (origin.module, origin.line.endswith(f"torch_models.py:{line}")) == ("norm", True)
    assert [node.type.shape for node in net.imported.graph.nodes if node.op == "constant"] == [(80, 80)]


def test_a_model_is_checked_sharply_forward_and_with_gradients(torch_aot, net):
    assert len(training_graph(net.imported).gradients) == 7  # of x and six parameters, and not of the mask
    for result in [*results_of(torch_aot, net), *results_of(torch_aot, net, gradients=True)]:
        assert (result.judgement.passed, result.resolution < 1e-3) == (True, True), result.judgement


@pytest.mark.parametrize(
    ("plan", "fault", "verdict", "start"),
    [
        ("forward", "small_beside_huge", "wrong-value", "logits["),
        ("forward", "swapped_keys", "wrong-value", "logits["),
        ("forward", "missing_key", "wrong-shape", "hidden is missing"),
        ("forward", "number", "wrong-value", "count is 4"),
        ("forward", "buffer", "wrong-value", "buffer mean["),
        ("forward", "attribute", "wrong-shape", "attribute history[0] is missing"),
        ("forward", "cache", "wrong-value", "argument cache["),
        ("forward", "python_state", "wrong-value", "argument state.phase is left as it was"),
        ("forward", "reused_output", "clobbered-input", "hidden is overwritten by a later call"),
        ("forward", "input", "clobbered-input", "argument x is changed"),
        ("forward", "weight", "clobbered-input", "parameter key.bias is changed"),
        ("training", "training", "wrong-value", "logits["),
        ("training", "detached", "wrong-value", "hidden is a tensor that does not require grad"),
        ("training", "backward", "wrong-gradient", "x.grad["),
    ],
)
def test_a_fault_in_the_users_own_code_is_found_and_named(torch_aot, checks, plan, fault, verdict, start):
    judgement, _ = checks[plan].judge(planted(torch_aot, fault))
    assert (judgement.verdict, judgement.detail[: len(start)]) == (verdict, start), judgement.detail


@pytest.mark.parametrize(("fault", "where"), [("second_call", "in call 2"), ("other_batch", "has a larger batch")])
def test_a_fault_in_a_later_call_is_found(torch_aot, checks, fault, where):
    judgement, _ = checks["forward"].judge(planted(torch_aot, fault))
    assert (judgement.verdict, where in judgement.detail) == ("wrong-value", True), judgement.detail


@pytest.mark.parametrize("plan", ["forward", "training"])
def test_other_rounding_passes_behind_masks_and_for_a_gradient_that_is_zero_in_theory(torch_aot, checks, plan):
    judgement, resolution = checks[plan].judge(planted(torch_aot, "rounding"))
    assert (judgement.passed, resolution < 1e-3) == (True, True), judgement


@pytest.fixture(scope="module")
def counting(torch_aot):
    model = imported(torch_aot, f"{MODELS}:counting")
    return check_of(torch_aot, model, replace(model.forward, calls=1))


@pytest.mark.parametrize(
    ("fault", "start"),
    [
        ("position", "position is 5"),
        ("steps", "attribute steps is 2"),
        ("flag", "attribute is_warm is"),
        ("limit", "attribute limit is changed"),
        ("list", "attribute len(waiting) is 4"),
    ],
)
def test_a_wrong_python_number_on_a_module_or_in_a_returned_object_is_found(torch_aot, counting, fault, start):
    judgement, _ = counting.judge(planted(torch_aot, fault))
    assert (judgement.is_finding, judgement.detail[: len(start)]) == (True, start), judgement.detail


def test_sound_python_state_passes_beside_a_time_and_a_compilers_own_mark(torch_aot, counting):
    judgement, _ = counting.judge(find_mode(torch_aot.framework, "aot_eager"))
    assert judgement.passed, judgement


@pytest.mark.parametrize("name", ["reading_its_weights", "reading_a_global"])
def test_a_number_that_is_read_from_a_tensor_is_drawn_anew_like_a_weight(torch_aot, name):
    model = imported(torch_aot, f"{MODELS}:{name}")
    graph = parse(to_text(model.imported.graph))
    assert ("31.3374" in to_text(graph), "117.654" in to_text(graph), has_telling_values(graph)) == (True, True, True)
    assert ("0.123)" in to_text(graph)) == (name == "reading_its_weights")  # a number of its code stays in its call
    for shared in [without_telling_values(graph), *pieces_of(graph.with_eager(torch_aot.eager))]:
        assert [number for number in ("31.3374", "17.654", "48271") if number in to_text(shared)] == []


def test_export_takes_a_model_that_reads_numbers_and_names_the_state_that_it_hides(torch_aot):
    with with_modes(find_mode(torch_aot.framework, "export")):
        [result] = results_of(torch_aot, imported(torch_aot, f"{MODELS}:reading_its_weights"))
    assert (result.judgement.verdict, result.judgement.unchecked[0].what[:15]) == ("inconclusive", "attribute calls")


def test_minimize_can_leave_the_gradients_out(torch_aot, net):
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build="return model").with_setup(WRONG_DERIVATIVE)
    with with_modes(mode), pytest.raises(InputError, match="does not fail"):
        failure_to_minimize(torch_aot, net, print, gradients=False)


def test_an_argument_that_requires_grad_has_its_gradient_checked_though_it_looks_like_a_mask(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_a_bias_as_argument")
    judgement, _ = check_of(torch_aot, model, replace(model.training, calls=1)).judge(planted(torch_aot, "backward"))
    assert judgement.detail.startswith("bias.grad[")


def test_only_a_dynamic_mode_gets_another_batch_size(torch_aot, faulty):
    mode = planted(torch_aot, "other_batch")
    with with_modes(mode, replace(mode, contract=Contract(is_dynamic=True))):
        assert [result.judgement.verdict for result in results_of(torch_aot, faulty)] == ["ok", "wrong-value"]


def test_a_large_gradient_is_judged_in_slices_and_groups(torch_aot, net):
    last_row_is_wrong = """import torch
scale = torch.ones(80, 1)
scale[79] = 1.05
original.CALLER.module.first.weight.register_hook(lambda gradient: gradient * scale)
return model"""
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build=last_row_is_wrong)
    with mock.patch.multiple(original, _SLICE_VALUES=1600, _GROUP_VALUES=4000):
        judgement, _ = check_of(torch_aot, net, replace(net.training, calls=1)).judge(mode)
    assert (judgement.verdict, judgement.detail[:29]) == ("wrong-gradient", "first.weight.grad[60:80][19, ")


def test_a_difference_is_no_finding_if_the_shadows_that_could_excuse_it_were_lost(torch_aot, faulty):
    stock = Original.shadows

    def only_the_first_trial(self, baseline, wanted, kind, seeds):
        return Outcome("aborted", message="no memory") if seeds.start else stock(self, baseline, wanted, kind, seeds)

    with mock.patch.object(Original, "shadows", only_the_first_trial):
        judgement, _ = check_of(torch_aot, faulty, replace(faulty.forward, calls=1)).judge(planted(torch_aot, "buffer"))
    assert (judgement.verdict, judgement.unchecked[0].what) == ("inconclusive", "buffer mean")


def test_what_is_past_the_limit_is_named_and_is_no_pass(torch_aot, net):
    with mock.patch.dict(LIMITS, observed=4000):
        judgement, _ = check_of(torch_aot, net, net.training).judge(torch_aot.baseline)
    assert not judgement.passed
    assert list(map(str, judgement.unchecked)) == [
        "first.weight.grad: it is past the limit of 4,000 values in one check"
    ]


@pytest.mark.parametrize(
    ("name", "plan", "why"),
    [
        ("with_numpy_noise", "forward", "it draws random numbers"),
        ("with_an_open_cast_that_is_used", "forward", "a cast from float that is out of range"),
        ("unseeded", "forward", "other weights or inputs each time"),
        ("with_hidden_weight", "training", "is no parameter of the model"),
    ],
)
def test_what_has_no_reference_is_neither_a_pass_nor_a_finding(torch_aot, name, plan, why):
    model = imported(torch_aot, f"{MODELS}:{name}")
    judgement, _ = check_of(torch_aot, model, getattr(model, plan)).judge(planted(torch_aot, "none"))
    assert (judgement.is_finding, why in judgement.unchecked[0].why) == (False, True), judgement


def test_a_step_without_one_result_does_no_harm_if_nothing_depends_on_which_it_has(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_open_steps_that_are_dropped")
    check, mode = check_of(torch_aot, model, model.forward), find_mode(torch_aot.framework, "aot_eager")
    assert check.judge(mode)[0].passed
    assert check.judge(replace(mode, build="return lambda *xs: model(*xs) * 1.01"))[0].verdict == "wrong-value"


def test_dropout_in_a_model_is_seeded_and_checked(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_dropout")
    check, mode = check_of(torch_aot, model, model.forward), find_mode(torch_aot.framework, "aot_eager")
    assert check.judge(mode)[0].passed
    assert check.judge(replace(mode, build="return lambda x: model(x) * 1.01"))[0].verdict == "wrong-value"


def test_a_model_that_never_reaches_the_compiler_is_no_pass(torch_aot):
    _, result = results_of(torch_aot, imported(torch_aot, f"{MODELS}:never_compiled"))
    assert "nothing was compiled" in result.judgement.unchecked[0].why


def test_minimize_does_not_say_that_an_unchecked_or_wrong_model_passes(torch_aot, faulty):
    with with_modes(torch_aot.baseline), pytest.raises(CouldNotTell, match="it draws random numbers"):
        failure_to_minimize(torch_aot, imported(torch_aot, f"{MODELS}:with_numpy_noise"), print)
    with with_modes(planted(torch_aot, "number")), pytest.raises(InputError, match="gives wrong-value in aot_eager"):
        failure_to_minimize(torch_aot, faulty, print)


@pytest.mark.slow
def test_a_wrong_gradient_is_narrowed_to_its_op(torch_aot, net):
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build="return model").with_setup(WRONG_DERIVATIVE)
    with with_modes(mode):
        [result] = results_of(torch_aot, net, gradients=True)
    assert result.judgement.verdict == "wrong-gradient"
    assert result.first_fault.call.startswith("torch.ops.aten.tanh.default(")


def test_an_exported_program_takes_the_users_inputs_and_has_its_buffers_checked(torch_aot, tmp_path):
    subprocess.run([torch_aot.session.target.python, "-P", MODELS, tmp_path / "net.pt2"], check=True)
    np.savez(tmp_path / "in.npz", x=(x := np.arange(240, dtype="float32").reshape(3, 80) / 100))
    model = imported(torch_aot, tmp_path / "net.pt2", tmp_path / "in.npz")
    assert (model.imported.graph.inputs[0].data.array == x).all()
    assert len(model.imported.graph.outputs) == model.imported.outputs + 3
    check = check_of(torch_aot, model, model.forward)
    assert check.judge(find_mode(torch_aot.framework, "aot_eager"))[0].passed
    build = (
        "return lambda *xs, **keywords: (model(*xs, **keywords), original.CALLER.module.norm.running_mean.zero_())[0]"
    )
    judgement, _ = check.judge(replace(find_mode(torch_aot.framework, "aot_eager"), build=build))
    assert judgement.detail.startswith("buffer norm.running_mean[")
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "net.pt2").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        imported(torch_aot, tmp_path / "cut.pt2")


def test_ops_that_no_graph_can_hold_are_named_and_the_model_is_checked_whole(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_complex_numbers")
    graph = model.imported.graph
    assert "aten.fft_rfft.default (1), aten.abs.default (1)" in model.remarks[0]
    assert [graph.dialect.function(graph.by_name[name].op) for name in graph.outputs] == ["sin", "exp"]
    one_ulp_before_the_transform = "return lambda x: model(torch.nextafter(x, x + 1))"
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build=one_ulp_before_the_transform)
    assert check_of(torch_aot, model, model.forward).judge(mode)[0].passed


def test_a_model_that_export_refuses_is_still_checked(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_a_branch")
    with pytest.raises(InputError, match="export cannot capture it"):
        model.as_graph()
    with with_modes(*(find_mode(torch_aot.framework, name) for name in ("aot_eager", "export"))):
        compiled, exported = (result.judgement for result in results_of(torch_aot, model))
    assert (compiled.verdict, exported.verdict) == ("wrong-value", "unsupported")
    assert compiled.detail.startswith("it first goes wrong in Dynamo; ")
    assert "it has no graph: torch.export cannot capture it" in compiled.detail


def test_a_graph_that_differs_from_its_model_is_told_and_spoils_no_verdict(torch_aot):
    model = imported(torch_aot, f"{MODELS}:other_when_exported")
    assert judge_imported_graph(torch_aot.session, model).verdict == "wrong-value"
    with with_modes(planted(torch_aot, "none")):
        assert results_of(torch_aot, model)[0].judgement.passed


def test_a_pieces_portable_equal_gives_what_the_piece_gives(torch_aot, net):
    graph = net.imported.graph.with_eager(torch_aot.eager)
    short = [replace(graph, nodes=graph.nodes[: graph.nodes.index(graph.ops[2]) + 1], outputs=(graph.ops[1].name,))]
    pairs = [(piece, equal) for piece in [*short, *pieces_of(graph)] for equal in tried(as_portable, piece)]
    assert pairs
    for piece, equal in pairs:
        values = evaluate(equal)
        for name, theirs in zip(equal.outputs, torch_aot.eager.outputs_of(piece), strict=True):
            np.testing.assert_allclose(values[name], theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (":that_raises", "the model raises on its inputs: RuntimeError: mat1 and mat2"),
        (":that_lacks_a_package", "it needs the package no_such_package, which .* lacks. Name an interpreter"),
        (":that_returns_no_pair", r"must return \(model, example_inputs\), but it returns one value, of type Linear"),
        (":nothing", "the file has no function nothing"),
        ("", "write .*:NAME"),
    ],
)
def test_a_model_that_cannot_be_loaded_gets_one_clear_message(torch_aot, name, message):
    with pytest.raises(InputError, match=message):
        imported(torch_aot, f"{MODELS}{name}")
