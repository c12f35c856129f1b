"""`replay` exits 0 only for what it has checked, and says `fixed` only beside a control that still fails."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from corpus.replay import bisect
from corpus.replay.plan import device_of
from corpus.store.corpus import Corpus
from fuzzer.errors import CouldNotTell
from tests.support import builds
from tests.support.builds import canary_build, use_builds_in_clean_mode
from tests.support.helpers import json_lines, misfuse

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
X = 'x = input((3,), "float32", values=[1, 2, 3])\n'
GRAPHS = {
    "sound": X + "output(tanh(x))",
    "undefined": 'output(input((2,), "int8", values=[100, 120]) * 2)',
    "partly": X + 'output(tanh(x), input((2,), "int8", values=[100, 120]) * 2)',
    "inconclusive": 'output(sum(abs(input((4096,), "float16", seed=1))))',
    "padded": 'x = input((40,), "float32", seed=1)\nkeep = arange(0, 40, 1, dtype="int32") < 2\n'
    "output(where(keep, (x + 1e8) - 1e8, -1.0))",
    "unsupported": 'output(tanh(input((2,), "bfloat16", seed=1)))',
    "wrong": X + "output(sum(x, axis=0))",
}


@pytest.fixture
def replay(tmp_path):
    for name, text in GRAPHS.items():
        (tmp_path / f"{name}.graph").write_text(text)
    return lambda *arguments: misfuse("replay", *arguments, "--json", cwd=tmp_path)


@pytest.mark.parametrize("name", ["undefined", "partly", "inconclusive", "padded", "unsupported"])
def test_a_case_that_is_not_wholly_checked_gives_status_4(replay, tmp_path, name):
    done = replay("sound.graph", f"{name}.graph", "-t", "canary:clean", "--junit", "out.xml")
    assert (done.returncode, f"in part: {name}.graph." in done.stderr) == (4, True)
    for row in json_lines(done):
        assert [set(one) for one in row["unchecked"]] == ([] if row["case"] == "sound.graph" else [{"what", "why"}])
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("errors") == "1"


def test_a_finding_outranks_what_is_unchecked_and_the_flag_allows_only_the_latter(replay):
    flags = ["undefined.graph", "-t", "canary:kept_axis"]
    assert replay(*flags, "--allow-unchecked").returncode == 0
    assert replay(*flags, "wrong.graph", "--allow-unchecked").returncode == 1


def test_a_file_has_no_record_so_its_failure_is_new(replay):
    assert replay("wrong.graph", "-t", "canary:kept_axis", "--fail-on-new").returncode == 1


def test_a_refused_case_is_an_error_in_the_junit_file(replay, tmp_path):
    assert replay("sound.graph", "missing.graph", "-t", "canary:clean", "--junit", "out.xml").returncode == 2
    assert ElementTree.parse(tmp_path / "out.xml").find(".//error/..").get("name") == "missing.graph"


def test_an_empty_corpus_is_no_pass(replay, tmp_path):
    Corpus.for_writing(tmp_path / "misfuse-corpus")
    done = replay("--all", "-t", "canary", "--fail-on-new")
    assert (done.returncode, "Nothing was checked" in done.stderr) == (4, True)


@pytest.mark.parametrize(("rest", "status"), [("", 0), ("x[0] = 5\n", 4)])
def test_judge_says_what_an_output_file_cannot_show(tmp_path, rest, status):
    (tmp_path / "g.graph").write_text(f"{X}y = x * 2\n{rest}output(y)")
    np.savez(tmp_path / "out.npz", np.array([2, 4, 6], "float32"))
    done = misfuse("judge", "g.graph", "out.npz", cwd=tmp_path)
    assert (done.returncode, "not checked: input x" in done.stdout) == (status, status == 4)


@pytest.fixture
def recorded(replay, tmp_path, monkeypatch):
    """A corpus with one `error`, which was found on the build `old`. Gives the flags that name three builds."""
    use_builds_in_clean_mode(monkeypatch)
    faults = {"old": builds.RAISES_ON_TANH, "mended": builds.SOUND, "worse": builds.DOUBLES_TANH}
    flags = {name: f"--build={name}={canary_build(tmp_path / name, fault)}" for name, fault in faults.items()}
    misfuse("minimize", "sound.graph", "-t", "canary@old", flags["old"], "--corpus", "misfuse-corpus", cwd=tmp_path)
    return flags


def test_fixed_needs_the_recorded_build_to_fail_still(replay, recorded):
    def change(*flags):
        done = replay("--all", "--fail-on-new", *flags)
        return done.returncode, json_lines(done)[-1]["change"]

    assert change(recorded["old"]) == (0, "still-failing")
    assert change("-t", "canary@mended", recorded["mended"], recorded["old"]) == (0, "fixed")
    assert change("-t", "canary@mended", recorded["mended"]) == (4, "not-run")
    assert change(recorded["mended"].replace("mended=", "old=")) == (4, "not-run")
    assert change("-t", "canary@worse", recorded["worse"]) == (1, "failing-anew")
    without_build = replay("--all")
    assert (without_build.returncode, without_build.stdout) == (2, "")
    assert "needs the build old" in without_build.stderr


def test_what_was_found_on_a_cpu_is_replayed_there_and_a_gpus_bug_is_not_fixed_there(planted, planted_findings):
    finding = planted_findings("error")[-1]
    assert [device_of(finding, device) for device in ("auto", "cuda")] == ["cpu", "cuda"]
    corpus = Corpus.for_writing(planted.parent / "gpu")
    corpus.add(replace(finding, device="cuda", mode="clean", verdicts={}))
    done = misfuse("replay", finding.id, "-t", "canary:clean", "--corpus", corpus.location, "--device", "cpu")
    assert (done.returncode, "ok (not-run)" in done.stdout, "recorded on cuda, and ran on cpu" in done.stdout) == (
        4,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("newest", "control", "state"),
    [("9.0", None, "good"), ("9.0", "it passes too", "skipped"), ("1.0", None, "skipped")],
)
def test_the_newest_release_is_good_only_if_it_is_newer_and_the_control_fails(
    planted_findings, monkeypatch, newest, control, state
):
    finding = replace(planted_findings("error")[-1], framework="jax", target="jax", mode="jit", framework_version="2.0")
    monkeypatch.setattr(bisect, "releases", lambda *_: [newest])
    monkeypatch.setattr(bisect, "tried", lambda _, version, *__: bisect.Trial(version, "good", "ok"))
    monkeypatch.setattr(bisect.Controls, "problem", lambda *_: control)
    assert bisect.try_newest(finding, {}, ()).state == state


def test_a_bisection_in_which_the_bug_never_shows_has_no_answer(planted_findings, monkeypatch, tmp_path):
    finding = replace(planted_findings("error")[-1], framework="jax", target="jax", mode="jit")
    monkeypatch.setattr(bisect, "tried", lambda _, version, *__: bisect.Trial(version, "skipped", "no wheel"))
    monkeypatch.setattr(bisect.Controls, "problem", lambda *_: "it passes where it was recorded")
    with pytest.raises(CouldNotTell, match="passes where it was recorded"):
        bisect.ReleaseSearch(Corpus(tmp_path), bisect.Subject.of(finding), "1.0", "2.0", bisect.Manner()).run(["1.5"])
