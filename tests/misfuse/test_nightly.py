"""`nightly`: its digests and exit statuses, how it goes on after a cut, and what it bisects."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from cluster.liveness import holding_night
from cluster.night import night_for, settings_of_night
from corpus.export.digest import digest_text
from corpus.replay import bisect
from corpus.replay.bisect_trials import Trial
from corpus.store.corpus import Corpus
from corpus.store.history import FIXED, RETEST, Observation
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.digest import digest_of
from fuzzer.errors import MachineError
from fuzzer.graph.text.printer import to_text
from misfuse.cli import job, jobs, night
from tests.support import builds
from tests.support.helpers import COMMAND, ROOT, json_lines, misfuse, wait_for, with_x

SMALL = ["--config", "small.toml", "--graphs", 2, "--seed", 1, "--workers", 1, "--no-ray"]
BUGGY = ["nightly", "-t", "canary:error", "--focus", "concat", *SMALL, "--graphs", 8]
SOUND = ["nightly", "-t", "canary:clean", *SMALL]


@pytest.fixture(autouse=True)
def in_a_folder_with_settings(tmp_path, monkeypatch):
    (tmp_path / "small.toml").write_text("[limits]\nmax_ops = 1\n")
    monkeypatch.chdir(tmp_path)


def digest(*command):
    done = misfuse(*command, "--format", "json")
    [row] = json_lines(done)
    return done.returncode, {name: len(row[name]) for name in ("new", "returned", "fixed", "not_checked") if row[name]}


def test_a_bug_is_new_then_old_then_fixed_then_back(tmp_path, monkeypatch):
    builds.use_builds_in_clean_mode(monkeypatch)
    faults = {"old": builds.RAISES_ON_TANH, "mended": builds.SOUND, "back": builds.RAISES_ON_TANH}
    named = [f"--build={name}={builds.canary_build(tmp_path / name, fault)}" for name, fault in faults.items()]
    (tmp_path / "g.graph").write_text(to_text(with_x("output(tanh(x))")))

    def on(build, *flags):
        return digest("nightly", "-t", f"canary@{build}:clean", "--from", "g.graph", *SMALL, *flags)

    assert on("old", *named) == (1, {"new": 1})
    assert on("old", *named) == (0, {})
    assert on("mended", named[1]) == (4, {"not_checked": 1})  # it lacks the old build as a control
    assert on("mended", *named) == (0, {"fixed": 1})
    assert on("back", *named) == (1, {"returned": 1})
    assert digest("digest") == (0, {"returned": 1})


def test_a_night_that_is_killed_goes_on_and_its_digest_covers_all_of_it(tmp_path):
    command = [*map(str, BUGGY), "--graphs", "40", "--no-minimize"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
    with subprocess.Popen([*COMMAND, *command], **quiet) as first:
        wait_for(lambda: list(tmp_path.glob("misfuse-corpus/findings/f*.parquet")))
        first.kill()
    found_first = Corpus("misfuse-corpus").findings()[0]
    done = misfuse(*command, "--summary", "summary.md")
    assert (done.returncode, "Resuming campaign" in done.stderr) == (1, True), done.stderr
    assert done.stdout.startswith("Since ") and f"New:\n  {found_first.bucket}" in done.stdout
    assert f"## New\n\n- `{found_first.bucket}`" in (tmp_path / "summary.md").read_text()
    assert [one.has_ended for one in Corpus("misfuse-corpus").nights()] == [True]


@pytest.mark.parametrize(("flags", "campaigns"), [([], 1), (["--seed", 2], 2)], ids=["same", "other"])
def test_a_night_that_is_stopped_after_its_fuzzing_still_gets_its_digest(flags, campaigns, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Corpus, "fold", lambda _: signal.raise_signal(signal.SIGTERM))
        assert "cut short" in misfuse(*BUGGY).stderr
    assert digest(*BUGGY, *flags) == (1, {"new": 1})
    assert (digest("digest"), len(Corpus("misfuse-corpus").runs())) == ((0, {"new": 1}), campaigns)


def test_a_cut_and_a_fault_are_no_pass_and_no_finding(monkeypatch):
    def fail(_):
        raise MachineError("the disk is full")

    monkeypatch.setattr(Corpus, "fold", lambda _: signal.raise_signal(signal.SIGTERM))
    assert digest(*SOUND) == (4, {})
    assert misfuse("digest").stdout.startswith("The last night was cut short")
    assert "`nightly` command" in misfuse("status").stderr
    with holding_night(Corpus("misfuse-corpus").nights()[0].campaign):
        assert "is still running" in misfuse(*SOUND).stderr
    monkeypatch.setattr(Corpus, "fold", fail)
    assert digest(*SOUND) == (3, {})


def test_yesterdays_unfinished_night_gives_tonight_its_digest_and_not_its_budget():
    settings = settings_of_night({"targets": ["canary"]})
    cut, _ = night_for(settings, [], [], has_seed=False)
    again, journal = night_for(settings_of_night({"targets": ["canary"], "workers": 2}), [cut], [], has_seed=False)
    assert (again, journal.settings.seed) == (cut, settings.seed)
    later, _ = night_for(settings, [replace(cut, at=datetime.now(UTC) - timedelta(hours=20))], [], has_seed=False)
    assert (later.campaign != cut.campaign, later.since) == (True, cut.since)


def test_a_submitted_night_is_run_by_the_job(tmp_path, monkeypatch, capfd):
    sent = []
    monkeypatch.setattr(jobs, "submit_job", lambda _address, _name, arguments, **_: sent.append(arguments))
    where = ["--corpus", tmp_path / "c", "--address", "http://127.0.0.1:1"]
    assert misfuse(*SOUND[:-1], "--submit", *where).returncode == 0
    sent[0]["values"] |= {"address": None, "ray": False}
    (tmp_path / job.JOB_FILE).write_text(json.dumps(sent[0]))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="0"):
        job.main()
    output = capfd.readouterr()
    assert Corpus(tmp_path / "c").checkpoints()[0].job == sent[0]["job"]
    monkeypatch.setattr(jobs, "follow_job", lambda *_: (output.err + output.out).splitlines())
    waited = misfuse(*SOUND[:-1], "--submit", "--wait", *where).stdout
    assert "Tested 2 graphs on canary" in waited and "Starting" not in waited and "---" not in waited


def test_a_night_retests_the_bugs_of_modes_that_it_does_not_fuzz():
    assert digest(*BUGGY) == (1, {"new": 1})
    assert json_lines(misfuse(*SOUND, "--json"))[-2]["retested"] == {"fails": 1}


def test_an_old_digest_says_that_nothing_has_run_since():
    misfuse(*SOUND)
    fresh = digest_of(BucketIndex(Corpus("misfuse-corpus")))
    old = replace(fresh, last_run_at=fresh.last_run_at - timedelta(hours=25))
    assert ["No campaign has run since" in digest_text(one) for one in (fresh, old)] == [False, True]


def test_what_changed_is_bisected_once_and_silent_bugs_first(planted_findings, monkeypatch):
    """The campaigns are left out. One bug came in 1.3, one was always there, and one went in 1.2."""
    corpus, tried = Corpus.for_writing("misfuse-corpus"), []
    has_bug = {"bold": lambda _: True, "bnew": lambda one: one >= "1.3", "bgone": lambda one: one < "1.2"}
    on_jax = replace(planted_findings("error")[-1], framework="jax", target="jax", mode="jit", framework_version="1.5")
    for name, changes in {
        "bgone": {"framework_version": "1.0"},
        "bold": {},
        "bnew": {"verdict": "wrong-value", "signature": ""},
    }.items():
        corpus.add(replace(on_jax, id=f"f{name}", bucket=name, **changes))
    corpus.add_history([Observation("bgone", on_jax.found_on, FIXED, RETEST)])

    def try_it(subject, version, *_):
        tried.append(subject.bucket)
        return Trial(version, "bad" if has_bug[subject.bucket](version) else "good", "")

    monkeypatch.setattr(bisect, "tried", try_it)
    monkeypatch.setattr(bisect, "releases", lambda *_: [f"1.{minor}" for minor in range(10)])
    monkeypatch.setattr(night, "checked_here", lambda _: None)
    monkeypatch.setattr(night, "launch_run", lambda *_, **__: 0)
    command = ["nightly", "-t", "jax", "--device", "cpu"]
    assert "Left to bisect:\n  bnew" in misfuse(*command, "--bisect-time", 0).stdout and not tried
    row = json_lines(misfuse(*command, "--json"))[-1]
    assert list(dict.fromkeys(tried)) == ["bnew", "bold", "bgone"]
    assert {name: one["first"] for name, one in row["bisections"].items()} == {"bnew": "1.3", "bgone": "1.2"}
    assert (row["also_in"], row["to_bisect"]) == ({"bold": "1.0"}, [])
    tried.clear()
    assert "Bisected" not in misfuse(*command).stdout and not tried
    text = misfuse("digest", "--since", "2000-01-01").stdout
    assert "1.0 has it too" in text and "a regression, since 1.0 gets it right" in text and "fixed in 1.2" in text


def test_a_night_overrules_a_wrong_mark_of_fixed_on_a_build_that_it_has_retested():
    assert digest(*BUGGY)[0] == 1
    assert misfuse("retest", "-t", BUGGY[BUGGY.index("-t") + 1]).returncode == 0
    assert misfuse("mark", "--all", "fixed").returncode == 0
    assert misfuse("retest", "-t", BUGGY[BUGGY.index("-t") + 1]).returncode == 1
