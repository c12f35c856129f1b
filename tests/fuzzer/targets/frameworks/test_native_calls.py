"""Native calls on the real frameworks: their verdicts, their catalogues, and following a failure up."""

from random import Random

import pytest

from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.native.catalogue import Catalogue, live_names
from fuzzer.targets.native.names import shipped_names
from mutators.generate.draft import Options
from mutators.generate.generator import with_inputs
from mutators.generate.native import new_native_graph
from mutators.generate.samples import Samples
from tests.support.helpers import campaign_without_ray, findings_of, misfuse, result_in, run_script

pytestmark = pytest.mark.frameworks
X = 'x = input((2, 3), "float32", seed=1)\n'


def verdict_of(examiner, text, mode):
    return result_in(examiner, examiner.parse(X + text), mode).judgement.verdict


def samples_of(examiner):
    return Samples(Catalogue(examiner.session).entries(), examiner.eager, examiner.parse)


@pytest.mark.parametrize("target", ["torch", "onnxruntime"])
def test_the_shipped_names_are_the_tested_versions(target, examiner_of):
    examiner = examiner_of(target)
    assert set(live_names(examiner.session)) == shipped_names(examiner.framework.native)


@pytest.mark.parametrize(("target", "least"), [("torch", 550), ("onnxruntime", 150)])
def test_mutants_of_the_catalogue_print_parse_and_run(target, least, examiner_of):
    examiner = examiner_of(target)
    options, rng = Options(samples=samples_of(examiner)), Random(0)
    assert len(options.samples.entries) >= least
    verdicts = []
    for number in range(24):
        graph = with_inputs(rng, new_native_graph(rng, options, gradients=number % 4 == 0)[0], options)
        verdicts.append(examiner.run_baseline(graph).judgement.verdict)
        # Parsing runs all that a native call reads, and a mutator may have put a portable op there that has no kernel.
        if verdicts[-1] != "unsupported":
            assert to_text(examiner.parse(to_text(graph))) == to_text(graph)
    assert verdicts.count("ok") > len(verdicts) / 2


def test_an_aten_name_finds_the_calls_that_are_made_of_it(torch):
    entries = {entry for entry, _ in samples_of(torch).having("torch.ops.aten.addmm")}
    assert {"addmm", "nn.functional.linear"} <= entries


@pytest.mark.parametrize(
    "text",
    [
        "y = torch.nn.functional.interpolate(tanh(x)[None], size=5, mode='linear')\noutput(y, grad(y, x))",
        "k = scalar(2)\noutput(torch.roll(x, k, 1) * k)\nagain(k=scalar(1))",
        "output(x[x > 0] * 2, torch.nonzero(x < 0))\nagain(x=input((2, 3), 'float32', seed=2))",
        "output(graph_break(x + 1) * torch.Tensor.item(sum(x)))",
    ],
)
def test_a_right_result_is_ok(torch, text):
    assert verdict_of(torch, text, "aot_eager") == "ok"


@pytest.mark.parametrize(
    "text",
    [
        "output(torch.rand_like(x))",
        "output(torch.empty_like(x))",
        "output(torch.nn.functional.max_pool2d(x[None, :, :1], 2, 1, 1, dilation=2, return_indices=True))",
        "output(torch.Tensor.to(x * 1e30, torch.int8))",
        "rows = input((2,), 'int64', values=0)\nx[rows] = x * 2\noutput(x)",
    ],
)
def test_a_call_without_one_result_is_undefined(torch, text):
    assert verdict_of(torch, text, "aot_eager") == "undefined"


NORM = "w = input((3,), 'float32', values={})\nm = input((3,), 'float32', values=1)\n"


@pytest.mark.parametrize(
    ("text", "mode", "is_finding"),
    [
        ("output(torch.nn.functional.dropout(astype(x, 'int32'), p=1.0))", "aot_eager", False),
        (
            "y = astype(x, 'float64')\noutput(torch.ops.aten._softmax_backward_data(y, y, 0, torch.float32))",
            "decomposed",
            False,
        ),
        (
            "at = input((1, 1, 2), 'float32', values=[0.5, -9])\ny = input((1, 16, 16), 'float32', seed=1)\n"
            "output(torch.nn.functional.fractional_max_pool2d(y, 2, output_size=8, _random_samples=at))",
            "inductor",
            False,
        ),
        (
            NORM.format("inf") + "output(torch.native_batch_norm(x, w, m, w, m, False, 0.5, 1e-5)[0])",
            "decomposed",
            False,
        ),
        (
            "y = input((2,), 'float32', values=[nan, inf])\noutput(torch.nn.functional.dropout(y, 1.0))",
            "decomposed",
            True,
        ),
        (
            "y = input((1, 1, 2, 2), 'uint8', values=[1, 1, 7, 1])\n"
            "output(torch.nn.functional.interpolate(y, scale_factor=1.7, mode='bilinear'))",
            "aot_eager",
            False,
        ),
        (
            NORM.format(2) + "output(torch.ops.aten._batch_norm_with_update(x, m, m, w, m, 0.5, 1.0)[0])",
            "freezing",
            False,
        ),
    ],
)
def test_what_eager_does_in_one_of_several_right_ways_is_no_finding(torch, text, mode, is_finding):
    assert result_in(torch, torch.parse(X + text), mode).judgement.is_finding == is_finding


