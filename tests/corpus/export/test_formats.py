import ast
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt

import misfuse as api
from corpus.export.formats import Exporter
from corpus.export.script import data_text
from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from corpus.triage.bucket_index import BucketIndex
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL, Distribution
from fuzzer.graph.types import TensorType
from tests.support.helpers import ROOT, misfuse, run_script

exported = Exporter().text
ODD = "`` ``` ````\n# heading | <script>x</script> [a](https://b.example) @someone -->\r\n</details>\x1b[2J"


@pytest.fixture
def examples(planted):
    bucket_index = BucketIndex(Corpus(planted))
    return {finding.mode: (bucket, finding) for bucket, finding in bucket_index.examples(bucket_index.buckets())}


def test_a_script_passes_in_its_baseline(examples, tmp_path):
    for _, finding in examples.values():
        assert [run_script(finding, tmp_path, flags=flags).returncode for flags in ([], ["--baseline"])] == [1, 0]


def test_a_regression_test_fails_until_the_bug_is_gone(examples, tmp_path):
    for mode in ("crash", "slice_fusion"):
        text = exported(*examples[mode], "pytest")
        (tmp_path / f"test_{mode}.py").write_text(text)
        (tmp_path / f"test_{mode}_mended.py").write_text(text.replace('if "--baseline" in sys.argv', "if True"))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "-rf"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 failed, 2 passed" in done.stdout
    assert re.findall(r"FAILED (\w+)", done.stdout) == ["test_crash", "test_slice_fusion"]


def test_a_graph_and_what_show_prints_are_the_findings_graph(examples, planted):
    bucket, finding = examples["slice_fusion"]
    shown = misfuse("show", bucket.id, "--corpus", planted).stdout
    graph = misfuse("export", bucket.id, "--format", "graph", "--corpus", planted).stdout
    assert api.to_text(api.parse(shown)) == graph == finding.graph
    assert re.search(r"ELEMENT +EXPECTED +ACTUAL +BASELINE +FLOAT64", shown)
    assert "The nearest graph that passes" in shown


def test_the_nearest_graph_passes_and_differs_in_one_line(examples):
    for mode in ("slice_fusion", "kept_axis", "crash"):
        finding = examples[mode][1]
        assert api.replay([api.parse(finding.blame.nearest_passing)], f"canary:{mode}")[0][mode] == "ok"
        assert len(set(finding.blame.nearest_passing.splitlines()) - set(finding.graph.splitlines())) == 1


def test_the_nearest_graph_changes_the_program_and_not_just_its_values(examples):
    for mode in ("slice_fusion", "imprecise"):
        finding = examples[mode][1]
        assert api.parse(finding.blame.nearest_passing).structure_digest != finding.parsed.structure_digest


def markup(text):
    tokens = MarkdownIt().enable("table").parse(text)
    return [one.type for token in tokens for one in (token, *(token.children or ()))]


def test_a_bug_report_has_its_evidence_and_a_script_that_runs(examples, tmp_path):
    bucket, finding = examples["imprecise"]
    text = exported(bucket, finding, "markdown")
    assert all(part in text for part in (finding.system, "| float64 |", "| `plain` | right |"))
    code = max((token.content for token in MarkdownIt().parse(text) if token.info == "python"), key=len)
    assert "REPRODUCED" in run_script(finding, tmp_path, edit=lambda _: code).stdout


def test_text_stays_text_in_markdown(examples):
    def report(text):
        bucket, finding = examples["error"]
        fields = dict.fromkeys(("title", "detail", "log", "hardware", "system", "commit", "misfuse_version"), text)
        blame = replace(
            finding.blame,
            switch=text,
            kernel=text,
            nearest_passing=text,
            other_frameworks={text: "ok"},
            parts=[text],
            passes_on=text,
        )
        bucket = replace(bucket, marks=[Mark(bucket.id, "", note=text)])
        return exported(bucket, replace(finding, **fields, blame=blame, verdicts={text: text}), "markdown")

    assert markup(report(ODD)) == markup(report("word"))
    assert "\x1b" not in report(ODD)


@pytest.mark.parametrize("form", ["script", "pytest"])
@pytest.mark.parametrize(
    "text",
    [
        "coding: raw_unicode_escape \\u000aprint('injected')",
        "coding=utf-7 +AAo-print('injected')",
        "a\rprint('injected')\x0cprint('injected')\u2028print('injected')\0",
        ODD,
    ],
)
def test_corpus_text_never_becomes_code_in_a_script(examples, form, text):
    def code(text):
        bucket, finding = examples["slice_fusion"]
        fields = dict.fromkeys(("title", "detail", "hardware", "system", "commit", "framework_version"), text)
        source = exported(bucket, replace(finding, **fields, blame=replace(finding.blame, switch=text)), form)
        return ast.dump(ast.parse(source.encode()))  # as bytes, so that a declared encoding is obeyed

    assert code(text) == code("word")


def test_a_note_cannot_drive_a_terminal_or_leave_its_comment(examples, planted):
    bucket, finding = examples["error"]
    api.Corpus(planted).mark(bucket.id, note=ODD + "\u2028output()")
    shown = misfuse("show", bucket.id, "--corpus", planted).stdout
    assert ("\x1b" in shown, "<script>x</script>" in shown) == (False, True)
    assert api.to_text(api.parse(shown)) == finding.graph


@pytest.mark.parametrize("page", ["api.md", "querying.md"])
def test_the_examples_in_the_docs_run(page, planted):
    text = (ROOT / "docs" / "reference" / page).read_text()
    code = "\n".join(token.content for token in MarkdownIt().parse(text) if token.info == "python")
    done = subprocess.run([sys.executable, "-c", code], cwd=planted.parent, capture_output=True, text=True)
    assert (done.returncode, "wrong-value" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int64", "bool"])
@pytest.mark.parametrize("distribution", [NORMAL, Distribution("integers", 0, 1)])
def test_a_script_draws_a_large_input_from_its_seed(dtype, distribution):
    data = Data.seeded(TensorType((300, 20), dtype), 5, distribution)
    text = data_text(data)
    assert len(text) < 100
    np.testing.assert_array_equal(eval(text, {"np": np}), data.array, strict=True)
