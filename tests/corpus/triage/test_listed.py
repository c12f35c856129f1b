"""Known bugs are recognised only by proof, so that a new bug beside one, or very like one, is still found."""

from dataclasses import replace

import numpy as np
import pytest

from cluster.jobs import ShrinkJob
from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from corpus.triage import listed
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.keys import with_bucket
from corpus.triage.known_issues import KnownIssue
from corpus.triage.listed import ListedBug
from corpus.triage.recognition import compared_with_listed, provable_on
from fuzzer.graph.patterns import ends_of, pattern_of
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.mode import Switch
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner
from oracles.investigate.confirm import ConfirmedFailure
from oracles.investigate.recognise import apart_from_known, recognise
from oracles.investigate.records import Blame, KnownBug
from tests.support.helpers import fault_graph, json_lines, misfuse, result_in, with_x

NAME = "a negative stop is off by one"


@pytest.fixture
def list_bug(monkeypatch, planted_findings):
    """Lists the canary's fault of slices as a known bug, until the test ends."""
    shrunk = planted_findings("slice_fusion")[-1]
    fields = {"framework": "canary", "id": shrunk.bucket, "name": NAME, "verdict": "wrong-value", "graph": shrunk.graph}
    fields |= {"mode": "slice_fusion", "releases": (np.__version__,), "switch": "slice_fusion"}

    def list_bug(**changes):
        bug = ListedBug(**{**fields, "incidental": tuple(shrunk.incidental), **changes})
        for name in bug.ids:
            monkeypatch.setitem(listed.listed_bugs(), name, bug)
        return bug

    return list_bug


def gate(folder, *flags):
    (folder / "seed.graph").write_text(to_text(fault_graph("slice_fusion")))
    arguments = ["-t", "canary:slice_fusion", "--from", "seed.graph", "--graphs", 3, "--seed", 1, "--json", *flags]
    done = misfuse("run", *arguments, cwd=folder)
    return done.returncode, json_lines(done)[-1]


def test_a_campaign_stores_a_listed_bug_without_shrinking_and_its_gate_still_fails(list_bug, tmp_path, monkeypatch):
    bug = list_bug(cause="The fused loop reads too far.", other_ids=("b00000001",))
    monkeypatch.setattr(ShrinkJob, "run", lambda *_: pytest.fail("it was shrunk"))
    status, summary = gate(tmp_path, "--fail-on-any")
    assert (status, summary["known_bugs"], summary["unshrunk"]) == (1, {bug.id: NAME}, 0)
    [finding] = Corpus(tmp_path / "misfuse-corpus").findings()
    assert (finding.graph, "exp" in finding.original_graph, finding.blame.known_bug) == (bug.graph, True, bug.id)
    assert f"known: {NAME}" in misfuse("list", cwd=tmp_path).stdout
    assert f"{NAME}. The fused loop reads too far." in misfuse("show", bug.id, cwd=tmp_path).stdout
    assert gate(tmp_path, "--fail-on-any")[0] == 1  # this time it is only counted
    assert len(Corpus(tmp_path / "misfuse-corpus").findings()) == 1
    assert BucketIndex(Corpus(tmp_path / "misfuse-corpus")).buckets_of(KnownIssue(bucket="b00000001")) >= {bug.id}


def test_a_listed_bug_is_new_on_a_release_or_build_that_is_not_known_to_have_it(list_bug, canary, tmp_path):
    bug = list_bug()
    assert provable_on(canary) == [bug]
    assert not bug.is_known_on(np.__version__, "canary@mine", "cpu")
    list_bug(releases=("0.1",))
    status, summary = gate(tmp_path, "--fail-on-new")
    assert (provable_on(canary), status, summary["known_bugs"]) == ([], 1, {})
    assert "may be a regression" in misfuse("show", bug.id, cwd=tmp_path).stdout


def test_a_bug_of_another_pass_in_the_same_ops_is_not_taken_for_the_known_one(list_bug, canary):
    """Cutting the ops out cures both bugs, so only the switch tells them apart."""
    known, mode = list_bug().known, find_mode(canary.framework, "slice_fusion")
    failure = result_in(canary, fault_graph("slice_fusion"), "slice_fusion")
    assert recognise(canary, failure, [known]) is known
    other = replace(failure, mode=replace(mode, switches=(Switch("slice_fusion", "a pass that is innocent", mode),)))
    assert recognise(canary, other, [known]) is other


@pytest.mark.parametrize(
    "graph",
    [
        'x = input((4,), "float32", values=[1.0, 2.0, 1e30, 4.0])\noutput(x[:-1] + 1)',
        'x = input((4,), "float16", seed=1)\noutput(x[:-1] + 1)',
        'x = input((4,), "float32", seed=1)\noutput(x[:-4:-1] + 1)',
    ],
)
def test_a_failure_that_lacks_what_the_known_bug_needs_is_not_taken_for_it(list_bug, canary, graph):
    known = list_bug(graph=graph, incidental=()).known
    assert recognise(canary, result_in(canary, parse(graph), "slice_fusion"), [known]) is known
    plain = result_in(canary, with_x("output(x[:-1] + 1)"), "slice_fusion")
    assert recognise(canary, plain, [known]) is plain


