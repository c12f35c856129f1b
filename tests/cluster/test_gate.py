"""Campaigns as gates: patches, stopping early, and the account of what was tested."""

from collections import Counter
from random import Random

import pytest

from cluster.worker.hints import hints_for
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.patches.changes import NOT_INSTALLED, NOT_PYTHON, ON_IMPORT, ChangedLine, changes_in
from fuzzer.targets.patches.hunks import Hunk, read_patch
from fuzzer.targets.patches.outline import Function, owners_in
from mutators.search.aim import AimedPool
from tests.support.helpers import json_lines, misfuse
from tests.support.planting import copy_of

SOURCE = '''TABLE = {
    "tanh": 1,
}


class Ops:
    @register(aten.log2)
    def cos(self, x):
        """Says what it does."""
        if x:
            return f(
                x + 1,
            )
        x += 2
        return x
'''
ERRORS = ["run", "-t", "canary:error", "--focus", "concat", "--seed", "1", "--json"]


@pytest.fixture
def located(canary, monkeypatch):
    """From hunks to their lines, in an install whose one file is SOURCE."""
    file = "torch/_inductor/ops.py"
    monkeypatch.setattr("fuzzer.targets.patches.changes.source_in", lambda _, name: name == file and (file, SOURCE))
    monkeypatch.setattr(canary.session, "framework", find_framework("torch"))
    return lambda *hunks: changes_in(canary.session, [Hunk(hunk[0] or file, *hunk[1:]) for hunk in hunks])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_patch_gives_its_new_lines_and_its_gaps_however_it_was_saved(encoding, tmp_path):
    text = "--- a/m.py\n+++ b/m.py\n@@ -4,5 +4,4 @@\n a\n-b\n+c\n d\n-e\n f\n"
    (tmp_path / "p").write_text(text, encoding, newline="\r\n")
    assert read_patch(tmp_path / "p") == [Hunk("m.py", 4, ("a", "c", "d", "f"), (1,), (3,))]


@pytest.mark.parametrize(
    ("text", "message"), [("hello", "changes no line"), ("@@ -1 +1 @@\n-a\n+b\n", "not a unified diff")]
)
def test_what_is_no_patch_is_refused(text, message, tmp_path):
    (tmp_path / "p").write_text(text)
    done = misfuse("run", "-t", "canary", "--diff", "p", cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_each_line_belongs_to_the_statement_that_coverage_names():
    owners = owners_in(SOURCE)
    assert {line: owners[line].statement for line in (2, 7, 10, 12, 14)} == {2: 1, 7: 10, 10: 10, 12: 11, 14: 14}
    assert (owners[2].function, owners[12].function, 9 in owners) == (None, Function("Ops.cos", 7, 15), False)


def test_lines_are_found_at_an_offset_and_what_coverage_cannot_see_is_said(located):
    changes = located(
        ("", 40, ("other context", "                x + 1,"), (1,)),
        ("", 14, ("        x += 2", "        return x"), (), (1,)),
        ("", 2, ('    "tanh": 1,',), (0,)),
        ("aten/Ops.cpp", 7, ("return 1;",), (0,)),
        ("test/test_ops.py", 1, ("x = 1",), (0,)),
    )
    assert [(one.line, one.unseen) for one in changes] == [
        (12, ""),
        (15, ""),
        (2, ON_IMPORT),
        (7, NOT_PYTHON),
        (1, NOT_INSTALLED),
    ]
    assert hints_for(changes, find_framework("torch"), None) == ["cos", "log2", "tanh"]


def test_a_build_without_the_patch_is_refused(located):
    with pytest.raises(InputError, match="does not have the patch"):
        located(("", 12, ("                x - 1,",), (0,)))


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
    again = [*ERRORS, "--graphs", "8"]
    assert [misfuse(*again, flag, cwd=tmp_path).returncode for flag in ("--fail-on-new", "--fail-on-any")] == [0, 1]
    misfuse("mark", "--all", "not-a-bug", cwd=tmp_path)
    assert misfuse(*again, "--fail-on-any", cwd=tmp_path).returncode == 0


def test_a_gate_that_tested_too_little_says_so(tmp_path):
    (tmp_path / "p").write_text("--- a/k.cpp\n+++ b/k.cpp\n@@ -1 +1 @@\n-a\n+b\n")
    done = misfuse("run", "-t", "canary:clean", "--graphs", "4", "--fail-on-any", "--diff", "p", "--json", cwd=tmp_path)
    assert (done.returncode, "TESTED TOO LITTLE" in done.stderr, f"{NOT_PYTHON}: k.cpp:1" in done.stderr) == (
        0,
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
