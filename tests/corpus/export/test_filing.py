"""What a maintainer gets: snippets, reports, titles, and the order of a list."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import misfuse as api
from corpus.export.bug_report import MOST_CHARACTERS
from corpus.export.formats import Exporter
from corpus.export.snippet import NoSnippet, snippet_of
from corpus.export.snippet.draft import SnippetWriter
from corpus.export.snippet.inputs import tensor_text
from corpus.replay.bisect_trials import Trial
from corpus.store.corpus import Corpus
from corpus.store.finding import array_named
from corpus.store.rows import finding_of
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.caveats import caveats_of
from corpus.triage.keys import with_bucket
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.frameworks.jax.idiom import IDIOM as JAX_IDIOM
from fuzzer.targets.target import find_mode
from oracles.investigate.blame import blame
from oracles.investigate.confirm import confirm
from tests.support.helpers import ROOT, json_lines, misfuse, result_in, with_x

pytestmark = pytest.mark.usefixtures("reused_fork_servers")


def confirmed(examiner, text, mode):
    return finding_of(confirm(examiner, result_in(examiner, examiner.parse(text), mode)), examiner.session, "test")


def snippet_for(examiner, finding):
    return snippet_of(
        finding, examiner.framework, find_mode(examiner.framework, finding.mode), examiner.session.target.python
    )


@pytest.mark.frameworks
def test_a_torch_bug_is_a_few_lines_that_lead_its_report_and_make_a_test(torch, tmp_path):
    finding = confirmed(torch, 'x = input((), "float64", values=1)\ntorch.Tensor.acosh_(x)\noutput(x)', "aot_eager")
    Corpus.for_writing(tmp_path).add(finding)
    report, test = (api.Corpus(tmp_path).export(finding.id, form) for form in ("markdown", "pytest"))
    code = re.search(
        r"## Describe the bug\n\nIn [^\n]* under `aot_eager`[^\n]*\n\n```python\n(.*?)```", report, re.DOTALL
    )[1]
    assert code.count("\n") <= 15 and code.endswith("torch.testing.assert_close(compiled, eager, equal_nan=True)\n")
    assert not re.search(r"verdict|bucket|envelope|baseline|\bgraph\b", report.partition("<!--")[0])
    assert "/issues?q=is%3Aissue" in report and "topic: fuzzer" in report
    name = re.search(r"^def (test_\w+)", test, re.MULTILINE)[1]
    done = subprocess.run([torch.session.target.python, "-c", f"{test}\n{name}()"], capture_output=True, text=True)
    assert "AssertionError: Scalars are not close" in done.stderr


@pytest.mark.frameworks
def test_no_snippet_is_offered_unless_it_fails_in_jax(examiner_of):
    jax = examiner_of("jax")
    text = 'x = input((2,), "float32", values=nan)\nm = input((2,), "bool", values=False)\n'
    text += 'output(x * astype(m, "float32"))'
    finding = confirmed(jax, text, "jit")
    assert "jax.jit(model)(x, m)" in snippet_for(jax, finding).text
    with pytest.raises(NoSnippet, match="does not fail here"):
        snippet_for(jax, replace(finding, graph=finding.graph.replace("False", "True")))


@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_a_snippet_for_a_gpu_turns_reduced_precision_off(name, planted_findings):
    framework, finding = find_framework(name), replace(planted_findings("error")[-1], framework=name)
    cpu, gpu = (
        SnippetWriter(
            replace(finding, device=device),
            framework,
            framework.idiom,
            framework.baseline,
            is_plain=True,
            has_eager=True,
        ).text()
        for device in ("cpu", "cuda")
    )
    assert ('"NVIDIA_TF32_OVERRIDE": "0"' in gpu, "TF32" in cpu) == (True, False)
    assert gpu.index("TF32") < gpu.index(f"import {name}")
    assert ("cudnn.allow_tf32 = False" in gpu) == (name == "torch")


@pytest.mark.parametrize(("dtype", "odd"), [("uint8", 16), ("float32", np.nan), ("float64", -0.0), ("bool", True)])
def test_a_large_tensor_with_a_few_odd_values_is_one_short_line(dtype, odd):
    array = np.zeros((8, 512), dtype)
    array[0, 3] = array[7, 511] = odd
    text = tensor_text(array, replace(JAX_IDIOM, tensor="{values}"))
    assert len(text) < 200
    assert eval(text, {"np": np}).tobytes() == array.tobytes()


@pytest.mark.frameworks
@pytest.mark.slow
def test_a_mode_that_changes_eager_too_gets_its_answer_spelled_out(tensorflow):
    graph = tensorflow.parse('x = input((2,), "float32", values=[1, nan])\noutput(softmax(x))')
    if not (result := result_in(tensorflow, graph, "onednn")).judgement.is_finding:
        pytest.skip("oneDNN's softmax keeps the NaN on this CPU")
    finding = finding_of(confirm(tensorflow, result), tensorflow.session, "test")
    assert "expected = " in snippet_for(tensorflow, finding).text


@pytest.mark.frameworks
def test_an_onnxruntime_finding_is_a_model_that_shows_it(examiner_of, tmp_path):
    text = 'x = input((2,), "int64", values=[9007199254740993, 0])\noutput(sum(x))'
    Corpus.for_writing(tmp_path).add(finding := confirmed(examiner_of("onnxruntime"), text, "unoptimized"))
    assert (
        misfuse("export", finding.id, "--format", "onnx", "-o", "m.onnx", "--corpus", ".", cwd=tmp_path).returncode == 0
    )
    program = "import onnxruntime as o; print(o.InferenceSession('m.onnx').run(None, {'input_0': [2**53 + 1, 0]})[0])"
    python = examiner_of("onnxruntime").session.target.python
    assert subprocess.run([python, "-c", program], capture_output=True, text=True, cwd=tmp_path).stdout == f"{2**53}\n"


@pytest.mark.frameworks
def test_blame_names_the_pattern_in_torch(torch):
    text = 'c = constant((3,), "int32", values=1)\noutput(cumulative_sum(full((3,), 1, "int32"), axis=0) + c)'
    assert blame(torch, result_in(torch, torch.parse(text), "inductor")).parts == [
        "pattern pointless_cumsum_replacement"
    ]


def test_without_a_snippet_the_script_is_given_and_the_reason(planted):
    name = api.Corpus(planted).buckets()[0].id
    done = misfuse("export", name, "--format", "snippet", "--corpus", planted)
    assert (done.stdout, "has no snippet, since" in done.stderr) == (api.Corpus(planted).export(name), True)


def test_a_report_fits_its_tracker_and_says_what_the_newest_release_does(planted, monkeypatch):
    monkeypatch.setattr("corpus.export.formats.try_newest", lambda *_: Trial("9.9", "good", ""))
    monkeypatch.setattr("corpus.export.formats.script", lambda *_, **__: "x = 1\n" * 20_000)
    bucket_index = BucketIndex(Corpus(planted))
    text = Exporter(checks_newest=True).text(*bucket_index.find(bucket_index.buckets()[0].id), "markdown")
    assert len(text) < MOST_CHARACTERS and "too long for this report" in text and "9.9, no longer has it" in text


def test_caveats_are_named_and_listed_last(planted, planted_findings):
    slight, error = (replace(planted_findings(mode)[1], framework="torch") for mode in ("imprecise", "error"))
    right = array_named("baseline", slight.actual)
    values = [{**slight.actual[0], "bytes": (right * right.dtype.type(1 + 5e-7)).tobytes()}, slight.actual[1]]
    folded = replace(
        slight, verdict="nonfinite", blame=replace(slight.blame, switch_id="inductor.joint_graph_constant_folding")
    )
    cases = {
        "": error,
        "tolerated": replace(slight, actual=values),
        "extreme": replace(error, graph='x = input((1,), "float32", values=1e30)\noutput(-x)'),
        "deliberate": folded,
        "refusal": replace(error, detail="NotImplementedError: no kernel"),
    }
    assert {name: " ".join(caveats_of(finding)) for name, finding in cases.items()} == {name: name for name in cases}
    not_a_number = [{**slight.actual[0], "bytes": np.full_like(right, np.nan).tobytes()}]
    assert caveats_of(replace(slight, actual=not_a_number, in_baseline=True)) == []
    Corpus(planted).add(with_bucket(replace(cases["tolerated"], id="f1")))
    assert json_lines(misfuse("list", "--json", "--corpus", planted))[-1]["caveats"] == ["tolerated"]
    assert misfuse("list", "--corpus", planted).stdout.rstrip().endswith("(within default tolerances)")


def test_a_title_is_edited_and_the_edit_taken_back(planted):
    corpus = api.Corpus(planted)
    before = corpus.buckets()[0]
    assert corpus.mark(before.id, title="Slices\xa0fuse wrongly").title == "Slices\xa0fuse wrongly"
    assert corpus.export(before.id, "markdown").startswith("# `Slices\xa0fuse wrongly`")
    assert corpus.undo_mark(before.id) == before


def test_a_long_title_ends_at_a_word(planted_findings):
    title = with_bucket(
        replace(planted_findings("error")[1], detail="ValueError: " + "the length 12 differs " * 20)
    ).title
    assert re.search(r"ValueError: the length 12 .* (the|length|12|differs) \.\.\.$", title)


def test_many_buckets_are_marked_and_exported_at_once_or_none_is(planted, tmp_path):
    names = [bucket.id for bucket in api.Corpus(planted).buckets()]
    assert misfuse("mark", names[0], "b0000", "confirmed", cwd=tmp_path).returncode == 2
    assert misfuse("mark", "confirmed", cwd=tmp_path).returncode == 2
    assert len(json_lines(misfuse("mark", *names[1:3], "confirmed", "--json", cwd=tmp_path))) == 2
    assert misfuse("export", "--status", "confirmed", "--format", "graph", "-o", "out", cwd=tmp_path).returncode == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {f"{name}.graph" for name in names[1:3]}
    (tmp_path / "known.toml").write_text(misfuse("export", "--all", "--format", "known", cwd=tmp_path).stdout)
    assert not json_lines(misfuse("list", "--known", "known.toml", "--json", cwd=tmp_path))


def test_blame_says_so_if_it_cannot_expose_the_values_between(canary, monkeypatch):
    result = result_in(canary, with_x("output(tanh(x[:, :-1] * x[:, 1:]))"), "slice_fusion")
    raising, examine = result_in(canary, with_x("output(concat([x, x, x]))"), "error"), canary.examine
    monkeypatch.setattr(
        canary,
        "examine",
        lambda graph, *rest, **more: raising if len(graph.outputs) > 1 else examine(graph, *rest, **more),
    )
    found = blame(canary, result)
    assert (found.survives_exposure, found.first_node) == (None, "")


def test_help_is_grouped_and_has_examples():
    whole, run = misfuse("--help").stdout, misfuse("run", "--help").stdout
    assert re.search(r"Triage:\n  list ", whole) and re.search(r"As a gate:\n  --against", run)
    assert "misfuse run -t torch@mine" in run


def test_a_bucket_that_others_have_reported_says_where():
    corpus, link = ROOT / "examples" / "corpus", "https://github.com/pytorch/pytorch/issues/191499"
    assert f"already reported: {link}" in misfuse("show", "bf32eff60", "--corpus", corpus).stdout
    listing = misfuse("list", "--search", "argmin", "--corpus", corpus).stdout
    assert "(known: 8-bit argmin in vectors, already reported)" in listing
