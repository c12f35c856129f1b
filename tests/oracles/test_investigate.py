from dataclasses import replace

import pytest

from corpus.store.rows import stages
from fuzzer.graph.patterns import ends_of, pattern_of
from fuzzer.targets.target import find_mode
from oracles.investigate.confirm import confirm
from oracles.investigate.recognise import beside_unproved, recognise
from tests.support.helpers import FAULTS, fault_graph, findings_of, result_in, run_script, with_x


@pytest.mark.parametrize("mode", FAULTS)
def test_a_fault_is_shrunk_and_its_script_reproduces_it(mode, planted_findings, tmp_path):
    verdict = FAULTS[mode][0]
    confirmed, shrunk = planted_findings(mode)
    assert (confirmed.verdict, shrunk.verdict, shrunk.id) == (verdict, verdict, confirmed.id)
    assert shrunk.minimal
    assert shrunk.ops == (2 if mode in ("slice_fusion", "wrong_gradient", "name_clobber", "imprecise") else 1)
    assert [name for name, one in shrunk.verdicts.items() if one != "ok"] == [mode]
    done = run_script(shrunk, tmp_path)
    assert (done.returncode, "REPRODUCED" in done.stdout) == (1, True)


@pytest.mark.parametrize("mode", FAULTS)
def test_a_script_exits_0_once_the_fault_is_gone_and_2_on_another(mode, canary, tmp_path):
    finding = next(stages(canary, confirm(canary, result_in(canary, fault_graph(mode), mode)), "test"))
    done = run_script(replace(finding, mode="clean"), tmp_path)
    assert (done.returncode, "REPRODUCED" in done.stdout) == (0, False)
    for old, new in [("import numpy as np", "import no_such_module"), ("    return model", "    raise KeyError(1)")]:
        done = run_script(finding, tmp_path, edit=lambda text, old=old, new=new: text.replace(old, new))
        assert (done.returncode, "REPRODUCED" in done.stdout) == (2, False)


def test_one_cause_has_one_bucket_whatever_its_dtype_and_neighbours(canary):
    texts = ["output(x[:, :-1] * x[:, 1:])", 'u = astype(x * 9, "int16")\noutput(u[:-2] ^ 5)', "output(2 / x[0, 1:-1])"]
    assert len({findings_of(canary, with_x(text), "slice_fusion")[-1].bucket for text in texts}) == 1


def test_a_known_bug_is_recognised_without_shrinking(canary):
    known = findings_of(canary, with_x("output(x[:-1] + x[1:])"), "slice_fusion")[-1].known()
    again = result_in(canary, with_x("output(sum(cos(x)[:, :-2] % 0.25))"), "slice_fusion")
    assert recognise(canary, again, [known]) is known


def test_a_known_pattern_does_not_hide_another_bug(canary):
    harmless = findings_of(canary, with_x("output(x[:-1] + x[1:])"), "slice_fusion")[-1].known()
    known = replace(harmless, verdict="wrong-shape", modes=("kept_axis",), switch_id="")
    failure = result_in(canary, with_x("output(sum(x[:-1] + x[1:], axis=0))"), "kept_axis")
    rest = recognise(canary, failure, [known])
    assert rest.judgement.verdict == "wrong-shape"
    assert "add" not in {node.op for node in rest.baseline_run.graph.ops}


FIRST, SECOND = "sum(exp(x), axis=0)", "sum(x.T, axis=0)"


def bug_in(expression, canary, **fields):
    known = findings_of(canary, with_x("output(sum(x, axis=0))"), "kept_axis")[-1].known()
    return replace(known, pattern=pattern_of(with_x(f"output({expression})"), ()), **fields)


def test_a_new_bug_in_a_known_bugs_ops_is_kept_though_the_rest_of_its_graph_is_known(canary):
    lookalike, real = bug_in(FIRST, canary, switch_id="another pass"), bug_in(SECOND, canary)
    failure = result_in(canary, with_x(f"output({FIRST}, {SECOND})"), "kept_axis")
    rest = recognise(canary, failure, [lookalike, real])
    assert ends_of(lookalike.pattern, rest.baseline_run.graph)
    assert recognise(canary, failure, [bug_in(FIRST, canary), real]).verdict == "wrong-shape"  # both are known


def test_a_bug_without_a_proof_is_cut_out_so_that_the_shrinker_keeps_the_other(canary):
    known = bug_in(FIRST, canary, switch_id="")
    alone, both = (result_in(canary, with_x(f"output({one})"), "kept_axis") for one in (FIRST, f"{FIRST}, {SECOND}"))
    assert beside_unproved(canary, alone, [known]) is alone
    rest = beside_unproved(canary, both, [known]).baseline_run.graph
    assert not ends_of(known.pattern, rest) and "sum" in {node.op for node in rest.ops}


def test_a_spoiled_pack_is_split_until_every_graph_has_its_own_verdict(canary):
    texts = ["output(x + 1)", FAULTS["crash"][1], "output(-x)", "output(x * x)", FAULTS["crash"][1]]
    results = canary.run_pack(
        [canary.run_baseline(with_x(text)) for text in texts], find_mode(canary.framework, "crash")
    )
    assert [result.judgement.verdict for result in results] == ["ok", "crash", "ok", "ok", "crash"]
