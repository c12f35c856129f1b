"""A user's PyTorch model: how it is imported, and what is said of it."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from corpus.replay.models import ModelCheck, training_graph
from fuzzer.errors import InputError
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.rewrite.portable_equals import as_portable
from fuzzer.targets.models.importing import import_model
from fuzzer.targets.models.model import ModelInputs, model_file
from fuzzer.targets.target import find_mode
from mutators.generate.pieces import pieces_of
from mutators.shrink.structure import tried
from oracles.investigate.narrow import narrowed
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
MODELS = ROOT / "tests" / "support" / "torch_models.py"
# A mode whose tanh has a derivative that is 1% too large.
WRONG_DERIVATIVE = """from torch.utils._python_dispatch import TorchDispatchMode
class Wrong(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        return result * 1.01 if op is torch.ops.aten.tanh_backward.default else result
Wrong().__enter__()
return model"""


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


def verdicts(examiner, model, graph=None):
    return list(ModelCheck(examiner, model, graph or model.graph, print).results())


def test_the_users_own_calls_are_imported_with_their_modules_and_lines(net):
    functions = [node.native.function for node in net.graph.ops]
    assert functions == ["linear", "batch_norm", "add_", "rsub", "mul", "add", "softmax", "linear", "tanh", "max"]
    line = MODELS.read_text().splitlines().index("        h = self.norm(self.first(x))") + 1
    origin = net.origins[net.graph.ops[1].name]
    assert (origin.module, origin.line.endswith(f"torch_models.py:{line}")) == ("norm", True)
    assert [node.type.shape for node in net.graph.nodes if node.op == "constant"] == [(80, 80)]


def test_a_model_is_checked_sharply_forward_and_with_gradients(torch_aot, net):
    trained = training_graph(net)
    assert len(trained.gradients) == 7  # of x and six parameters, and not of the mask
    for result in [*verdicts(torch_aot, net), *verdicts(torch_aot, net, trained)]:
        assert (result.judgement.verdict, result.resolution < 1e-3) == ("ok", True), result.judgement


def test_a_wrong_gradient_is_narrowed_to_its_op(torch_aot, net):
    mode = replace(find_mode(torch_aot.framework, "aot_eager"), build=WRONG_DERIVATIVE, needs_own_process=True)
    failure = torch_aot.examine(training_graph(net), mode)
    assert failure.judgement.verdict == "wrong-gradient"
    *_, shortest = narrowed(torch_aot, failure)
    assert [node.op for node in shortest.baseline_run.graph.ops] == ["torch.ops.aten.tanh.default", "grad"]


def test_an_exported_program_takes_the_users_inputs(torch_aot, tmp_path):
    subprocess.run([torch_aot.session.target.python, "-P", MODELS, tmp_path / "net.pt2"], check=True)
    np.savez(tmp_path / "in.npz", x=(x := np.arange(240, dtype="float32").reshape(3, 80) / 100))
    model = imported(torch_aot, tmp_path / "net.pt2", tmp_path / "in.npz")
    assert (model.graph.inputs[0].data.array == x).all()
    assert [result.judgement.verdict for result in verdicts(torch_aot, model)] == ["ok", "ok"]
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "net.pt2").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        imported(torch_aot, tmp_path / "cut.pt2")


def test_ops_that_no_graph_can_hold_are_named_and_checked_around(torch_aot):
    model = imported(torch_aot, f"{MODELS}:with_complex_numbers")
    assert "aten.fft_rfft.default (1), aten.abs.default (1)" in model.remarks[0]
    assert [model.graph.by_name[name].native.function for name in model.graph.outputs] == ["sin", "exp"]


@pytest.mark.parametrize(
    ("name", "expected", "remark"),
    [
        ("other_when_compiled", ["ok", "wrong-value"], "only the model itself shows this"),
        ("other_when_exported", ["inconclusive"] * 2, "the imported graph does not do what the model itself does"),
    ],
)
def test_what_importing_loses_is_said(torch_aot, name, expected, remark):
    results = verdicts(torch_aot, imported(torch_aot, f"{MODELS}:{name}"))
    assert [result.judgement.verdict for result in results] == expected
    assert remark in results[-1].judgement.detail


def test_a_pieces_portable_equal_gives_what_the_piece_gives(torch_aot, net):
    graph = net.graph.with_eager(torch_aot.eager)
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
        (":that_returns_no_pair", r"must return \(model, example_inputs\), not Linear"),
        (":nothing", "the file has no function nothing"),
        ("", "write .*:NAME"),
    ],
)
def test_a_model_that_cannot_be_loaded_gets_one_clear_message(torch_aot, name, message):
    with pytest.raises(InputError, match=message):
        imported(torch_aot, f"{MODELS}{name}")
