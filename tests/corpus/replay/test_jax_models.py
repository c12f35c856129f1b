"""A user's JAX function or scenario, and how a file's framework is found."""

import pytest

from fuzzer.errors import InputError
from fuzzer.targets.models.libraries import library_of
from tests.support.helpers import ROOT, json_lines, misfuse

MODELS = ROOT / "tests" / "support" / "jax_models.py"


def replayed(name, *arguments):
    done = misfuse("replay", f"{MODELS}:{name}", "--json", *arguments)
    return done, [row for row in json_lines(done) if row["mode"] == "jit"]


@pytest.mark.frameworks
@pytest.mark.usefixtures("reused_fork_servers")
class TestReplay:
    def test_a_sound_function_is_checked_sharply_with_the_gradients_of_its_pytrees(self):
        done, [forward, training] = replayed("sound")
        assert (done.returncode, training["resolution"] < 1e-2) == (0, True), done.stdout + done.stderr
        assert [one["what"] for one in forward["compared"]][:3] == ["hidden", "scores", "hidden in call 2"]
        assert {"params.w.grad", "x.grad in call 2"} <= {one["what"] for one in training["compared"]}

    @pytest.mark.parametrize(
        ("name", "arguments", "verdict", "text"),
        [
            ("wrong_gradient", [], "wrong-gradient", "params.b.grad["),
            ("stale_counter", ["--no-gradients"], "wrong-value", " in call 2"),
            ("wrong_training", [], "wrong-value", "in call 3 of scaled"),
            ("wrong_under_grad", [], "wrong-value", "in call 1 of negative"),
            ("wrong_under_vmap", [], "wrong-value", "in call 1 of negative"),
        ],
    )
    def test_a_fault_under_jit_is_found_and_named(self, name, arguments, verdict, text):
        done, rows = replayed(name, "-t", "jax", *arguments)
        assert (done.returncode, rows[-1]["verdict"], text in rows[-1]["detail"]) == (1, verdict, True), done.stdout

    @pytest.mark.parametrize("name", ["training", "sound_under_grad"])
    def test_a_sound_scenario_passes(self, name):
        done, [row] = replayed(name)
        assert (done.returncode, row["resolution"] < 1e-2) == (0, True), done.stdout + done.stderr

    def test_a_function_that_breaks_the_rules_of_jit_is_refused_with_its_line(self):
        done, _ = replayed("untraceable")
        assert (done.returncode, "jax.jit cannot trace it on its inputs (line" in done.stderr) == (2, True), done.stderr

    def test_a_function_is_held_to_another_on_that_ones_inputs(self):
        done, rows = replayed("spelled_out", "--reference", f"{MODELS}:sigmoid")
        assert (done.returncode, len(rows)) == (0, 2), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("text", "targeted", "library"),
    [
        ("import jax.numpy as jnp", [], "jax"),
        ("from flax import nnx", ["torch"], "jax"),
        ("import beside", [], "jax"),
        ("from .beside import layer", [], "jax"),
        ("import torch\nimport jax", ["jax"], "jax"),
        ("import torch\nimport beside", [], "torch"),
        ("import unknown", ["jax"], "jax"),
        ("not Python at all", [], "torch"),
    ],
)
def test_a_files_imports_and_the_targets_tell_its_framework(tmp_path, text, targeted, library):
    (tmp_path / "beside.py").write_text("import jax\nimport model")
    (tmp_path / "model.py").write_text(text)
    assert library_of(tmp_path / "model.py", targeted) == library


def test_a_keras_file_is_not_read_as_graph_text(tmp_path):
    with pytest.raises(InputError, match=r"cannot run a \.keras file; export it to ONNX"):
        library_of(tmp_path / "model.keras", [])
    (tmp_path / "model.keras").write_bytes(b"PK\3\4")
    done = misfuse("replay", tmp_path / "model.keras")
    assert (done.returncode, "cannot run a .keras file" in done.stderr) == (2, True)
