"""Replaying a corpus on another version, comparing two targets, and bisecting."""

from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import misfuse as api
from corpus.replay.bisect import search
from corpus.replay.bisect_record import Boundary
from corpus.replay.bisect_trials import Trial
from corpus.store.corpus import Corpus
from corpus.store.passing import MAX_IN_MODE
from tests.support.helpers import campaign_without_ray, fault_graph, json_lines, misfuse

pytestmark = pytest.mark.usefixtures("reused_fork_servers")


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    path = tmp_path_factory.mktemp("campaign")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cluster.worker.sampling.FREE_SECONDS", 1000)  # so that the sample does not depend on speed
        campaign_without_ray(path, "canary:clean,error", seed=1, graphs=40, focus=("concat",))
    return Corpus(path)


def replay_all(corpus, *flags):
    return misfuse("replay", "--all", "--corpus", corpus.location, *flags)


def test_nothing_fails_anew_on_the_same_version(campaign):
    assert Counter(one.mode for one in campaign.passing())["clean"] == MAX_IN_MODE
    gate = replay_all(campaign, "--fail-on-new")
    assert (gate.returncode, "note:" in gate.stderr) == (0, False)
    assert gate.stdout.splitlines()[-1].startswith("0 failing anew, 1 still failing")
    assert replay_all(campaign).returncode == 1


def test_another_version_passes_one_thing_and_breaks_another(campaign, tmp_path):
    """The records are changed to those of a release in which the fault was in the other mode."""
    old, swapped = Corpus.for_writing(tmp_path / "old"), {"clean": "error", "error": "clean", "plain": "plain"}
    past = {"framework_version": "0.9", "hardware": "an older CPU"}
    title = "<b>&\x00\x1b]]>"
    old.add(
        replace(campaign.findings()[-1], **past, title=title, mode="clean", verdicts={"plain": "ok", "error": "ok"})
    )
    old.add_passing(replace(one, **past, mode=swapped[one.mode]) for one in campaign.passing())
    done = replay_all(old, "--fail-on-new", "--json", "--junit", tmp_path / "junit.xml")
    changes = Counter((row["case"][0], row["mode"], row["change"]) for row in json_lines(done))
    # The canary has no older release, so the control passes too, and nothing shows that the bug is fixed.
    assert (done.returncode, changes["b", "clean", "not-run"], changes["b", "error", "failing-anew"]) == (1, 1, 1)
    assert changes["p", "error", "failing-anew"] > 0
    assert all(text in done.stderr for text in ("recorded on canary 0.9", "an older CPU"))
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    anew = sum(count for (_, _, change), count in changes.items() if change == "failing-anew")
    assert (suites.get("tests"), suites.get("failures")) == (str(changes.total()), str(anew))
    assert suites.find(".//failure").text.startswith("<b>&\\u0000\\u001b]]>")


def test_the_api_replays_a_corpus(campaign):
    changes = {(one.mode, one.change) for one in api.Corpus(campaign.location).replay_all(["canary:error"])}
    assert changes == {("plain", "still-passing"), ("error", "still-passing"), ("error", "still-failing")}


def test_against_reports_only_what_the_other_target_passes(tmp_path):
    seeds = [fault_graph("error"), fault_graph("kept_axis")]
    progress = campaign_without_ray(tmp_path, "canary:error,kept_axis", seeds, seed=1, graphs=5, against="canary:error")
    assert {one.verdict for one in Corpus(tmp_path).findings()} == {"wrong-shape"}
    assert progress.inherited >= progress.verdicts["error"] > 0


VERSIONS = [f"1.{minor}" for minor in range(13)]


def probe_of(is_bad, broken=(), tried=None):
    def probe(version):
        minor = VERSIONS.index(version)
        tried is None or tried.append(version)
        return Trial(version, "skipped" if minor in broken else "bad" if is_bad(minor) else "good", "")

    return probe


@pytest.mark.parametrize("first", range(1, 13))
def test_a_search_finds_the_first_bad_or_fixed_release_in_few_trials(first):
    pair, tried = (VERSIONS[first - 1], VERSIONS[first], ()), []
    assert search(VERSIONS[::-1], "1.0", "1.12", probe_of(lambda at: at >= first, tried=tried)) == Boundary(
        "bad", *pair
    )
    assert search(VERSIONS, "1.12", "1.0", probe_of(lambda at: at < first)) == Boundary("fixed", *pair)
    assert len(tried) <= 6


def test_a_search_goes_on_past_releases_that_cannot_be_tried():
    assert search(VERSIONS, "1.0", "1.12", probe_of(lambda at: at >= 9, (0, 5, 6))) == Boundary("bad", "1.8", "1.9", ())
    assert search(VERSIONS, "1.0", "1.12", probe_of(lambda at: at >= 6, (5, 6))) == Boundary(
        "bad", "1.4", "1.7", ("1.5", "1.6")
    )
    assert search(VERSIONS, "1.0", "1.12", probe_of(lambda _: True, (0, 1))).assumed == ("1.0",)
    with pytest.raises(api.InputError, match=r"--good 1\.0 is bad"):
        search(VERSIONS, "1.0", "1.12", probe_of(lambda _: True))


@pytest.mark.frameworks
def test_bisect_finds_the_release_that_brought_a_real_bug(tmp_path):
    (tmp_path / "sum.graph").write_text(f'output(sum(input((2,), "int64", values=[{2**53 + 1}, 0])))')
    stored = misfuse("minimize", "sum.graph", "-t", "onnxruntime", "--corpus", "c", "--json", cwd=tmp_path)
    ends = ("--good", "1.26.0", "--bad", "1.32.0", "--releases", "1.26.99,1.27.0")
    *trials, found = json_lines(
        misfuse("bisect", json_lines(stored)[0]["id"], *ends, "--corpus", tmp_path / "c", "--json")
    )
    assert [one["state"] for one in trials] == ["bad", "good", "bad", "skipped"]
    assert (found["change"], found["last"], found["first"], found["skipped"]) == (
        "bad",
        "1.26.0",
        "1.27.0",
        ["1.26.99"],
    )
