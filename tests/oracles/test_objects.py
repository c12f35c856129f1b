"""Programs with objects, from a planted fault to its bucket and its reproducers."""

from dataclasses import replace

import numpy as np
import pytest

from corpus.export.opening import what_goes_wrong
from corpus.export.snippet.objects import object_snippet
from corpus.store.corpus import Corpus
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.frameworks.jax.idiom import IDIOM
from fuzzer.targets.mode import Code, Compilation, Mode
from fuzzer.targets.target import find_mode
from oracles.investigate.blame import blame
from oracles.investigate.recognise import recognise
from oracles.judge import judge
from oracles.verdicts import Result
from tests.support.helpers import findings_of, json_lines, misfuse, result_in, run_script
from tests.support.object_programs import X, using

STALE = """
n = python.number(held="global")
d = python.dict()
y = n.value(x, steers="branch")
n.step()
z = d.{read}(y, inside="try")
output(z)
d.set(5)
again()
d.reinsert()
again()
n.negate()
again()
"""
LOST = """
q = python.deque()
o = python.instance(held="self")
y = o.scale(x)
q.append(4, inside="function")
o.raise_scale()
output(y)
o.set(5)
again()
"""


@pytest.fixture(scope="module")
def canary(examiner_of):
    return examiner_of("canary:clean,stale_order,lost_write")


@pytest.fixture(scope="module")
def shrunk(canary):
    graphs = {"stale_order": STALE.format(read="values"), "lost_write": LOST}
    return {mode: findings_of(canary, parse(X + text), mode)[-1] for mode, text in graphs.items()}


def test_a_right_compiler_passes(canary):
    assert all(
        result_in(canary, parse(X + text), "clean").judgement.passed for text in (STALE.format(read="keys"), LOST)
    )


def test_an_unseen_change_is_shrunk_and_blamed(shrunk):
    finding = shrunk["stale_order"]
    assert finding.graph.splitlines()[1:] == [
        "o0 = python.dict()",
        "v0 = o0.values(x0)",
        "output(v0)",
        "o0.reinsert()",
        "again()",
    ]
    assert (finding.blame.staleness, finding.minimal, finding.caveats) == ("unseen change", True, "")
    assert finding.title.startswith("[stale_order] Unseen change to a dict, in `table.values()` after the caller's")


def test_a_lost_write_is_shrunk_and_blamed(shrunk):
    finding = shrunk["lost_write"]
    assert finding.graph.splitlines()[1:] == ["o0 = python.deque()", "o0.append(4)", "output(x0)"]
    assert finding.detail == "object o0 is deque(1, 2, 3), but plain gives deque(1, 2, 3, 4)"
    assert (finding.blame.staleness, finding.title) == (
        "lost write",
        "[lost_write] Lost write to a deque, in `queue.append(4)`",
    )


def test_a_report_names_the_object_and_shows_no_empty_attributes(canary, shrunk):
    mode = find_mode(canary.framework, "lost_write")
    assert "a function that uses a deque returns" in what_goes_wrong(shrunk["lost_write"], canary.framework, mode, None)
    run = result_in(canary, parse(X + "items = python.list_subclass()\nitems.append(4)\noutput(x)"), "clean")
    *others, state = run.outcome.calls[0]
    wrong = np.frombuffer(state.tobytes().replace(b"4", b"5"), "uint8")
    detail = judge(run.baseline_run.reference, replace(run.outcome, calls=[[*others, wrong]])).detail
    assert detail == "object items is Items(1, 2, 3, 5), but plain gives Items(1, 2, 3, 4)"


def test_one_cause_has_one_bucket_and_is_recognised(canary, shrunk):
    other = parse(X + STALE.format(read="items"))
    known = [finding.known() for finding in shrunk.values()]
    assert findings_of(canary, other, "stale_order")[-1].bucket == shrunk["stale_order"].bucket
    assert recognise(canary, result_in(canary, other, "stale_order"), known) == known[0]


def test_a_bug_in_uncommon_python_says_so(canary):
    graph = parse(X + "q = python.deque()\nq.rotate()\noutput(x)")
    assert findings_of(canary, graph, "lost_write")[-1].caveats == "uncommon"


