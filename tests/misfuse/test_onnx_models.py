"""A user's ONNX model, through the commands. All that is not particular to PyTorch is tested here, which is quicker."""

import shutil
import signal
import subprocess
from unittest import mock

import numpy as np
import pytest

from corpus.store.corpus import Corpus
from fuzzer.graph.text.parser import parse, read_graph
from fuzzer.targets.models.importing import load_model
from fuzzer.targets.models.model import ModelInputs, model_file
from fuzzer.targets.models.running import Original
from misfuse.cli import minimize
from oracles.original import OriginalCheck
from oracles.verdicts import Judgement
from tests.support.helpers import ROOT, json_lines, misfuse, run_script

pytestmark = [pytest.mark.frameworks, pytest.mark.usefixtures("reused_fork_servers")]


@pytest.fixture(scope="module")
def onnxruntime_python(examiner_of):
    return examiner_of("onnxruntime").session.target.python


@pytest.fixture(scope="module")
def models(onnxruntime_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([onnxruntime_python, "-P", ROOT / "tests" / "support" / "onnx_models.py", folder], check=True)
    return folder


def test_an_encoder_is_checked_sharply_on_made_up_tokens_and_masks(models):
    done = misfuse("replay", models / "external.onnx", "--size", "length=8", "--json")
    rows = json_lines(done)
    assert (done.returncode, [row["verdict"] for row in rows]) == (0, ["ok"] * 3), done.stderr
    assert all(row["resolution"] < 1e-3 for row in rows)
    assert "input_ids [1, 8], attention_mask [1, 8]" in done.stderr


def test_an_imported_graph_is_short_and_replays_with_its_weights_beside_it(models, tmp_path):
    tokens, path = np.array([[3, 1, 4], [1, 5, 9]]), tmp_path / "encoder.graph"
    np.savez(tmp_path / "in.npz", input_ids=tokens, arr_1=np.ones((2, 3), "int32"))
    done = misfuse("import", models / "encoder.onnx", "-o", path, "--inputs", tmp_path / "in.npz")
    assert (done.returncode, "it gives what the model gives" in done.stderr) == (0, True), done.stderr
    assert len(path.read_text()) < 2000
    assert "# /layers/scores" in path.read_text()
    graph = read_graph(path)
    assert (graph.inputs[0].data.array == tokens).all()
    assert sorted(data.type.shape for data in graph.stored.values()) == [(50, 96), (96, 96)]
    assert [row["verdict"] for row in json_lines(misfuse("replay", path, "--json"))] == ["ok"] * 3


def test_an_op_that_cannot_be_imported_is_named_and_the_rest_is_checked(models, tmp_path):
    done = misfuse("import", models / "branching.onnx", "-o", tmp_path / "out.graph")
    assert "given as inputs: If (1)" in done.stderr
    graph = read_graph(tmp_path / "out.graph")
    assert [graph.by_name[name].op for name in graph.outputs] == ["onnx.Tanh", "onnx.Exp"]
    assert "it gives what the model gives" in done.stderr


def test_a_sound_model_passes_with_ops_that_cannot_be_imported_and_in_its_own_operator_set(models, tmp_path):
    done = misfuse("replay", models / "unimportable.onnx", "--json")
    rows = json_lines(done)
    assert (done.returncode, [row["unchecked"] for row in rows]) == (0, [[]] * 3), done.stdout
    assert 1e-6 < rows[-1]["resolution"] < 1e-3  # so it did round otherwise
    done = misfuse("import", models / "unimportable.onnx", "-o", tmp_path / "out.graph")
    assert "it gives what the model gives" in done.stderr


def test_a_model_that_passes_its_input_through_gets_a_verdict(models, tmp_path):
    done = misfuse("replay", models / "through.onnx", "-t", "onnxruntime:all", "--json")
    assert (done.returncode, json_lines(done)[-1]["verdict"]) == (0, "ok"), done.stderr
    done = misfuse("import", models / "through.onnx", "-o", tmp_path / "out.graph")
    assert (done.returncode, "it has no ops" in done.stderr) == (2, True), done.stderr


def test_a_model_is_not_run_on_another_frameworks_target(models):
    done = misfuse("replay", models / "through.onnx", "-t", "onnxruntime:all", "-t", "canary:clean", "--json")
    assert {row["verdict"] for row in json_lines(done)} == {"ok", "unsupported"}, done.stdout


def test_a_scan_is_followed_along_its_axes_and_directions(models):
    done = misfuse("replay", models / "scanning.onnx", "-t", "onnxruntime:all", "--json")
    assert (done.returncode, [row["verdict"] for row in json_lines(done)]) == (0, ["ok", "ok"]), done.stdout


@pytest.mark.parametrize("rounds", [0, 5])
def test_a_model_that_is_one_loop_gets_a_verdict(models, tmp_path, rounds):
    np.savez(tmp_path / "in.npz", rounds=rounds)
    done = misfuse("replay", models / "looping.onnx", "-t", "onnxruntime:all", "--inputs", tmp_path / "in.npz")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_quantized_model_that_is_inconclusive_as_a_whole_is_checked_sharply_piece_by_piece(models):
    def judge(check, mode, stock=OriginalCheck.judge):
        """Whether a rounding error tips a quantizer over depends on the CPU, so the test says that one did."""
        return stock(check, mode) if check._original.plan.in_pieces else (Judgement("inconclusive"), None)

    with mock.patch.object(OriginalCheck, "judge", judge):
        done = misfuse("replay", models / "quantized.onnx", "-t", "onnxruntime:all", "--json")
    row = json_lines(done)[-1]
    assert (done.returncode, "piece by piece" in row["detail"], row["resolution"] < 1e-3) == (0, True, True), row
    assert [one["what"] for one in row["compared"]] == [*(f"h{at}" for at in range(1, 3)), "y"]


def test_a_wrong_piece_of_a_quantized_model_is_found(models, examiner_of):
    session = examiner_of("onnxruntime").session
    model = load_model(session, model_file(models / "quantized_miscompiled.onnx", ModelInputs()))
    check = OriginalCheck(Original(session, model, model.pieces), session.framework.baseline)
    judgement, _ = check.judge(session.framework.mode_named("all"))
    assert [one.verdict for one in judgement.compared] == [*["ok"] * 2, "wrong-value"]


def test_a_model_whose_rounding_cannot_be_followed_is_no_pass(models):
    done = misfuse("replay", models / "mapping.onnx", "-t", "onnxruntime:all", "--json")
    assert (done.returncode, "inside SequenceMap" in json_lines(done)[-1]["unchecked"][0]["why"]) == (4, True), (
        done.stdout
    )


@pytest.mark.parametrize(("name", "what"), [("huge_input", "input x"), ("huge_result", "tensor sums")])
def test_a_small_file_that_needs_too_much_memory_is_refused_with_the_limit(models, name, what):
    done = misfuse("replay", models / f"{name}.onnx")
    message = f"its {what} has 2,147,483,648 values, which is past the limit of 134,217,728"
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_failure_names_the_first_node_that_goes_wrong(models):
    done = misfuse("replay", models / "miscompiled.onnx", "--json")
    assert [row["verdict"] for row in json_lines(done)] == ["ok", "ok", "wrong-value"]
    row = json_lines(done)[-1]
    assert (done.returncode, row["module"], row["first_node"].partition("(")[0]) == (1, "/layers/h21", "onnx.MatMul")


def test_a_model_is_minimized_to_a_finding_that_stands_alone(models, onnxruntime_python, tmp_path):
    done = misfuse("minimize", models / "miscompiled.onnx", "-t", "onnxruntime:all", "--corpus", tmp_path, "--json")
    [row] = json_lines(done)
    assert [node.op for node in parse(row["graph"]).ops] == ["onnx.Transpose", "onnx.MatMul"]
    assert (row["minimal"], row["switch"]) == (True, "ONNX Runtime's MatmulTransposeFusion")
    assert max(node.type.size for node in parse(row["graph"]).nodes) <= 4
    confirmed, _ = Corpus(tmp_path).findings()
    assert (confirmed.origin, confirmed.parsed.inputs[0].type.shape) == ("drawn", (80, 80))
    assert "REPRODUCED" in run_script(confirmed, tmp_path, onnxruntime_python).stdout


def test_an_interruption_gives_the_best_so_far_with_its_values(models, tmp_path):
    def interrupt_once_it_is_shorter(text):
        if "stretch" in text:
            signal.raise_signal(signal.SIGINT)

    arguments = ("-t", "onnxruntime:all", "-o", tmp_path / "best.graph", "--corpus", tmp_path, "--json")
    with mock.patch.object(minimize, "note", interrupt_once_it_is_shorter):
        [row] = json_lines(misfuse("minimize", models / "miscompiled.onnx", *arguments))
    assert (row["ops"], row["minimal"]) == (21, False)
    for case in (tmp_path / "best.graph", row["id"]):
        assert misfuse("replay", case, "-t", "onnxruntime:all", "--corpus", tmp_path).returncode == 1
    assert len(parse(misfuse("export", row["id"], "--format", "graph", "--corpus", tmp_path).stdout).ops) == 21
    (tmp_path / "known.toml").write_text(misfuse("export", row["id"], "--format", "known", "--corpus", tmp_path).stdout)
    assert misfuse("list", "--known", tmp_path / "known.toml", "--corpus", tmp_path).returncode == 0
    for command in (("show", row["id"]), ("report", "-o", tmp_path / "report.html")):
        assert misfuse(*command, "--corpus", tmp_path).returncode == 0


def test_a_campaign_starts_from_a_models_distinct_pieces_and_their_portable_equals(models, tmp_path):
    arguments = (
        "--from",
        models / "miscompiled.onnx",
        "--graphs",
        1,
        "--no-minimize",
        "--seed",
        1,
        "--corpus",
        tmp_path,
    )
    done = misfuse("run", "-t", "onnxruntime:all", "-t", "canary:clean", *arguments)
    assert done.returncode == 0, done.stderr
    given = [parse(seed.graph) for seed in Corpus(tmp_path).seeds() if seed.framework == ""]
    native = [graph for graph in given if not graph.is_portable]
    assert 4 <= len(native) <= 8  # of 13 windows
    assert len(given) == 2 * len(native)
    assert {graph.inputs[0].type.shape for graph in native} == {(80, 80), (80,)}
    assert any("onnx.MatMul" in finding.graph for finding in Corpus(tmp_path).findings())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay cut.onnx", "it is damaged, or is no ONNX model"),
        ("replay external.onnx", "its external weights cannot be read"),
        ("replay missing.onnx", "there is no such file"),
        ("replay encoder.onnx --size width=3", "it has no open size width; it has batch, length"),
        ("replay encoder.onnx --size 3", "--size takes NAME=NUMBER"),
        ("replay encoder.onnx --inputs other.npz", "holds ids, and the model's inputs are input_ids, attention_mask"),
        ("replay encoder.onnx --inputs cut.onnx", "is no .npz file"),
        ("replay encoder.onnx -t canary", "is a model for onnxruntime, which is not among the targets"),
        ("replay x.graph --size n=1", "--inputs and --size go with a model"),
        ("import encoder.onnx -o encoder.onnx", "is named like a model"),
        ("judge encoder.onnx other.npz", "use `replay`"),
        ("minimize encoder.onnx -t onnxruntime:all", "does not fail on onnxruntime:all"),
    ],
)
def test_bad_input_gets_one_clear_message(models, tmp_path, arguments, message):
    for name in ("encoder.onnx", "external.onnx"):
        shutil.copy(models / name, tmp_path)
    (tmp_path / "cut.onnx").write_bytes((models / "encoder.onnx").read_bytes()[:5000])
    np.savez(tmp_path / "other.npz", ids=np.zeros((1, 2), "int64"))
    done = misfuse(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, message in done.stderr.splitlines()[-1]) == (2, True), done.stderr


def test_a_replay_of_models_ends_with_one_verdict_and_writes_a_page_that_has_the_refused_ones(models, tmp_path):
    page, xml = tmp_path / "page.html", tmp_path / "junit.xml"
    cases = [models / "external.onnx", models / "missing.onnx"]
    done = misfuse("replay", *cases, "-t", "onnxruntime:all", "--report", page, "--junit", xml)
    assert done.returncode == 2
    assert "onnxruntime:all  ok  checked to 0.0" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Overall: could not tell. misfuse could not run")
    for text in (page.read_text(), xml.read_text()):
        assert "missing.onnx" in text
        assert "checked to 0.0" in text
