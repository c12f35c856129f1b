"""`replay MODEL --reference OTHER_MODEL`, for an export and for a kernel."""

import subprocess

import pytest

from fuzzer.targets.models.pairing import matched
from tests.support.helpers import ROOT, json_lines, misfuse

pytestmark = [pytest.mark.frameworks, pytest.mark.usefixtures("reused_fork_servers")]
MODELS = ROOT / "tests" / "support" / "held_models.py"


@pytest.fixture(scope="module")
def exports(examiner_of, tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("exports"), examiner_of("onnxruntime").session.target.python
    subprocess.run([python, "-P", ROOT / "tests" / "support" / "held_exports.py", folder], check=True)
    return folder


def held_export(exports, name, *arguments):
    return misfuse("replay", exports / f"{name}.onnx", "--reference", f"{MODELS}:model", "--json", *arguments)


def held_kernel(name, *arguments):
    reference = f"{MODELS}:definition"
    return misfuse("replay", f"{MODELS}:{name}", "--reference", reference, "-t", "torch:eager", "--json", *arguments)


def test_an_export_that_spells_out_its_layers_passes_in_every_mode_and_at_another_batch_size(exports):
    done = held_export(exports, "sound")
    rows = json_lines(done)
    assert (done.returncode, [row["mode"] for row in rows]) == (0, ["unoptimized", "basic", "all"]), done.stdout
    assert all(row["resolution"] < 1e-3 and row["compared"][-1]["what"] == "output in call 3" for row in rows)


@pytest.mark.parametrize(
    ("name", "module", "text"),
    [
        ("other_eps", "0.norm", "the first layer that differs is 0.norm (LayerNorm)"),
        ("other_scale", "0", "it first differs in the code of 0, before the layer 0.act (GELU)"),
    ],
)
def test_a_wrong_export_fails_in_the_baseline_too_and_the_first_layer_is_named(exports, name, module, text):
    done = held_export(exports, name, "-t", "onnxruntime:unoptimized", "-t", "torch")
    [row] = json_lines(done)
    assert (done.returncode, row["verdict"], row["module"]) == (1, "wrong-value", module), done.stdout
    assert row["detail"].startswith(text)


@pytest.mark.parametrize(
    ("name", "status", "text"),
    [
        ("fixed_batch", 1, "cannot be reshaped"),
        ("fixed_batch", 1, "it runs on the examples, but not in a later call"),
        ("two_outputs", 1, "it has 2 outputs (named 'y', 'h'), but the reference has 1 output (named 'output')"),
        ("two_inputs", 2, "takes 2 inputs (named 'x', 'more'), but its reference"),
        ("other_shape", 2, "its input x has the shape [2, 8], and the example has [4, 8]"),
    ],
)
def test_an_export_that_does_not_fit_its_model_is_told_why(exports, name, status, text):
    done = held_export(exports, name, "-t", "onnxruntime:unoptimized")
    assert (done.returncode, text in done.stdout + done.stderr) == (status, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "reference", "verdict", "text"),
    [
        ("pooling", "pooling", "ok", "it agrees with"),
        ("pooling", "pooling_of_four", "ok", "the open axis length was checked only at size 4"),
        ("pooling_without_mask", "pooling", "wrong-value", "call 2 has other values in ids, mask"),
        ("pooling_of_fixed_length", "pooling", "wrong-value", "call 3 has batch=3 in place of 2 and length=5"),
    ],
)
def test_an_export_gets_a_padded_mask_and_another_length(exports, name, reference, verdict, text):
    arguments = ("--reference", f"{MODELS}:{reference}", "-t", "onnxruntime:unoptimized", "--json")
    done = misfuse("replay", exports / f"{name}.onnx", *arguments)
    [row] = json_lines(done)
    assert (row["verdict"], text in row["detail"]) == (verdict, True), done.stdout + done.stderr


def test_an_export_can_be_the_reference_of_another_at_other_sizes(exports):
    arguments = ("--reference", exports / "pooling.onnx", "--size", "length=4", "-t", "onnxruntime:unoptimized")
    done = misfuse("replay", exports / "pooling_of_fixed_length.onnx", *arguments)
    assert (done.returncode, "length=5 in place of 4" in done.stdout) == (1, True), done.stdout + done.stderr


def test_an_export_keeps_the_weights_that_a_jax_reference_takes_as_arguments(exports):
    arguments = ("--reference", f"{MODELS.with_name('jax_models.py')}:pooling", "-t", "onnxruntime:unoptimized")
    done = misfuse("replay", exports / "pooling.onnx", *arguments)
    assert (done.returncode, "output in call 3" in done.stdout) == (0, True), done.stdout + done.stderr


def test_a_kernel_is_held_to_its_definition_with_gradients():
    done = held_kernel("kernel")
    forward, training = json_lines(done)
    assert (done.returncode, forward["resolution"] < 1e-2) == (0, True), done.stdout
    assert {"x.grad", "gate.grad"} <= {one["what"] for one in training["compared"]}


def test_a_kernels_wrong_gradient_is_found():
    done = held_kernel("kernel_with_wrong_gradient")
    assert [row["verdict"] for row in json_lines(done)] == ["ok", "wrong-gradient"], done.stdout


def test_a_kernels_narrower_arithmetic_does_not_excuse_itself():
    assert [row["verdict"] for row in json_lines(held_kernel("kernel_in_half", "--no-gradients"))] == ["wrong-value"]


def test_a_python_number_that_a_kernel_returns_is_compared_too():
    arguments = ("--reference", f"{MODELS}:counting", "-t", "torch:eager", "--no-gradients")
    done = misfuse("replay", f"{MODELS}:miscounting", *arguments)
    assert (done.returncode, "output[1] is 2, but the reference gives 3" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{MODELS}:scenario --reference {MODELS}:definition", "it is a scenario"),
        (f"{MODELS}:kernel --reference {MODELS}:inputs_first", "in the other order; put the model first"),
        (f"{MODELS}:kernel --reference x.graph", "--reference takes FILE.onnx"),
        (f"x.graph --reference {MODELS}:definition", "--reference goes with models"),
        (f"{MODELS}:kernel --reference {MODELS}:definition --reference-target jax", "is a model for torch, and not"),
    ],
)
def test_bad_input_gets_a_clear_message(arguments, message):
    done = misfuse("replay", *arguments.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_names_go_together_first_and_then_positions():
    assert matched(["ids", "mask", "x"], ["mask", "a", "b"]) == {"mask": "mask", "ids": "a", "x": "b"}
    assert matched(["ids", "mask", "x"], ["mask", "a"]) == {"mask": "mask"}