@pytest.mark.parametrize("mode", ["stale_order", "lost_write"])
def test_its_script_and_its_snippet_fail_only_with_the_fault(canary, shrunk, mode, tmp_path):
    assert run_script(shrunk[mode], tmp_path).returncode == 1
    assert run_script(shrunk[mode], tmp_path, flags=["--baseline"]).returncode == 0
    idiom, framework = replace(IDIOM, tensor="np.array({values}, np.{dtype})"), canary.framework
    exec(object_snippet(shrunk[mode], framework, idiom, find_mode(framework, "clean"), is_plain=True), {})
    with pytest.raises(AssertionError):
        exec(object_snippet(shrunk[mode], framework, idiom, find_mode(framework, mode), is_plain=True), {})


def planted(function):
    return Mode("planted", "", Compilation(Code(function), takes_objects=True))


def test_a_wrong_result_of_the_first_call_is_a_misread(canary):
    graph = parse(X + "o = python.list()\ny = o.first(x)\noutput(y)")
    result = canary.examine(graph, planted("lambda x, items: model(x, items[::-1])"))
    assert blame(canary, result).staleness == "misread"


def test_an_error_in_a_later_call_is_a_finding_unless_an_earlier_call_was_wrong(canary):
    graph = parse(X + "o = python.list()\no.append(4)\noutput(x)\nagain()")
    raising = "lambda x, items: model(x, items) if len(items) == 3 else refuse('planted')"
    assert canary.examine(graph, planted(raising)).judgement.verdict == "error"
    graph = parse(X + "o = python.list()\no.append(4)\noutput(x)\no.pop()\no.pop()\no.pop()\no.pop()\nagain()")
    assert canary.examine(graph, planted("lambda x, items: model(x, list(items))")).judgement.verdict == "wrong-value"


@pytest.mark.parametrize(
    "lines, why",
    [
        ("o = python.list()\n" + "o.pop()\n" * 4 + "output(x)", "pop from empty list"),
        (
            "o = python.number()\no.set(99)\ny = x\n" + 'y = o.value(y, steers="factor")\n' * 3 + "output(y)",
            "too large",
        ),
    ],
)
def test_a_program_without_one_exact_result_is_not_checked(canary, lines, why):
    judgement = result_in(canary, parse(X + lines), "clean").judgement
    assert (judgement.verdict, why in judgement.detail) == ("undefined", True)


def test_a_campaign_finds_stores_and_replays_a_lost_write(tmp_path):
    (tmp_path / "seed.graph").write_text(X + LOST)
    flags = ["-t", "canary:lost_write", "--families", "objects", "--graphs", 3, "--seed", 1, "--from", "seed.graph"]
    misfuse("run", *flags, "--corpus", "corpus", cwd=tmp_path)
    [finding, *_] = [one for one in Corpus(tmp_path / "corpus").findings() if one.stage == "shrunk"]
    assert finding.blame.staleness == "lost write"
    replayed = misfuse("replay", finding.id, "--corpus", "corpus", "--json", cwd=tmp_path)
    assert {row["mode"]: row["verdict"] for row in json_lines(replayed)}["lost_write"] == "wrong-value"
    assert "A write was lost" in misfuse("show", finding.id, "--corpus", "corpus", cwd=tmp_path).stdout
    assert misfuse("report", "--corpus", "corpus", "--output", "report.html", cwd=tmp_path).returncode == 0
    assert (
        to_text(finding.parsed)
        in misfuse("export", finding.id, "--corpus", "corpus", "--format", "graph", cwd=tmp_path).stdout
    )


@pytest.mark.frameworks
def test_every_action_of_torchs_own_kinds_runs(torch):
    graphs = [using(kind, action) for kind in torch.framework.objects.own_kinds for action in kind.actions.values()]
    for graph, outcome in zip(graphs, torch.session.run_each(graphs, torch.baseline), strict=True):
        assert outcome.status == "ran", to_text(graph)
        assert not any(b"0x" in array.tobytes() for array in outcome.calls[0])


@pytest.mark.frameworks
def test_a_call_that_dynamo_gives_up_on_is_no_pass(torch):
    def judged(lines):
        return result_in(torch, parse(X + lines), "dynamo").judgement

    growing = "o = python.list()\ny = o.len(x)\noutput(y)\n"
    assert judged(growing + "o.append(4)\nagain()\n" * 2).passed
    past_the_limit = judged(growing + "o.append(4)\nagain()\n" * 9)
    assert (past_the_limit.result, "call 9" in past_the_limit.detail) == (Result.NOT_CHECKED, True)
    skipped = judged('o = python.tensor()\ny = o.item(x, inside="loop")\noutput(y)')
    assert skipped.verdict == "unsupported"
