"""This checkout's speed, as a ratio to that of another checkout.

Usage: python benchmarks/speed.py CHECKOUT rates [TARGET[=CPU_SECONDS]...]
       python benchmarks/speed.py CHECKOUT triage [TIME [SEED]]
       python benchmarks/speed.py CHECKOUT readme [SEED]
       python benchmarks/speed.py CHECKOUT start [PAIRS]

`rates` gives the graphs for each CPU second of a real campaign that shrinks nothing, failures included.
`triage` runs a fresh PyTorch campaign in each checkout, side by side with one worker each, on the kinds of graph that
both can make. It gives the share of confirming and shrinking, and the graphs that were compiled in a CPU-hour.
`readme` runs the README's campaign in each, one after the other, since it takes every core.
`start` runs only the start of that campaign, in turns, and gives the median wait for the first verdict.
All of them need a quiet machine, and environments whose caches are warm.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import THIS_CHECKOUT, campaign, portable, table

from fuzzer.targets.emit.program import ONE_THREAD

SEED = "21"
NAMES = ("Other", "This")
README = ("-t", "torch", "-t", "tensorflow")
FAMILIES = "grown,near-misses,memory,vectors,large,chains"
CPU_SECONDS = {"torch:inductor": 240, "jax:jit": 120, "tensorflow:xla": 120, "onnxruntime:all": 60}


def has_families(checkout):
    return (checkout / "mutators" / "generate" / "family.py").exists()


def shared_kinds(checkout):
    """The flags for the kinds of graph that every release makes. An older checkout has no others to leave out."""
    return ["--families", FAMILIES] if has_families(checkout) else portable(checkout)


def run_in(checkout, *flags, **manner):
    with tempfile.TemporaryDirectory() as corpus:
        return campaign(corpus, "--seed", SEED, *flags, checkout=checkout, **manner)


def rate_row(other, target):
    """The two campaigns run side by side, since a shared machine's speed changes from one minute to the next."""
    target, _, seconds = target.partition("=")
    flags = ["-t", target, "--workers", "1", "--time", "1h", "--no-minimize", "--no-ray"]
    limit = float(seconds or CPU_SECONDS.get(target, 60))
    with ThreadPoolExecutor(2) as pool:
        runs = list(
            pool.map(lambda one: run_in(one, *flags, *shared_kinds(one), cpu_limit=limit), (other, THIS_CHECKOUT))
        )
    theirs, ours = (run["graphs"] / run["cpu"] for run in runs)
    sizes = ", ".join(f"{run['ops'] / run['graphs']:.1f}" for run in runs)
    in_framework = ", ".join(f"{run['framework_cpu'] / run['cpu']:.0%}" for run in runs)
    stages = sorted(runs[1]["stages"].items(), key=lambda stage: -stage[1])
    shares = ", ".join(f"{stage} {share:.0%}" for stage, share in stages if share >= 0.02)
    return [f"`{target}`", sizes, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}", in_framework, shares]


def rates(other, *targets):
    header = [
        "Target",
        "Ops a graph",
        "Graphs a CPU second: other",
        "this",
        "Ratio",
        "In the framework",
        "This one's stages",
    ]
    os.environ.update(ONE_THREAD)  # as under Ray. Without Ray, an older worker lets BLAS spin on every core.
    table(header, [rate_row(other, target) for target in targets or CPU_SECONDS])


def triage(other, time="4m", seed="31"):
    flags = ["-t", "torch", "--workers", "1", "--no-ray", "--time", time, "--seed", seed]

    def campaign_in(checkout):
        # An older checkout has no such flag, and makes no other kinds.
        families = ["--families", f"{FAMILIES},samples,indexing"] if has_families(checkout) else []
        return run_in(checkout, *flags, *families)

    os.environ.update(ONE_THREAD)
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(campaign_in, (other, THIS_CHECKOUT)))
    per_hour = [run["graphs"] / run["cpu"] * 3600 for run in runs]
    rows = []
    for name, run, rate in zip(NAMES, runs, per_hour, strict=True):
        share = run["stages"].get("confirm", 0) + run["stages"].get("shrink", 0)
        counts = [run["buckets"], run["unshrunk"], run["screened"]]
        rows.append([name, f"{share:.0%}", *counts, f"{rate:,.0f}", f"{rate / per_hour[0]:.2f}"])
    header = ["Confirming and shrinking", "Buckets", "Not shrunk", "Only screened", "Compiled in a CPU-hour", "Ratio"]
    table(["Checkout", *header], rows)


def readme(other, seed="21"):
    rows = []
    for name, checkout in zip(NAMES, (other, THIS_CHECKOUT), strict=True):
        run = run_in(checkout, *README, "--time", "2m", "--seed", seed)
        compilers = [sum(run["verdicts"].get(mode, {}).values()) for mode in ("torch:inductor", "tensorflow:xla")]
        rows.append([name, run["graphs"], *compilers, run["buckets"], run["unshrunk"], f"{run['wait']:.1f}"])
    header = ["Graphs", "In `inductor`", "In `xla`", "Buckets", "Not shrunk", "Seconds to the first verdict"]
    table(["Checkout", *header], rows)


def start(other, pairs="2"):
    waits = [[], []]
    for _ in range(int(pairs)):
        for its_waits, checkout in zip(waits, (other, THIS_CHECKOUT), strict=True):
            its_waits.append(run_in(checkout, *README, "--time", "1s", "--no-minimize")["wait"])
    theirs, ours = map(median, waits)
    table(
        ["Seconds to the first verdict: other", "this", "Ratio"],
        [[f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"]],
    )


if __name__ == "__main__":
    commands = {"rates": rates, "triage": triage, "readme": readme, "start": start}
    commands[sys.argv[2]](Path(sys.argv[1]).absolute(), *sys.argv[3:])
