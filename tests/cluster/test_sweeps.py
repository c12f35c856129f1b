"""The coordinator's side of the planned sweeps."""

from collections import defaultdict
from types import SimpleNamespace

from cluster.account import Account
from cluster.jobs import FuzzJob, TargetModes
from cluster.sweeps import Sweeps
from fuzzer.targets.target import parse_target
from mutators.sweep.plan import Outline

OUTLINE = Outline("lowerings", "abc", steps=40, share=0.5)


def started(earlier=(), outline=OUTLINE, version="1.0"):
    accounts = defaultdict(Account, torch=Account(version))
    sweeps = Sweeps([parse_target("torch")], earlier, accounts)
    sweeps.learn({("torch", "inductor"): outline, ("torch", "inductor_avx2"): outline})
    return sweeps, accounts["torch"]


def job_of(sweeps, mode="inductor"):
    return sweeps.with_steps(FuzzJob(range(32), (TargetModes(0, (mode,)),)))


def test_modes_with_one_plan_share_its_steps_until_it_ends():
    sweeps, _ = started()
    steps = [job_of(sweeps, mode).guidance.steps for mode in ("inductor", "export", "inductor_avx2", *["inductor"] * 2)]
    assert steps == [range(16), range(0), range(16, 32), range(32, 40), range(0)]


def test_a_later_campaign_starts_at_the_first_step_that_did_not_finish():
    sweeps, account = started()
    first, _cut_short, third = (job_of(sweeps) for _ in range(3))
    sweeps.finish(first)
    sweeps.finish(third)
    earlier = [SimpleNamespace(target="torch", version="1.0", sweeps=account.sweep_rows())]
    assert job_of(started(earlier)[0]).guidance.steps == range(16, 32)
    assert job_of(started(earlier, version="1.1")[0]).guidance.steps == range(16)
    assert job_of(started(earlier, Outline("lowerings", "def", 40, 0.5))[0]).guidance.steps == range(16)