def test_an_error_with_a_listed_bugs_words_from_another_place_gets_another_id(list_bug, canary, planted_findings):
    error = planted_findings("error")[-1]
    fields = {"id": error.bucket, "verdict": "error", "signature": error.signature, "switch": ""}
    list_bug(**fields)
    assert compared_with_listed(canary, error).blame.known_bug == error.bucket
    list_bug(**fields, place="fold in compiler/passes.py")
    other = compared_with_listed(canary, error)
    assert other.bucket != error.bucket
    assert other.blame.ruled_out == [error.bucket]


def test_findings_with_one_narrow_cure_and_the_same_lines_are_one_bucket(planted_findings, tmp_path):
    def finding(name, op, lines):
        graph = to_text(with_x(f"u = {op}(x)\nx += 1\noutput(u)"))
        blame = Blame("the passes", switch_id="passes", parts=["pass drop_copies"], lines=lines)
        return with_bucket(replace(planted_findings("slice_fusion")[-1], id=name, graph=graph, blame=blame))

    first, second, other = finding("f1", "flip", ["a:1"]), finding("f2", "sort", ["a:1"]), finding("f3", "exp", ["a:2"])
    assert first.title.endswith(", in the pass drop_copies")
    corpus = Corpus.for_writing(tmp_path)
    live = BucketIndex(corpus)
    for one in (first, replace(second, found_at=first.found_at.replace(year=2200)), other):
        corpus.add(one)
        live.add(one)
    live.mark(Mark(second.bucket, "duplicate", duplicate_of=first.bucket))
    for index in (live, BucketIndex(corpus)):
        assert {one.id: (one.findings, one.similar, one.status) for one in index.buckets()} == {
            first.bucket: (["f1", "f2"], [other.bucket], "open"),
            other.bucket: (["f3"], [first.bucket], "open"),
        }
        assert index.bucket(second.bucket).id == first.bucket != second.bucket


def test_bugs_of_a_cache_are_told_apart_by_what_changes_between_calls_and_not_by_their_ops(planted_findings):
    def cause(op, again):
        graph = to_text(with_x(f"output({op}(x))\nagain(x={again})"))
        blame = Blame("the cache", switch_id="caches.graphs")
        return with_bucket(replace(planted_findings("slice_fusion")[-1], graph=graph, blame=blame)).cause

    resized, redrawn = 'input((4, 5), "float32", seed=2)', 'input((3, 5), "float32", seed=2)'
    assert cause("exp", resized) == cause("sort", resized) != ""
    assert cause("exp", redrawn) == ""


# A second bug in the pass that drops copies: it takes a flip for a copy.
_PLANTED = """from torch._inductor.fx_passes import post_grad
post_grad.noop_registry[torch.ops.prims.rev.default] = (lambda *_: True, 0)"""
_COPY = """x = input((2,), "float32", values=0.0)
y = input((2,), "float32", values=1.0)
old = pad(x, 0)
x[()] = y
y[()] = old
"""
_FLIP = 'z = input((2,), "float32", values=[1.0, 2.0])\nu = -flip(z)\n'


@pytest.mark.frameworks
def test_a_mend_proves_its_own_bug_and_leaves_a_planted_one_in_the_same_pass():
    with Session(install([parse_target("torch:inductor")], {}, "cpu")[0]) as session:
        torch = Examiner(session).screening()
        mode = find_mode(torch.framework, "inductor").with_setup(_PLANTED)
        known = [bug.known for bug in provable_on(torch)]
        copy, both = (
            torch.examine(parse(text), mode) for text in (_COPY + "output(y)", _COPY + _FLIP + "output(y, u)")
        )
        assert recognise(torch, copy, known).mend == "mend copy_of_written_input"
        assert not isinstance(recognise(torch, both, known), KnownBug)
        # The shrinker must be given the planted bug alone, or it might keep the known one.
        failure, mends = apart_from_known(torch, ConfirmedFailure(both, 1, 1), known)
        assert "mend copy_of_written_input" in mends
        assert (both.judgement.place.position, failure.result.judgement.place.position) == (0, 1)


def test_a_bug_as_long_as_attention_has_a_pattern_to_be_recognised_by():
    chain = "y = x\n" + "y = softmax(matrix_transpose(y) @ y, axis=-1)\n" * 4
    bug = parse(f'x = input((3, 3), "float32", seed=1)\n{chain}output(y)')
    inside = parse(f'x = input((5, 5), "float32", seed=2)\n{chain}output(exp(y))')
    assert ends_of(pattern_of(bug, ()), inside) == [inside.ops[-2]]