def test_the_reference_repeats_no_undeclared_write(torch):
    text = NORM.format(2) + "output(torch.native_batch_norm(x, None, tile(m, (2,))[::2], w, m, True, 0.5, 0.6)[0])"
    assert verdict_of(torch, text, "eager") == "ok"


def test_a_kink_shows_though_noise_would_spoil_a_saved_mask(torch):
    text = f"y = input((16,), 'float32', values={[3] * 15 + [2]})\n"
    text += f"labels = input((16,), 'int64', values={[*range(15), -1]})\n"
    text += "output(grad(torch.nn.functional.multilabel_margin_loss(y, labels), y))"
    assert verdict_of(torch, text, "aot_eager") == "inconclusive"


def test_an_op_that_autocast_changes_from_inside_has_no_reference(torch):
    assert verdict_of(torch, "output(torch.linalg.pinv(x))", "eager_autocast") == "undefined"


def test_a_call_that_the_baseline_refuses_is_bad_input(torch):
    with pytest.raises(GraphError, match=r"refuses torch\.mm"):
        torch.parse(X + "output(torch.mm(x, x))")


def test_torch_touches_no_file_for_a_graph(tmp_path):
    (tmp_path / "case.graph").write_text(X + 'torch.save(x, "written")\noutput(x)')
    done = misfuse("replay", "case.graph", "-t", "torch:eager", cwd=tmp_path)
    assert (done.returncode, "torch.save is not among the tensor ops" in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["case.graph"]


def test_eager_is_held_to_its_result_on_a_contiguous_copy(torch):
    text = "values, indices = torch.median(argument(broadcast_to(x[0, :1], (5,))), 0)\noutput(values)"
    assert verdict_of(torch, text, "eager") == "wrong-value"


@pytest.mark.slow
def test_a_native_bug_is_shrunk_and_exported(examiner_of, tmp_path):
    torch = examiner_of("torch:inductor")
    graph = torch.parse(X + "output(torch.nn.functional.huber_loss(astype(exp(x), 'bfloat16'), torch.abs(x)), x + 1)")
    finding = findings_of(torch, graph, "inductor")[-1]
    assert (finding.verdict, finding.ops, "huber_loss" in finding.title) == ("wrong-dtype", 1, True)
    done = run_script(finding, tmp_path, torch.session.target.python)
    assert (done.returncode, "REPRODUCED" in done.stdout) == (1, True)


def test_onnxruntime_runs_an_op_with_several_results(examiner_of):
    text = "v, i = onnx.TopK(exp(x), constant((1,), 'int64', values=2), axis=-1)\noutput(v, i)"
    assert verdict_of(examiner_of("onnxruntime"), text, "all") == "ok"


def test_a_campaign_on_onnxruntime_keeps_to_a_native_focus(tmp_path):
    progress = campaign_without_ray(
        tmp_path, "onnxruntime:all", seed=1, graphs=8, focus=["onnx.Hardmax"], minimize=False
    )
    assert progress.graphs >= 8


@pytest.mark.parametrize(
    "text",
    [
        "output(onnx.ReduceL2(x.T, keepdims=2))",
        "output(astype(onnx.Cast(x, to=17), 'float32'))",
        "y = onnx.Dropout(x[0, :1], input((), 'float32', values=0.5), input((), 'bool', values=True))\noutput(y)",
    ],
)
def test_what_the_standard_leaves_open_is_undefined_in_onnxruntime(text, examiner_of):
    assert verdict_of(examiner_of("onnxruntime"), text, "all") == "undefined"


def test_a_write_beside_a_native_call_is_unsupported_in_onnxruntime(examiner_of):
    assert verdict_of(examiner_of("onnxruntime"), "y = onnx.Relu(x)\nx[0] = 1\noutput(y)", "all") == "unsupported"
