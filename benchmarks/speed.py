"""This checkout's speed, as a ratio to that of another checkout.

Usage: python benchmarks/speed.py CHECKOUT rates [TARGET[=CPU_SECONDS]...]
       python benchmarks/speed.py CHECKOUT readme

`rates` gives the graphs for each CPU second of a real campaign that shrinks nothing, failures included.
`readme` runs the README's campaign. Run it a second time, so that the environments and their caches are warm.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import THIS_CHECKOUT, campaign, portable, table

from fuzzer.targets.emit.program import ONE_THREAD

SEED = "21"
FAMILIES = "grown,near-misses,memory,vectors,large,chains"
CPU_SECONDS = {"torch:inductor": 240, "jax:jit": 120, "tensorflow:xla": 120, "onnxruntime:all": 60}


def shared_kinds(checkout):
    """The flags for the kinds of graph that every release makes. An older checkout has no others to leave out."""
    return (
        ["--families", FAMILIES] if (checkout / "mutators" / "generate" / "family.py").exists() else portable(checkout)
    )


def run_in(checkout, *flags, **manner):
    with tempfile.TemporaryDirectory() as corpus:
        return campaign(corpus, "--seed", SEED, *flags, checkout=checkout, **manner)


def pair(other, *flags, **manner):
    return [run_in(checkout, *portable(checkout), *flags, **manner) for checkout in (other, THIS_CHECKOUT)]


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
