import pytest
from helpers import FAULTS, campaign_without_ray

from cluster.schedule import TimeShares
from cluster.settings import Settings, parse_duration
from corpus.catalog import Catalog
from corpus.store import Corpus
from fuzzer.errors import InputError
from fuzzer.targets.target import Installed


def test_a_seeded_campaign_finds_shrinks_and_names_every_planted_fault(tmp_path):
    progress = campaign_without_ray(tmp_path, "canary", seed=1, graphs=700)
    buckets = Catalog.of(Corpus(tmp_path)).buckets()
    assert progress.graphs == 700
    assert not progress.troubles
    assert sorted(bucket.best.mode for bucket in buckets) == sorted(FAULTS)
    for best in (bucket.best for bucket in buckets):
        assert FAULTS[best.mode][0] == ("name-dependent" if best.blame.under_other_names == "ok" else best.verdict)
    assert all(bucket.best.minimal and bucket.best.ops <= 2 for bucket in buckets)
    assert all(one.best.blame.switch.endswith(one.best.mode) for one in buckets if one.best.verdict != "hang")
    assert sum(bucket.hits for bucket in buckets) > 3 * sum(len(bucket.findings) for bucket in buckets)


def test_a_second_campaign_counts_known_buckets_and_shrinks_nothing(tmp_path):
    first = campaign_without_ray(tmp_path, "canary:error,crash", seed=1, graphs=150)
    second = campaign_without_ray(tmp_path, "canary:error,crash", seed=2, graphs=150)
    assert len(first.buckets()) == len(second.buckets()) == 2
    assert not second.findings
    assert Corpus(tmp_path).hits().total() >= second.verdicts["error"] + second.verdicts["crash"]


def test_no_minimize_stores_the_confirmed_stage_only(tmp_path):
    campaign_without_ray(tmp_path, "canary:error", seed=1, graphs=20, minimize=False, focus=("concat",))
    assert {finding.stage for finding in Corpus(tmp_path).findings()} == {"confirmed"}


def test_graphs_that_only_a_baseline_ran_are_counted_apart(tmp_path):
    progress = campaign_without_ray(tmp_path, "canary:plain", seed=1, graphs=40)
    assert (progress.graphs, progress.baseline_only) == (0, 40)


def test_a_campaign_that_can_judge_nothing_says_so(tmp_path):
    with pytest.raises(InputError, match="no target supports"):
        campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=40, dtypes=("bfloat16",), focus=("sin",))


def test_time_is_shared_by_weight_and_no_graph_is_given_twice():
    target = Installed("torch", mode_names=("aot_eager", "inductor"), python="", device="cpu")
    schedule, spent, indices = TimeShares(Settings(seed=0), [target]), {}, []
    for _ in range(400):
        block = schedule.take(0)
        mode = block.lanes[0].modes[0]
        seconds = 10 if mode == "inductor" else 1
        schedule.give_back(block, seconds)
        spent[mode] = spent.get(mode, 0) + seconds
        indices += block.indices
    weights = {mode.name: mode.weight for mode in target.modes}
    assert spent["inductor"] / spent["aot_eager"] == pytest.approx(weights["inductor"] / weights["aot_eager"], rel=0.05)
    assert len(set(indices)) == len(indices)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("10m", 600), ("1h30m", 5400), (" 1.5S ", 1.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
