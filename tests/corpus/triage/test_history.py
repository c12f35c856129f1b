"""A bucket's history, from rows that are made by hand."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from cluster.settings.model import Settings
from corpus.export.digest import digest_markdown
from corpus.store import tested
from corpus.store.corpus import Corpus
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, PASSES, RETEST, Observation
from corpus.store.marks import Mark
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.digest import digest_of
from fuzzer.errors import InputError
from fuzzer.targets.install import releases
from tests.support.helpers import CORPORA, json_lines, misfuse

START = datetime(2026, 1, 1, tzinfo=UTC)
URL = "https://tracker.example/1"


class Nights:
    """A corpus with one bug, found on 1.9. Each thing that is added comes a day after the last."""

    def __init__(self, path, finding):
        self.corpus, self.now = Corpus.for_writing(path), START
        self.finding = replace(finding, framework_version="1.9", commit="", found_at=START)
        self.corpus.add(self.finding)

    def next_day(self):
        self.now += timedelta(days=1)
        return self.now

    def retest(self, version, state, **build):
        build = self.finding.found_on._replace(version=version, **build)
        self.corpus.add_history([Observation(self.finding.bucket, build, state, RETEST, at=self.next_day())])

    def mark(self, status, url=""):
        self.corpus.add_mark(Mark(self.finding.bucket, status, url, at=self.next_day()))

    @property
    def state(self):
        [bucket] = BucketIndex(self.corpus).buckets()
        return bucket.status, bucket.last_seen, bucket.fixed_in, bucket.came_back_in

    def digest(self):
        digest = digest_of(BucketIndex(self.corpus), self.now)
        return [name for name in ("new", "returned", "fixed", "to_file", "not_checked") if getattr(digest, name)]


@pytest.fixture
def nights(tmp_path, planted_findings):
    return Nights(tmp_path, planted_findings("error")[-1])


def test_a_bug_is_fixed_and_comes_back_with_its_marks(nights):
    assert nights.digest() == ["new", "to_file"]
    nights.mark("reported", URL)
    nights.retest("1.10", NOT_CHECKED)
    assert (nights.state, nights.digest()) == (("reported", "1.9", None, None), ["not_checked"])
    nights.retest("1.11", FIXED)
    assert (nights.state, nights.digest()) == (("fixed", "1.9", "1.11", None), ["fixed"])
    nights.retest("1.12", FAILS)
    assert (nights.state, nights.digest()) == (("reported", "1.12", None, "1.12"), ["returned"])
    nights.retest("1.13", FAILS)
    assert (nights.state, nights.digest()) == (("reported", "1.13", None, "1.12"), [])


def test_an_older_release_neither_closes_nor_reopens(nights):
    nights.retest("1.8", FIXED)
    assert nights.state == ("open", "1.9", None, None)
    nights.retest("1.20", FIXED)
    nights.retest("1.10", FAILS)
    assert nights.state == ("fixed", "1.10", "1.20", None)
    nights.retest("1.15", FIXED)
    assert (nights.state, nights.digest()) == (("fixed", "1.10", "1.15", None), [])


def test_a_users_word_holds_until_a_build_contradicts_it(nights):
    nights.mark("fixed")
    nights.retest("1.8", FAILS)
    assert nights.state[0] == "fixed"
    nights.retest("1.10", FAILS)
    assert nights.state == ("open", "1.10", None, "1.10")
    nights.mark("not-a-bug")
    nights.retest("1.11", FIXED)
    assert nights.state == ("not-a-bug", "1.10", "1.11", None)


def test_a_pass_on_the_cpu_does_not_close_what_a_gpu_shows(nights):
    nights.retest("1.9", FAILS, device="cuda")
    nights.retest("1.10", FIXED)
    assert nights.state[0] == "open"
    nights.retest("1.10", FIXED, device="cuda")
    assert nights.state[0] == "fixed"


def test_folding_bounds_the_rows_and_keeps_the_history(nights):
    for commit, state in [("a", FAILS), ("b", FIXED), ("c", PASSES), ("a", FAILS)] + [("d", NOT_CHECKED)] * 40:
        nights.retest("2.0", state, name="main", commit=commit)
        nights.corpus.tidy()
    assert len(nights.corpus.history()) < 25
    nights.corpus.compact()
    assert (len(nights.corpus.history()), nights.state) == (6, ("fixed", "2.0", "2.0", None))


def test_a_drop_in_coverage_is_told_from_a_shorter_campaign(nights):
    def drops_after(points, verdict="ok"):
        run = tested.Tested(
            **{name: [] for name in ("ops", "unsupported", "files", "changes")},
            campaign=f"c{nights.now:%d}",
            target="canary",
            framework="canary",
            version="1",
            run=0,
            modes=["clean"],
            verdicts=[{"mode": "clean", "verdict": verdict, "count": 5}],
            history=[{"seconds": 1, "graphs": graphs, "lines": lines} for graphs, lines in points],
            at=nights.next_day() + timedelta(hours=1),
        )
        nights.corpus.note_tested([run], run.campaign)
        return [(one.before, one.now) for one in digest_of(BucketIndex(nights.corpus), nights.now).coverage_drops]

    assert drops_after([(10, 500), (100, 900)]) == drops_after([(10, 480)]) == []
    assert drops_after([(10, 100)]) == [(480, 100)]
    assert drops_after([(10, 100)], "unsupported") == [(5, 0)]


def test_markdown_makes_no_markup_of_a_title(nights):
    nights.corpus.add_mark(Mark(nights.finding.bucket, "", note="private", title="@all `x` <b>"))
    text = digest_markdown(digest_of(BucketIndex(nights.corpus)))
    assert ("`` PLANTED @all `x` <b> ``" in text, "private" in text) == (True, False)


@pytest.mark.parametrize("name", ["v1", "v2"])
def test_an_older_corpus_gains_a_history_from_its_findings(name):
    versions = {one.id: one.framework_version for one in Corpus(CORPORA / name).findings()}
    rows = json_lines(misfuse("list", "--json", "--corpus", CORPORA / name))
    assert rows
    assert all(row["first_seen"] == versions[row["findings"][0]] and row["fixed_in"] is None for row in rows)


@pytest.mark.parametrize(("since", "status", "count"), [("2025-12-31", 0, 1), ("2026-01-02", 0, 0), ("soon", 2, 0)])
def test_list_since(nights, since, status, count):
    done = misfuse("list", "--json", "--since", since, "--corpus", nights.corpus.location)
    assert (done.returncode, len(json_lines(done))) == (status, count)


def test_latest_is_recorded_as_its_version_and_says_why_it_cannot_be(monkeypatch):
    monkeypatch.setattr(releases, "_latest", {})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(InputError, match=r"cannot list the releases of jax.*name a version"):
        Settings.checked(seed=1, targets=["jax==latest"])
    monkeypatch.setattr(releases, "releases", lambda *_: ["0.9.0", "0.11.0"])
    assert Settings.checked(seed=1, targets=["jax==latest:jit,torch"]).targets == ("jax==0.11.0:jit,torch",)


def test_a_bug_comes_back_when_the_build_that_fixed_it_is_rolled_back(nights):
    nights.retest("2.0", FIXED, name="main")
    nights.retest("1.9", FAILS)
    assert nights.state[0] == "fixed"  # a release that is older says nothing of main
    nights.retest("1.9", FAILS, name="main")
    assert (nights.state[0], "returned" in nights.digest()) == ("open", True)
    nights.retest("2.0", FIXED, name="main")
    assert nights.state[0] == "fixed"
