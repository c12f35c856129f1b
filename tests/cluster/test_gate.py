"""Campaigns as gates: patches, stopping early, and the account of what was tested."""

from collections import Counter
from random import Random

import pytest

from fuzzer.targets.patches.changes import NOT_PYTHON, ChangedLine
from fuzzer.targets.patches.outline import Function
from mutators.search.aim import AimedPool
from tests.support.helpers import json_lines, misfuse
from tests.support.planting import copy_of

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
ERRORS = ["run", "-t", "canary:error", "--focus", "concat", "--seed", "1", "--json"]


@pytest.mark.parametrize(
    ("text", "message"), [("hello", "changes no line"), ("@@ -1 +1 @@\n-a\n+b\n", "not a unified diff")]
)
def test_what_is_no_patch_is_refused(text, message, tmp_path):
    (tmp_path / "p").write_text(text)
    done = misfuse("run", "-t", "canary", "--diff", "p", cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_the_nearer_a_graph_comes_the_more_it_is_mutated():
    pool = AimedPool([ChangedLine("m.py", 20, "", statement=20, function=Function("f", 1, 30))], Random(0))
    for graph, line in (("far", 2), ("near", 18), ("there", 20)):
        pool.add(graph, frozenset([f"m.py:{line}"]))
    assert [graph for graph, _ in Counter(pool.pick_parent() for _ in range(300)).most_common()] == [
        "there",
        "near",
        "far",
    ]


def test_a_gate_stops_at_its_first_shrunk_finding_and_fails_again_on_the_unfixed_build(tmp_path):
    first = misfuse(*ERRORS, "--time", "10m", "--stop-at-first", "--fail-on-any", cwd=tmp_path)
    summary = json_lines(first)[-1]
    assert (first.returncode, summary["stopped_at_first"], summary["buckets"], summary["unshrunk"]) == (1, True, 1, 0)
    again = [*ERRORS, "--graphs", "8", "--allow-unchecked"]
    assert [misfuse(*again, flag, cwd=tmp_path).returncode for flag in ("--fail-on-new", "--fail-on-any")] == [0, 1]
    misfuse("mark", "--all", "not-a-bug", cwd=tmp_path)
    assert misfuse(*again, "--fail-on-any", cwd=tmp_path).returncode == 0


def test_a_gate_that_tested_too_little_says_so(tmp_path):
    (tmp_path / "p").write_text("--- a/k.cpp\n+++ b/k.cpp\n@@ -1 +1 @@\n-a\n+b\n")
    done = misfuse("run", "-t", "canary:clean", "--graphs", "4", "--fail-on-any", "--diff", "p", "--json", cwd=tmp_path)
    assert (done.returncode, "TESTED TOO LITTLE" in done.stderr, f"{NOT_PYTHON}: k.cpp:1" in done.stderr) == (
        4,
        True,
        True,
    )
    assert len(json_lines(done)[-1]["too_little"]) == 2


def test_coverage_adds_up_the_campaigns_of_a_corpus(tmp_path):
    for target in ("canary:clean", "canary:clean,error"):
        misfuse(
            "run", "-t", target, "--focus", "concat", "--dtypes", "int8", "--graphs", "6", "--seed", "1", cwd=tmp_path
        )
    [both], [last] = (
        json_lines(misfuse("coverage", "--json", *flags, cwd=tmp_path)) for flags in ([], ["--campaign", "last"])
    )
    assert (both["modes"]["clean"], both["modes"]["error"], len(both["campaigns"])) == ("ran clean", "failed", 2)
    assert [sum(one["verdicts"]["clean"].values()) for one in (both, last)] == [12, 6]
    assert both["ops"]["concat"]["int8"] > last["ops"]["concat"]["int8"] > 0
    assert "Never checked: " in misfuse("coverage", cwd=tmp_path).stdout


@pytest.mark.frameworks
@pytest.mark.slow
def test_a_slip_in_torch_fails_the_gate_and_is_blamed_on_its_lowering(tmp_path):
    old, new = "else trunc(div(a, b))", "else floor(div(a, b))"
    with copy_of("torch", "test") as copy, copy.replaced("torch/_inductor/lowering.py", old, new) as patch:
        (tmp_path / "p").write_text(patch)
        flags = [
            "--build",
            f"mine={copy.python}",
            "--against",
            "torch",
            "--diff",
            "p",
            "--fail-on-any",
            "--stop-at-first",
        ]
        flags += ["--focus", "trunc_divide", "--dtypes", "float32", "--catalogue", "portable", "--seed", "1", "--json"]
        done = misfuse("run", "-t", "torch@mine:inductor", *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert [row["state"] for row in json_lines(done)[-1]["changes"]["torch@mine"]] == ["ran"]
    name = json_lines(done)[-2]["bucket"]
    shown, report = misfuse("show", name, cwd=tmp_path), misfuse("export", name, "--format", "markdown", cwd=tmp_path)
    assert "found on torch@mine, and passes on torch" in shown.stdout and "the lowering of aten.div" in shown.stdout
    assert "the build mine of torch" in report.stdout and "File this at" not in report.stdout
    misfuse("coverage", "--lcov", "out.info", cwd=tmp_path)
    record = (tmp_path / "out.info").read_text().partition("SF:torch/_inductor/lowering.py")[2].partition("end_of")[0]
    assert f"DA:{json_lines(done)[-1]['changes']['torch@mine'][0]['line']},1\n" in record and ",0\n" in record
