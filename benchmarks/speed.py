"""This checkout's speed, as a ratio to that of another checkout. Each pair of campaigns runs one after the other.

Usage: python benchmarks/speed.py CHECKOUT rates [TARGET...]
       python benchmarks/speed.py CHECKOUT readme

`rates` gives the graphs for each CPU second of a real campaign that shrinks nothing, failures included.
`readme` runs the README's campaign. Run it a second time, so that the environments and their caches are warm.
"""

import sys
import tempfile
from pathlib import Path

from harness import THIS_CHECKOUT, campaign, portable, table

SEED = "21"
FAMILIES = "grown,near-misses,memory,vectors,large,chains"
CPU_SECONDS = {"torch:inductor": 240, "jax:jit": 120, "tensorflow:xla": 120}


def pair(other, *flags, **manner):
    summaries = []
    for checkout in (other, THIS_CHECKOUT):
        with tempfile.TemporaryDirectory() as corpus:
            summaries.append(campaign(corpus, "--seed", SEED, *portable(checkout), *flags, checkout=checkout, **manner))
    return summaries


def rate_row(other, target):
    flags = ["-t", target, "--workers", "1", "--time", "1h", "--no-minimize"]
    runs = pair(other, *flags, cpu_limit=CPU_SECONDS.get(target, 60))
    theirs, ours = (run["graphs"] / run["cpu"] for run in runs)
    sizes = ", ".join(f"{run['ops'] / run['graphs']:.1f}" for run in runs)
    stages = sorted(runs[1]["stages"].items(), key=lambda stage: -stage[1])
    shares = ", ".join(f"{stage} {share:.0%}" for stage, share in stages if share >= 0.02)
    return [f"`{target}`", sizes, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.1f}", shares]


def rates(other, *targets):
    header = ["Target", "Ops a graph", "Graphs a CPU second: other", "this", "Ratio", "This one's stages"]
    table(header, [rate_row(other, target) for target in targets or CPU_SECONDS])


def readme(other):
    rows = []
    for name, run in zip(
        ("Other", "This"), pair(other, "-t", "torch", "-t", "tensorflow", "--time", "2m"), strict=True
    ):
        compilers = [sum(run["verdicts"].get(mode, {}).values()) for mode in ("torch:inductor", "tensorflow:xla")]
        rows.append([name, run["graphs"], *compilers, f"{run['wait']:.0f}"])
    table(["Checkout", "Graphs", "In `inductor`", "In `xla`", "Seconds to the first verdict"], rows)


if __name__ == "__main__":
    {"rates": rates, "readme": readme}[sys.argv[2]](Path(sys.argv[1]).absolute(), *sys.argv[3:])
