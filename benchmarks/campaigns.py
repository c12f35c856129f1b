"""A default campaign on PyTorch, JAX and TensorFlow, from nothing, and the distinct real bugs that each finds.

Usage: python benchmarks/campaigns.py FOLDER [SEED [TORCH_MINUTES [OTHER_MINUTES]]]

FOLDER gets a corpus for each framework. A campaign that is there already is only counted again.
PyTorch has two workers and the machine to itself. The other two then run side by side, with one worker each.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import stored_campaign, table
from labels import NO_BUG, bugs, labelled, print_unread


def row(name, run, pairs):
    false_alarms = sum(cause == "false alarm" for _, cause in pairs)
    real, causes = sum(cause not in NO_BUG for _, cause in pairs), bugs(pairs)
    new = {cause for _, cause in causes} - set(run["known_bugs"].values())
    triage = run["stages"].get("confirm", 0) + run["stages"].get("shrink", 0)
    sizes = [f"{run['cpu'] / 60:.0f}", f"{run['graphs']:,}", f"{run['screened']:,}", len(pairs)]
    return [name, *sizes, false_alarms, len(causes), len(new), f"{real / max(len(causes), 1):.2f}", f"{triage:.0%}"]


def main(folder, seed="1402", torch_minutes="10", other_minutes="4"):
    def run(framework, minutes=other_minutes, workers="1"):
        flags = ["-t", framework, "--workers", workers, "--seed", seed, "--time", f"{minutes}m"]
        return framework, stored_campaign(Path(folder) / framework, *flags)

    runs = dict([run("torch", torch_minutes, workers="2")])
    with ThreadPoolExecutor(2) as pool:
        runs.update(pool.map(run, ("jax", "tensorflow")))
    found = {name: labelled(Path(folder) / name) for name in runs}
    print_unread(pair for pairs in found.values() for pair in pairs)
    header = ["Framework", "CPU minutes", "Graphs", "Only screened", "Buckets", "False alarms", "Bugs"]
    header += ["Not recognised as known", "Buckets a bug", "Confirming and shrinking"]
    table(header, [row(name, run, found[name]) for name, run in runs.items()])


if __name__ == "__main__":
    main(*sys.argv[1:])
