"""Determinism, aliasing, other sizes, names, blame and drift hunts."""

from dataclasses import replace

import pytest

from corpus.export.explain import blame_sentences
from fuzzer.graph.rewrite.renaming import other_name
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import GraphError, cast
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.mode import Contract
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode
from oracles.investigate.hunt import hunt
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import fault_graph, findings_of, result_in, with_x


def with_override(canary, override):
    return replace(find_mode(canary.framework, "clean"), override=override)


def test_unequal_bits_are_a_finding_only_where_equal_ones_are_promised():
    graph = parse('x = input((3,), "float32", values=[1e8, 1, -1e8])\noutput(sum(x))')
    x = graph.calls[0]["x"].array
    runs = Outcome("ran", [[cast(0, "float32"), x], [cast(1, "float32"), x]])
    assert judge(PortableReference(graph), runs).verdict == "inconclusive"
    assert judge(PortableReference(graph), runs, deterministic=True).verdict == "nondeterministic"


def test_a_deterministic_modes_refusal_is_unsupported(canary):
    mode = with_override(canary, lambda _: "refuse('no deterministic kernel')")
    baseline_run = canary.run_baseline(with_x("output(-x)"))
    assert canary.run_mode(baseline_run, mode).judgement.verdict == "error"
    assert (
        canary.run_mode(
            baseline_run, replace(mode, contract=Contract(is_deterministic=True, refusals="no deterministic"))
        ).judgement.verdict
        == "unsupported"
    )


def test_the_lines_that_a_pack_reaches_go_to_its_graphs(canary, monkeypatch):
    run, reached = Session.run, ["compiler.py:1,2"]
    runs = [canary.run_baseline(with_x(f"output({op}(x))")) for op in ("sin", "cos")]
    monkeypatch.setattr(Session, "run", lambda *arguments: replace(run(*arguments), blocks=reached))
    results = canary.run_pack(runs, find_mode(canary.framework, "clean"))
    assert [(len(result.pack_members), result.outcome.blocks) for result in results] == [(2, reached)] * 2


def test_a_request_reaches_the_baseline_and_leaves_its_examiner_as_it_was(canary):
    with pytest.raises(OutOfTime):
        canary.asking(deadline=0).run_baseline(with_x("output(-x)"))
    assert canary.run_baseline(with_x("output(-x)")).judgement.verdict == "ok"


def test_a_second_call_must_not_change_the_first_calls_outputs(canary):
    reused = "np.negative(x, out=globals().setdefault('buffer', np.empty_like(x)))"
    graph = with_x('output(-x)\nagain(x=input((3, 5), "float32", seed=2))')
    assert (
        canary.run_mode(canary.run_baseline(graph), with_override(canary, lambda _: reused)).judgement.verdict
        == "wrong-value"
    )


def test_arguments_get_their_layout_and_share_memory(canary):
    graph = with_x("a = argument(x.T)\nb = argument(x[1:, ::2])\na *= 2\noutput(b + 1)")
    assert result_in(canary, graph, "clean").judgement.verdict == "ok"
    probe = "refuse(str((a.strides, b.strides, np.shares_memory(a, b))))"
    mode = with_override(canary, lambda call: probe if call.node.op == "add" else None)
    assert canary.run_mode(canary.run_baseline(graph), mode).judgement.detail.endswith("((4, 20), (20, 8), True)")


def test_a_further_call_may_have_other_sizes(canary):
    graph = with_x('output(sum(x[1:], axis=0))\nagain(x=input((4, 7), "float32", seed=2))')
    result = result_in(canary, graph, "clean")
    assert (result.judgement.verdict, [call[0].shape for call in result.outcome.calls]) == ("ok", [(5,), (7,), (5,)])
    with pytest.raises(GraphError, match=":3: reshape"):
        with_x('output(reshape(x, (15,)))\nagain(x=input((4, 7), "float32", seed=2))')


def test_blame_names_the_pass_and_the_first_wrong_node(canary):
    finding = findings_of(canary, fault_graph("imprecise"), "imprecise")[-1]
    assert finding.blame.switch == "the PLANTED pass imprecise"
    assert [(row["inside"], row["error"] > row["bound"]) for row in finding.blame.nodes] == [
        (True, False),
        (False, True),
    ]
    assert finding.blame.first_node == finding.blame.nodes[1]["statement"]
    assert (finding.blame.survives_exposure, finding.blame.under_other_names) == (True, "wrong-value")
    assert "The failure goes away without the PLANTED pass imprecise." in blame_sentences(finding)


def test_a_failure_that_needs_its_own_names_keeps_them_and_says_so(canary):
    name = next(name for name in ("y", "z", "y1", "y2", "y3") if other_name("x") > other_name(name))
    graph = with_x(f"{name} = x * x\noutput(grad({name}, x))")
    finding = findings_of(canary, graph, "name_clobber")[-1]
    assert (finding.verdict, finding.blame.under_other_names) == ("clobbered-input", "ok")
    assert any(line.startswith("It depends on names") for line in blame_sentences(finding))


def test_a_hunt_finds_the_inputs_at_which_folded_constants_drift(canary):
    constants = 'a = constant((), "float32", values=0.7)\nb = constant((), "float32", values=0.01)\n'
    baseline_run = canary.run_baseline(with_x(constants + "u = x + a\nv = u + b\noutput(v)"))
    folding = with_override(canary, lambda call: "x + (a + b)" if call.node.name == "v" else None)
    assert canary.run_mode(baseline_run, folding).judgement.verdict == "ok"
    assert hunt(canary, baseline_run, folding).judgement.verdict == "drift"
    assert hunt(canary, baseline_run, find_mode(canary.framework, "clean")) is None


def test_a_write_through_a_reshape_may_be_called_with_other_sizes(canary):
    graph = with_x('reshape(x, (-1,))[1:] = 0\noutput(x)\nagain(x=input((4, 6), "float32", seed=2))')
    assert canary.run_baseline(graph).judgement.verdict == "ok"
    functional = replace(
        canary.framework, writing=replace(canary.framework.writing, immutable=lambda _graph, memory: memory.written)
    )
    with pytest.raises(Unsupported, match="written with its sizes"):
        emit(graph, functional, canary.baseline, "cpu")
