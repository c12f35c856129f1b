import heapq
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cluster.job_queue import JobQueue
from cluster.jobs import FuzzJob, ReplayJob, ShrinkJob, TargetModes
from cluster.messages import Ready
from cluster.schedule import STOCK_EVERY, TimeShares
from cluster.settings.model import Settings
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.target import Target
from mutators.search.signal import Signal

TORCH_AND_JAX = Ready("cpu", (TargetModes(0, ("eager", "aot_eager", "inductor")), TargetModes(1, ("eager", "jit"))))


def schedule_for(*targets):
    settings = Settings(seed=0, targets=targets)
    return TimeShares(settings, settings.wanted, 0)


def shares(jobs, on_job=lambda *_: None):
    schedule, spent, taken = schedule_for("torch", "jax"), Counter(), []
    for _ in range(jobs):
        taken.append(job := schedule.take(TORCH_AND_JAX, (0, 1), 0, 1))
        [mode] = job.targets[0].modes
        schedule.give_back(job, 10 if mode == "inductor" else 1)
        spent[mode] += 10 if mode == "inductor" else 1
        on_job(schedule, job)
    return spent, taken


def test_time_is_shared_by_weight_and_every_framework_starts_from_the_same_graphs():
    spent, taken = shares(900)
    weights = {mode.name: mode.scheduling.weight for mode in Target("torch").framework.modes}
    assert spent["inductor"] / spent["aot_eager"] == pytest.approx(weights["inductor"] / weights["aot_eager"], rel=0.05)
    assert spent["jit"] == pytest.approx(spent["inductor"] + spent["aot_eager"], rel=0.05)
    ours, theirs = ([at for job in taken if job.targets[0].target == own for at in job.indices] for own in (0, 1))
    assert len(set(ours)) == len(ours)
    assert set(ours) >= set(theirs[:32])
    assert sum(job.stock for job in taken) == pytest.approx(900 / STOCK_EVERY, abs=3)


def test_every_target_is_served_at_once_and_its_main_compiler_first():
    schedule = schedule_for("torch", "jax")
    first = [schedule.take(TORCH_AND_JAX, (), 0, 2).targets for _ in range(2)]
    assert first == [(TargetModes(0, ("inductor",)),), (TargetModes(1, ("jit",)),)]


def test_a_worker_keeps_to_the_target_that_it_has_started_while_the_others_are_served():
    schedule = schedule_for("torch", "jax")
    for seconds in (20, 1):
        schedule.give_back(schedule.take(TORCH_AND_JAX, (), 0, 2), seconds)
    assert schedule.take(TORCH_AND_JAX, (0,), 0, 2).targets[0].target == 0


def test_cheap_modes_share_their_graphs():
    worker = Ready("cpu", (TargetModes(0, ("eager", "graph", "onednn")),))
    assert set(schedule_for("tensorflow").take(worker, (), 0, 1).targets[0].modes) == {"graph", "onednn"}


def test_a_mode_that_finds_bugs_gets_more_time_and_its_graphs_go_to_the_other_targets():
    def reward_jit(schedule, job):
        if job.targets[0].modes == ("jit",):
            schedule.reward_bucket(SimpleNamespace(minimal=True, target="jax", mode="jit", graph="text"))

    spent, taken = shares(900, reward_jit)
    assert spent["jit"] == pytest.approx(4 * (spent["inductor"] + spent["aot_eager"]), rel=0.1)
    assert {job.targets[0].target for job in taken if job.shared} == {0}


def reached(job, mode, count):
    return [Signal(blocks=set(map(str, range(count))))] if job.targets[0].modes == (mode,) else []


def test_what_a_first_job_reaches_pays_for_that_job_alone():
    counts = iter([100_000])

    def reward_once(schedule, job):
        if job.targets[0].modes == ("jit",):
            schedule.reward_seeds(job, reached(job, "jit", next(counts, 0)))

    assert shares(300, reward_once)[0]["jit"] == pytest.approx(shares(300)[0]["jit"], rel=0.1)


def test_a_mode_that_reaches_new_code_gets_more_time():
    plain, _ = shares(300)
    rewarded, _ = shares(300, lambda schedule, job: schedule.reward_seeds(job, reached(job, "jit", 100)))
    assert rewarded["jit"] / rewarded["inductor"] > 1.5 * plain["jit"] / plain["inductor"]


def test_a_mode_that_has_not_run_does_not_wait_behind_one_that_earns():
    def jobs_before_aot_eager(*, feedback):
        settings = Settings(seed=0, targets=("torch",), feedback=feedback)
        schedule, worker = TimeShares(settings, settings.wanted, 0), Ready("cpu", TORCH_AND_JAX.targets[:1])
        count = 0
        while (job := schedule.take(worker, (0,), 0, 1)).targets[0].modes != ("aot_eager",):
            schedule.reward_seeds(job, reached(job, "inductor", 1000) if feedback else [])
            schedule.give_back(job, 7)
            count += 1
        return count

    assert jobs_before_aot_eager(feedback=True) == jobs_before_aot_eager(feedback=False) > 1


