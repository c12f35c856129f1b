"""A campaign's summary, `status`, `coverage` and the report say the same."""

from dataclasses import replace

import pytest

from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from tests.support.helpers import CORPORA, campaign_without_ray, json_lines, misfuse

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
GRAPHS = ("graphs", "screened", "baseline_only")


def test_the_commands_agree_on_a_campaign_that_only_meets_an_old_bucket(tmp_path):
    flags = ["-t", "canary:clean,error", "--focus", "concat", "--dtypes", "int8", "--graphs", 6, "--seed", 1]
    first, summary = (json_lines(misfuse("run", *flags, "--json", cwd=tmp_path))[-1] for _ in range(2))
    statuses = json_lines(misfuse("status", "--json", cwd=tmp_path))
    [coverage] = json_lines(misfuse("coverage", "--campaign", "last", "--json", cwd=tmp_path))
    assert (summary["graphs"], summary["new_buckets"], summary["buckets"] > 0) == (6, 0, True)
    assert [row["buckets"] for row in statuses] == [first["buckets"], summary["buckets"]]
    for row in (statuses[-1], coverage):
        assert [row[name] for name in GRAPHS] == [summary[name] for name in GRAPHS]
    assert {f"canary:{mode}": counts for mode, counts in coverage["verdicts"].items()} == summary["verdicts"]
    assert coverage["checked"] == summary["checked"]["canary"]
    assert coverage["buckets"] == {
        "error": sorted(row["id"] for row in json_lines(misfuse("list", "--json", cwd=tmp_path)))
    }
    assert "hang" in coverage["unchecked_modes"] and "tanh" in coverage["unchecked_ops"]
    misfuse("report", "-o", "report.html", cwd=tmp_path)
    text = misfuse("coverage", cwd=tmp_path).stdout
    assert (tmp_path / "report.html").read_text().count("2 campaigns: 12 graphs tested") == 2
    assert "in 2 campaigns: 12 graphs tested" in text and "Frameworks that no campaign has tested: " in text


def test_a_mode_in_which_a_buckets_graph_fails_never_ran_clean(planted_findings, tmp_path):
    def coverage():
        return Counts(BucketIndex(corpus)).coverages[0]

    campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=3)
    corpus, (confirmed, shrunk) = Corpus(tmp_path), planted_findings("error")
    corpus.add(replace(shrunk, id="f1", failing_modes="error clean", framework_version="0.0"))
    assert coverage().state_of("clean") == "ran clean"  # that finding is another version's
    # This one was met in a mode that its shrunk graph was not tried in.
    corpus.add(replace(confirmed, mode="hang", failing_modes="hang"))
    corpus.add(replace(shrunk, failing_modes="error clean"))
    assert coverage().state_of("clean") == "failed"
    assert coverage().buckets == {mode: [shrunk.bucket] for mode in ("hang", "error", "clean")}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_earlier_formats_graphs_are_all_counted(version):
    corpus = Corpus(CORPORA / version)
    [campaign] = Counts(BucketIndex(corpus)).campaigns
    assert campaign.graphs.judged + campaign.graphs.screened == corpus.checkpoints()[0].graphs > 0
