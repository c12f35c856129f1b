"""How misfuse copes with the habits of a GPU, on the canary's device."""

from dataclasses import replace

import pytest

from fuzzer.targets.framework import CudaSupport
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install_for, parse_target
from oracles.examiner import Examiner
from oracles.packs import runs_apart
from tests.support import canary_gpu
from tests.support.helpers import fault_graph, with_x

ASSERTING = canary_gpu.FRAMEWORK.mode_named("asserting")
GRAPHS = [with_x(f"output({op}(x))") for op in ("sin", "cos", "tanh", "exp")]


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: canary_gpu.FRAMEWORK)
    with Session(install_for(parse_target("canary"), {}, "cuda")) as session:
        yield session


def process_of(session, addition=""):
    addition += "\nimport os\nANSWER = os.getpid()"
    return session.run(GRAPHS[0], session.framework.baseline, addition=addition).answer


def test_a_program_that_ends_the_context_spoils_none_after_it(session):
    outcomes = session.run_each(GRAPHS, ASSERTING)
    assert [outcome.status for outcome in outcomes] == ["ran", "error", "ran", "ran"]
    assert canary_gpu.ASSERTED in outcomes[1].message


def test_without_the_check_of_the_context_they_would_all_fail(session, monkeypatch):
    unchecked = replace(canary_gpu.FRAMEWORK, cuda=CudaSupport())
    monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: unchecked)
    with Session(session.target) as blind:
        assert [outcome.status for outcome in blind.run_each(GRAPHS, ASSERTING)] == ["ran", "error", "error", "error"]


def test_a_program_that_goes_on_after_the_assertion_does_not_pass(session):
    outcome = session.run(GRAPHS[0], ASSERTING, addition="\nnp.is_poisoned = True\ndef run(calls): return []")
    assert (outcome.status, outcome.has_lost_device) == ("error", True)
    assert session.run(GRAPHS[0], ASSERTING).status == "ran"


def test_an_error_that_leaves_the_context_alive_costs_no_new_runner(session):
    first = process_of(session)
    process_of(session, "\ndef run(calls): raise RuntimeError")
    assert process_of(session) == first


def test_on_a_gpu_screened_graphs_share_a_pack_and_only_the_guilty_one_fails(session):
    examiner = Examiner(session).screening()
    assert runs_apart(examiner.session.cpu_twin(ASSERTING).asking(screens=True), ASSERTING)
    results = examiner.run_pack(list(map(examiner.run_baseline, GRAPHS)), ASSERTING)
    assert [result.judgement.verdict for result in results] == ["ok", "error", "ok", "ok"]
    assert len(results[-1].pack_members) == 2


def test_atomic_adds_are_a_finding_only_where_equal_bits_are_promised(session):
    modes = map(session.framework.mode_named, ("plain", "clean", "deterministic"))
    verdicts = [Examiner(session).examine(fault_graph("unordered_sum"), mode).judgement.verdict for mode in modes]
    assert verdicts == ["ok", "ok", "nondeterministic"]