def simulated(names, seconds, graph_seconds, workers=2):
    """Runs a campaign on a simulated clock. Gives each mode's graphs, and each target's seconds."""
    settings = Settings(seed=0, targets=names)
    schedule, graphs, spent = TimeShares(settings, settings.wanted, 0), Counter(), Counter()
    modes = [[mode for mode in target.framework.modes if "cpu" in mode.devices] for target in settings.wanted]
    offer = Ready("cpu", tuple(TargetModes(at, tuple(mode.name for mode in its)) for at, its in enumerate(modes)))
    running = [(0, number, None, 0, set()) for number in range(workers)]
    while (ended := heapq.heappop(running))[0] < seconds:
        now, number, job, took, started = ended
        if job:
            schedule.reward_seeds(job, reached(job, "inductor", 1000))
            schedule.give_back(job, took)
            [assigned] = job.targets
            graphs.update({f"{names[assigned.target]}:{mode}": len(job.indices) for mode in assigned.modes})
            spent[names[assigned.target]] += took
        job = schedule.take(offer, started, 0, workers, seconds - now)
        [assigned] = job.targets
        took = len(job.indices) * graph_seconds(
            settings.wanted[assigned.target].framework.mode_named(assigned.modes[0])
        )
        start = 0 if assigned.target in started else 10
        heapq.heappush(running, (now + start + took, number, job, took, started | {assigned.target}))
    return graphs, spent


def test_a_short_campaign_spends_its_time_on_the_main_compilers():
    graphs, _ = simulated(("torch", "tensorflow"), 120, lambda mode: 0.9 if mode.needs.cpp_compiler else 0.15)
    assert min(graphs["torch:inductor"], graphs["tensorflow:xla"]) >= 150
    assert [name for name in graphs if name.startswith("torch")] == ["torch:inductor"]


def test_a_long_campaign_gives_every_mode_of_eight_frameworks_a_turn():
    frameworks = real_frameworks()
    names = tuple(framework.name for framework in frameworks)
    graphs, spent = simulated(names, 2 * 3600, lambda mode: mode.scheduling.first_job_seconds / 32)
    for framework in frameworks:
        optimised = [mode for mode in framework.modes if mode is not framework.baseline_of(mode)]
        assert not [
            mode.name for mode in optimised if "cpu" in mode.devices and not graphs[f"{framework.name}:{mode.name}"]
        ]
    assert min(spent.values()) > 0.7 * 2 * 2 * 3600 / len(names)


def test_shrinking_takes_the_gravest_first_and_keeps_to_its_share(planted_findings):
    error, wrong = (ShrinkJob(planted_findings(mode)[0], 60) for mode in ("error", "kept_axis"))
    queue = JobQueue([error, wrong, ShrinkJob(replace(error.finding, id="another"), 60)])
    assert queue.is_within_share(workers=2)
    assert queue.take(lambda _: True) is wrong
    assert not queue.is_within_share(workers=2)
    queue.give_back(wrong, 20)
    queue.give_back(FuzzJob(range(1), ()), 19)
    assert not queue.is_within_share(workers=2)
    queue.give_back(FuzzJob(range(1), ()), 2)
    assert queue.is_within_share(workers=2)
    queue.drop_shrinks(error.finding.bucket)
    assert not queue


def test_fuzzing_stops_early_enough_for_the_findings_that_wait(planted_findings):
    queue = JobQueue([ShrinkJob(planted_findings("error")[0], 60) for _ in range(5)])
    queue.give_back(queue.take(lambda _: True), 32)
    assert queue.needs_all_time_left(80, workers=1)  # four jobs of about twenty seconds
    assert not queue.needs_all_time_left(80, workers=2)
    assert not queue.needs_all_time_left(120, workers=1)


def test_a_replay_goes_before_a_shrink_and_a_lost_job_gets_one_more_try(planted_findings):
    replay = ReplayJob(("canary", "cpu", None), ())
    queue = JobQueue([ShrinkJob(planted_findings("error")[0], 60), replay])
    for _ in range(2):
        assert queue.take(lambda _: True) is replay
        queue.give_back(replay, 1, is_lost=True)
    assert isinstance(queue.take(lambda _: True), ShrinkJob)


def test_a_shrink_job_ends_in_its_time_even_without_a_campaigns_deadline(planted_findings, canary, monkeypatch):
    monkeypatch.setattr("cluster.jobs._SECONDS_BESIDE_SHRINKING", -1)
    assert list(ShrinkJob(planted_findings("error")[0], 0).run(canary, [])) == []
