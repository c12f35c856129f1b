"""What a whole campaign does with its time, in this checkout and in another.

Usage: python benchmarks/budget.py CHECKOUT triage [TIME [SEED]]
       python benchmarks/budget.py CHECKOUT readme [SEED]
       python benchmarks/budget.py CHECKOUT start [PAIRS]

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

from harness import THIS_CHECKOUT, campaign, table

from fuzzer.targets.emit.program import ONE_THREAD

README = ("-t", "torch", "-t", "tensorflow")
SHARED_FAMILIES = "grown,near-misses,memory,vectors,large,chains,samples,indexing"
NAMES = ("Other", "This")


def fresh_campaign(checkout, *flags):
    with tempfile.TemporaryDirectory() as corpus:
        return campaign(corpus, *flags, checkout=checkout)


def triage(other, time="4m", seed="31"):
    def run_in(checkout):
        # An older checkout has no such flag, and makes no other kinds.
        has_families = (checkout / "mutators" / "generate" / "family.py").exists()
        families = ["--families", SHARED_FAMILIES] if has_families else []
        flags = ["-t", "torch", "--workers", "1", "--no-ray", "--time", time, "--seed", seed]
        return fresh_campaign(checkout, *flags, *families)

    os.environ.update(ONE_THREAD)  # as under Ray
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(run_in, (other, THIS_CHECKOUT)))
    rates = [run["graphs"] / run["cpu"] * 3600 for run in runs]
    rows = []
    for name, run, rate in zip(NAMES, runs, rates, strict=True):
        share = run["stages"].get("confirm", 0) + run["stages"].get("shrink", 0)
        counts = [run["buckets"], run["unshrunk"], run["screened"]]
        rows.append([name, f"{share:.0%}", *counts, f"{rate:,.0f}", f"{rate / rates[0]:.2f}"])
    header = ["Confirming and shrinking", "Buckets", "Not shrunk", "Only screened", "Compiled in a CPU-hour", "Ratio"]
    table(["Checkout", *header], rows)


def readme(other, seed="21"):
    rows = []
    for name, checkout in zip(NAMES, (other, THIS_CHECKOUT), strict=True):
        run = fresh_campaign(checkout, *README, "--time", "2m", "--seed", seed)
        compilers = [sum(run["verdicts"].get(mode, {}).values()) for mode in ("torch:inductor", "tensorflow:xla")]
        rows.append([name, run["graphs"], *compilers, run["buckets"], run["unshrunk"], f"{run['wait']:.1f}"])
    header = ["Graphs", "In `inductor`", "In `xla`", "Buckets", "Not shrunk", "Seconds to the first verdict"]
    table(["Checkout", *header], rows)


def start(other, pairs="2"):
    waits = [[], []]
    for _ in range(int(pairs)):
        for its_waits, checkout in zip(waits, (other, THIS_CHECKOUT), strict=True):
            its_waits.append(fresh_campaign(checkout, *README, "--time", "1s", "--no-minimize")["wait"])
    theirs, ours = map(median, waits)
    table(
        ["Seconds to the first verdict: other", "this", "Ratio"],
        [[f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}"]],
    )


if __name__ == "__main__":
    {"triage": triage, "readme": readme, "start": start}[sys.argv[2]](Path(sys.argv[1]).absolute(), *sys.argv[3:])
