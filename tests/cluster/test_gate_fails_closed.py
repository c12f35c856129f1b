"""A gate exits 0 only for what it has checked. Each test plants a way in which it might pass without that."""

import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from cluster.jobs import FuzzJob, TargetModes
from cluster.liveness import running
from cluster.messages import InternalError
from cluster.settings.model import Settings
from cluster.worker import Worker
from cluster.worker.triage import Triage
from corpus.store.corpus import Corpus
from corpus.store.finding import Finding
from corpus.store.tested import RAN
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.mode import Scheduling
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from misfuse.cli.display import Display
from oracles.investigate.records import KnownBug
from oracles.verdicts import Judgement
from tests.support import builds
from tests.support.builds import canary_build, use_builds_in_clean_mode
from tests.support.helpers import json_lines, misfuse, use_canary_with, with_x

pytestmark = pytest.mark.usefixtures("reused_fork_servers")


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Runs a gate on a few graphs of one op, and needs only a few, so that it is quick."""
    monkeypatch.setattr("misfuse.cli.gate.LEAST_GRAPHS", 3)
    monkeypatch.setattr("misfuse.cli.gate.LEAST_IN_NAMED_MODE", 1)
    monkeypatch.setattr("cluster.coordinator.FRUITLESS_LIMIT", 6)
    (tmp_path / "small.toml").write_text('dtypes = ["float32"]\nseed = 1\nminimize = false\n[limits]\nmax_ops = 1\n')

    def run(*flags, focus="tanh", kind="--fail-on-any"):
        size = [] if "--graphs" in flags else ["--graphs", 6]
        return misfuse("run", "--config", "small.toml", "--focus", focus, kind, "--json", *size, *flags, cwd=tmp_path)

    return run


@pytest.fixture
def compared(gate, tmp_path, monkeypatch):
    use_builds_in_clean_mode(monkeypatch)

    def run(mine, base, *flags, mine_also="", **options):
        mine, base = canary_build(tmp_path / "mine", mine, mine_also), canary_build(tmp_path / "base", base)
        sides = ["-t", "canary@mine", "--against", "canary@base", "--build", f"mine={mine}", "--build", f"base={base}"]
        return gate(*sides, *flags, **options)

    return run


def verdicts_found(done):
    return {row["verdict"] for row in json_lines(done) if row["event"] == "finding"}


def gaps(done):
    return " ".join(json_lines(done)[-1]["too_little"])


def test_two_sound_builds_pass(compared):
    done = compared(builds.SOUND, builds.SOUND)
    assert (done.returncode, gaps(done)) == (0, "")


@pytest.mark.parametrize("base", [builds.SOUND, builds.RAISES_ON_TANH, builds.TRIPLES_TANH])
def test_another_failure_on_the_base_excuses_nothing(compared, base):
    done = compared(builds.DOUBLES_TANH, base)
    assert done.returncode == 1
    assert verdicts_found(done) & {"wrong-value", "wrong-gradient"}


@pytest.mark.parametrize("fault", [builds.DOUBLES_TANH, builds.RAISES_ON_TANH])
def test_the_same_failure_is_excused_but_its_graph_is_not_counted_as_checked(compared, fault):
    done = compared(fault, fault)
    summary = json_lines(done)[-1]
    assert (done.returncode, summary["buckets"], summary["inherited"] > 3) == (4, 0, True)
    assert "it checked" in gaps(done)


def test_a_base_whose_optimised_mode_is_broken_is_refused(compared):
    done = compared(builds.DOUBLES_TANH, builds.ALWAYS_RAISES)
    assert (done.returncode, "the base of --against does not work" in done.stderr) == (2, True)


def test_an_op_that_only_the_base_supports_is_a_failure(compared):
    done = compared(builds.SOUND, builds.SOUND, mine_also=builds.LACKS_TANH)
    assert (done.returncode, verdicts_found(done)) == (1, {"error"})


def test_one_install_on_both_sides_is_refused(gate):
    done = gate("-t", "canary@mine:error", "--build", f"mine={sys.executable}", "--against", "canary")
    assert (done.returncode, "are one install" in done.stderr) == (2, True)


def test_what_passes_on_the_base_is_no_known_issue_and_no_closed_bucket(gate, tmp_path):
    faulty = ["-t", "canary:error"]
    assert gate(*faulty, "--graphs", 12, focus="concat").returncode == 1
    misfuse("mark", "--all", "not-a-bug", cwd=tmp_path)
    (tmp_path / "known.toml").write_text(misfuse("export", "--all", "--format", "known", cwd=tmp_path).stdout)
    again = [*faulty, "--graphs", 12, "--known", "known.toml"]
    assert gate(*again, focus="concat").returncode == 0
    for kind in ("--fail-on-any", "--fail-on-new"):
        assert gate(*again, "--against", "canary:clean", focus="concat", kind=kind).returncode == 1


def test_a_known_issue_is_not_cut_out_of_the_graphs_that_are_given(tmp_path):
    (folder := tmp_path / "given").mkdir()
    for size in range(2, 6):
        (folder / f"{size}.graph").write_text(
            f'x = input(({size},), "float32", seed=1)\noutput(sin(concat([x, x, x])))'
        )
    misfuse("minimize", "given/2.graph", "-t", "canary:error", "--corpus", "first", cwd=tmp_path)
    known = misfuse("export", "--all", "--format", "known", "--corpus", "first", cwd=tmp_path).stdout
    (tmp_path / "known.toml").write_text(known)
    flags = ["-t", "canary:error", "--from", "given", "--known", "known.toml", "--graphs", 1, "--seed", 1, "--json"]
    assert json_lines(misfuse("run", *flags, cwd=tmp_path))[-1]["verdicts"]["canary:error"]["error"] >= 4


def test_a_gate_that_passes_names_the_body_of_a_branch_that_no_graph_took(gate, monkeypatch):
    changes = [{"file": "a.py", "line": line, "state": state} for line, state in ((1, RAN), (2, "never ran"))]
    monkeypatch.setattr("misfuse.cli.launch.gaps_in", lambda *_, **__: [])
    monkeypatch.setattr("misfuse.cli.gate.coverage_of", lambda _: [SimpleNamespace(changes=changes)])
    done = gate("-t", "canary:clean", "--graphs", 2)
    assert (done.returncode, done.stderr.endswith("NOT CHECKED a.py:2.\n")) == (0, True)


def test_too_few_graphs_give_status_4_unless_that_is_allowed(gate):
    flags = ["-t", "canary:clean", "--graphs", 2]
    assert [gate(*flags, *more).returncode for more in ([], ["--allow-unchecked"])] == [4, 0]


@pytest.mark.parametrize("verdict", ["inconclusive", "undefined"])
def test_graphs_that_could_not_be_judged_do_not_count(gate, monkeypatch, verdict):
    monkeypatch.setattr(
        "cluster.worker.fuzzing.in_windows", lambda _, result: replace(result, judgement=Judgement(verdict))
    )
    done = gate("-t", "canary:clean")
    assert (done.returncode, json_lines(done)[-1]["verdicts"]["canary:clean"]) == (4, {verdict: 6})
    assert verdict in json_lines(done)[-1]["unchecked"][0]["why"]


def test_a_gate_that_has_nothing_to_check_does_not_pass(gate):
    done = gate("-t", "canary:clean", "--dtypes", "bfloat16")
    assert (done.returncode, "it checked 0 graphs" in gaps(done)) == (4, True)


def stop_when(monkeypatch, condition):
    watch = Display.watch

    def watch_and_stop(display, event):
        watch(display, event)
        display._progress.interrupted = display._progress.interrupted or condition(display._progress)

    monkeypatch.setattr(Display, "watch", watch_and_stop)


def test_a_gate_that_is_cut_short_passes_only_once_it_is_resumed(gate, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_when(patch, lambda progress: progress.checked["canary"].count >= 3)
        done = gate("-t", "canary:clean", "--graphs", 200)
    assert (done.returncode, gaps(done)) == (4, "it was stopped before its end; go on with --resume")
    # One more graph would be too few. The earlier run's count too, and the campaign is still a gate.
    resumed = misfuse("run", "--resume", "--graphs", 1, "--json", cwd=tmp_path)
    assert (resumed.returncode, gaps(resumed)) == (0, "")


@pytest.mark.parametrize("is_old_bucket", [False, True])
def test_a_resumed_gate_remembers_what_it_found(gate, tmp_path, monkeypatch, is_old_bucket):
    flags = ["-t", "canary:error", "--graphs", 12]
    if is_old_bucket:
        gate(*flags, focus="concat")
    with monkeypatch.context() as patch:
        stop_when(patch, lambda progress: bool(progress.failing()))
        gate(*flags, focus="concat", kind="--fail-on-any" if is_old_bucket else "--fail-on-new")
    assert misfuse("run", "--resume", "--graphs", 4, "--focus", "tanh", cwd=tmp_path).returncode == 1
    spent = misfuse("run", "--resume", cwd=tmp_path)
    assert (spent.returncode, "has used its budget" in spent.stderr) == (1, True)


def test_a_failure_that_does_not_show_again_is_no_pass(gate, tmp_path, monkeypatch):
    once = tmp_path / "once"
    wrong_once = (
        f"if 'tanh' in model.__code__.co_names and not __import__('os').path.exists({str(once)!r}):\n"
        f"    open({str(once)!r}, 'w').close()\n"
        "    refuse('only once')\n"
        "return model"
    )
    use_canary_with(monkeypatch, build=wrong_once, scheduling=Scheduling(pack=1))
    done = gate("-t", "canary")
    assert (done.returncode, "clean gave error, but not again" in gaps(done)) == (4, True)
    assert misfuse("run", "--resume", "--graphs", 4, cwd=tmp_path).returncode == 4
    assert json_lines(misfuse("coverage", "--json", cwd=tmp_path))[0]["modes"]["clean"] != "failed"


def test_a_failure_that_there_was_no_time_to_confirm_is_no_pass(gate, monkeypatch):
    def out_of_time(*_):
        raise OutOfTime

    monkeypatch.setattr(Triage, "_settle", out_of_time)
    done = gate("-t", "canary:error", "--graphs", 12, focus="concat")
    assert (done.returncode, "the time ran out" in gaps(done)) == (4, True)
    assert any("not confirmed" in one["why"] for one in json_lines(done)[-1]["unchecked"])


@pytest.mark.parametrize(("knows_a_bug", "confirmed"), [(False, 1), (True, 2)])
def test_a_first_finding_that_may_prove_to_be_known_leaves_no_failure_unsettled(knows_a_bug, confirmed):
    failing = tuple(to_text(with_x(f"output(sum({op}(x), axis=1))")) for op in ("sin", "cos"))
    with closing(Worker(Settings(seed=0, targets=["canary:kept_axis"], stop_at_first=True), "test")) as worker:
        worker.learn([KnownBug("b1", "canary", "error", "another", False, ("error",), ())] * knows_a_bug)
        job = FuzzJob(range(0), (TargetModes(0, ("kept_axis",)),), shared=failing)
        events = [*worker.prepare(), *worker.work(job, 600)]
    assert sum(isinstance(event, Finding) for event in events) == confirmed


def test_a_gate_that_has_a_finding_has_finished_although_it_lost_graphs(gate, tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.worker.Worker.prepare", with_trouble(Worker.prepare))
    assert gate("-t", "canary:clobber").returncode == 1
    assert json_lines(misfuse("status", "--json", cwd=tmp_path))[0]["state"] == "finished"


def with_trouble(prepare):
    return lambda worker: iter([InternalError("a worker died"), *prepare(worker)])


@pytest.mark.parametrize("is_machine_fault", [True, False])
def test_a_fault_of_the_machine_is_named_and_is_no_pass(gate, tmp_path, monkeypatch, is_machine_fault):
    run_each, countdown = Session.run_each, iter(range(10**6))

    def full_once(session, graphs, *arguments, **options):
        if next(countdown) % 8 == 7:
            return [Outcome("aborted", message="the disk is full", is_machine_fault=is_machine_fault)] * len(graphs)
        return run_each(session, graphs, *arguments, **options)

    monkeypatch.setattr(Session, "run_each", full_once)
    done = gate("-t", "canary:clean", "--allow-unchecked")
    assert (done.returncode, "the disk is full" in done.stderr.splitlines()[-1]) == (3, True)


@pytest.mark.parametrize(("lock", "status"), [("held", 2), ("left by a dead driver", 0)])
def test_a_campaign_that_still_runs_is_not_resumed(gate, tmp_path, monkeypatch, lock, status):
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "cache"))
    gate("-t", "canary:clean")
    corpus = Corpus(tmp_path / "misfuse-corpus")
    [last] = corpus.checkpoints()
    corpus.check_in(replace(last, state="running", at=datetime.now(UTC)), "later")
    with ExitStack() as stack:
        if lock == "held":
            stack.enter_context(running(last.campaign, last.run))
        else:
            (tmp_path / "cache" / "running" / f"{last.campaign}.{last.run}.lock").touch()
        done = misfuse("run", "--resume", "--graphs", 1, cwd=tmp_path)
    assert (done.returncode, "is still running" in done.stderr) == (status, status == 2)
