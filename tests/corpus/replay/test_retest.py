"""`retest`, on builds of the canary that have a bug, mend it, reword it, or get it back."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from corpus.replay.control import passes, tried_afresh
from corpus.replay.retest_plan import retest_cases
from corpus.store.corpus import Corpus
from corpus.triage.known_issues import read_known_issues
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.verdicts import Judgement
from tests.support import builds
from tests.support.builds import canary_build, use_builds_in_clean_mode
from tests.support.helpers import campaign_without_ray, json_lines, misfuse, with_x

_FAULTS = {
    "old": builds.RAISES_ON_TANH,
    "mended": builds.SOUND,
    "half": f"'exp' in model.__code__.co_names and {builds.RAISES_ON_TANH}",
    "reworded": "has_tanh and {}['no kernel']",
    "back": builds.RAISES_ON_TANH,
    "worse": builds.DOUBLES_TANH,
    "broken": "{}['nothing works']",
}


@pytest.fixture(scope="module")
def pythons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    return {name: canary_build(folder / name, fault) for name, fault in _FAULTS.items()}


@pytest.fixture(scope="module")
def found_on_old(pythons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("found")
    (folder / "g.graph").write_text(to_text(with_x("output(tanh(exp(x)))")))
    with pytest.MonkeyPatch.context() as patch:
        use_builds_in_clean_mode(patch)
        misfuse("minimize", "g.graph", "-t", "canary@old", f"--build=old={pythons['old']}", "--corpus=c", cwd=folder)
    return folder / "c"


@pytest.fixture
def corpus(found_on_old, tmp_path, monkeypatch):
    use_builds_in_clean_mode(monkeypatch)
    return shutil.copytree(found_on_old, tmp_path / "c")


@pytest.fixture
def retest(pythons, corpus):
    def run(build, *flags, control="old"):
        named = [f"--build={name}={pythons[name]}" for name in (build, control) if name]
        done = misfuse("retest", "-t", f"canary@{build}", *named, *flags, "--corpus", corpus, "--json")
        assert json_lines(done), done.stderr
        return done.returncode, json_lines(done)[0]

    return run


def test_a_bucket_closes_only_with_a_control_and_reopens(retest, corpus):
    status, row = retest("mended", control=None)
    assert (status, row["result"], row["status"]) == (4, "not checked", "open")
    status, row = retest("mended")
    assert (status, row["result"], row["status"]) == (0, "fixed", "fixed")
    assert retest("old")[1]["status"] == "fixed"
    status, row = retest("back")
    assert (status, row["result"], row["status"]) == (1, "came back", "open")
    assert "came back in" in misfuse("show", row["bucket"], "--corpus", corpus).stdout


def test_a_mode_that_had_the_bug_and_now_refuses_its_graph_closes_nothing(retest, monkeypatch):
    def with_further_mode(*arguments, **options):
        [case] = retest_cases(*arguments, **options)
        return [replace(case, examples=tuple(replace(one, failing_modes="plain clean") for one in case.examples))]

    def refusing(examiner, finding, mode_name):
        run = tried_afresh(examiner, finding, mode_name)
        return run if mode_name == finding.mode else replace(run, judgement=Judgement("unsupported", "no kernel"))

    monkeypatch.setattr("corpus.replay.retest.tried_afresh", refusing)
    monkeypatch.setattr("misfuse.cli.retest.retest_cases", with_further_mode)
    status, row = retest("mended")
    assert (status, row["result"], "unsupported in plain" in row["reason"]) == (4, "not checked", True)


def test_a_fix_of_the_shrunk_graph_alone_closes_nothing(retest):
    status, row = retest("half")
    assert (status, row["result"], "original" in row["reason"]) == (0, "fails", True)


def test_another_failure_is_a_new_bucket_and_no_fix(retest, corpus):
    status, row = retest("worse")
    assert (status, row["result"], row["status"]) == (1, "not checked", "open")
    assert {one["verdict"] for one in json_lines(misfuse("list", "--json", "--corpus", corpus))} == {
        "error",
        "wrong-value",
    }


def test_a_broken_builds_error_is_not_adopted(retest):
    status, row = retest("broken")
    assert (status, row["alias"], "is broken" in row["reason"]) == (4, None, True)


def test_a_build_with_a_result_is_skipped_unless_asked_again(retest, monkeypatch):
    assert [retest("old")[1]["skipped"] for _ in range(2)] == [False, False]  # it may have been rebuilt
    monkeypatch.setattr(Session, "commit", lambda _: "abc")
    assert [retest("old", *flags)[1]["skipped"] for flags in ((), (), ["--again"])] == [False, True, False]


def campaign_on(build, pythons, corpus, **settings):
    named = {name: pythons[name] for name in (build, "old")}
    seeds = [with_x("output(tanh(x + 1))")]
    return campaign_without_ray(corpus, f"canary@{build}", seeds, seed=1, graphs=2, builds=named, **settings)


def test_a_campaign_retests_first_and_keeps_a_reworded_bugs_identity(pythons, corpus, tmp_path):
    name = Corpus(corpus).findings()[-1].bucket
    progress = campaign_on("reworded", pythons, corpus, retest=True, gate="new")
    [retested] = progress.retests
    assert ([one.id for one in progress.buckets()], progress.failing()) == ([name], [])
    assert retested.alias != name == progress.bucket_index.bucket(retested.alias).id
    assert progress.bucket_index.bucket(name).hits > len(progress.bucket_index.bucket(name).findings)
    misfuse("export", name, "--format", "known", "-o", tmp_path / "known.toml", "--corpus", corpus)
    known = [one.model_dump() for one in read_known_issues(tmp_path / "known.toml")]
    assert campaign_on("reworded", pythons, tmp_path / "fresh", known=known, gate="new").failing() == []


def test_a_retest_joins_the_bucket_that_a_campaign_called_new(pythons, corpus, retest):
    assert len(campaign_on("reworded", pythons, corpus).failing()) == 1
    retest("reworded")
    assert len(json_lines(misfuse("list", "--json", "--corpus", corpus))) == 1


def test_an_original_that_fails_only_as_another_bug_does_not_keep_a_bucket_open(pythons, corpus, retest, tmp_path):
    fault = "results = [np.asarray(one * (1 + ('exp' in model.__code__.co_names))) for one in results]"
    pythons["other"] = canary_build(tmp_path / "other", fault)
    name = Corpus(corpus).findings()[-1].bucket
    row = retest("other")[1]
    assert (row["result"], "another failure" in row["reason"]) == ("not checked", True), row["reason"]
    misfuse("shrink", f"--build=other={pythons['other']}", "--corpus", corpus)
    retest("other")
    rows = json_lines(misfuse("list", "--json", "--corpus", corpus))
    assert [(row["id"] == name, row["status"]) for row in rows] == [(False, "open"), (True, "fixed")], rows


def test_a_wrong_value_whose_blame_has_moved_keeps_its_bucket(planted_findings, tmp_path):
    shrunk = planted_findings("kept_axis")[-1]
    blame = replace(shrunk.blame, switch_id="a pass that is gone")
    Corpus.for_writing(tmp_path).add(replace(shrunk, id="f1", bucket="b00000001", blame=blame, framework_version="1.0"))
    [row, _] = json_lines(misfuse("retest", "-t", "canary", "--corpus", tmp_path, "--json"))
    assert (row["bucket"], row["result"], row["alias"]) == ("b00000001", "fails", shrunk.bucket)


@pytest.mark.parametrize(
    ("verdict", "in_baseline", "status", "is_pass"),
    [
        ("crash", True, "error", True),
        ("crash", True, "crash", False),  # a crash on a call that the baseline refuses is excused, but is no fix
        ("crash", False, "error", False),  # the call was valid, and the refusal hides the compiler's crash
        ("wrong-value", True, "error", False),
    ],
)
def test_a_refusal_mends_only_a_baselines_crash(verdict, in_baseline, status, is_pass):
    refusal = SimpleNamespace(outcome=Outcome("error"))
    run = SimpleNamespace(judgement=Judgement("undefined"), outcome=Outcome(status), baseline_run=refusal)
    assert passes(run, SimpleNamespace(verdict=verdict, in_baseline=in_baseline)) == is_pass
