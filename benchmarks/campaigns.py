"""A campaign on each of five maintained frameworks, from nothing, and the distinct real bugs that each finds.

Usage: python benchmarks/campaigns.py FOLDER [SEED]

FOLDER gets a corpus for each framework. One that is there already is resumed for what is left of its minutes.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import campaign, table
from labels import NO_BUG, bugs, first_release_causes, labelled, print_unread

# PyTorch has two workers and the machine to itself. The others have one worker each, and run two at a time.
TORCH_MINUTES = 35
MINUTES = {"tensorflow": 20, "jax": 15, "onnxruntime": 12, "tvm": 7}
SILENT = ("wrong-value", "wrong-shape", "wrong-dtype", "wrong-gradient", "clobbered-input", "nonfinite")
XLA_MODES = ("jit", "xla", "auto_clustering")


def runs_of(folder, seed, framework, minutes, workers=1):
    """The summary of each run of its campaign."""
    path = folder / f"{framework}.json"
    runs = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    if (left := round(minutes - sum(run["seconds"] for run in runs) / 60)) > 0:
        flags = ["--resume"] if runs else ["-t", framework, "--workers", str(workers), "--seed", seed]
        runs.append(campaign(folder / framework, "--time", f"{left}m", *flags))
        path.write_text("\n".join(map(json.dumps, runs)))
    return runs


def is_silent(finding):
    """A wrong result, on finite inputs."""
    graph = finding.parsed
    leaves = [
        *(node.data for node in graph.nodes if node.data),
        *(one for call in graph.calls for one in call.values()),
    ]
    return finding.verdict in SILENT and all(np.isfinite(data.array).all() for data in leaves)


def row(name, runs, pairs, old):
    """A new cause counts once, even if two frameworks share it through XLA."""
    cpu, graphs, screened = (sum(run[key] for run in runs) for key in ("cpu", "graphs", "screened"))
    new = [(finding, cause) for finding, cause in pairs if cause not in {*old, *NO_BUG} and not finding.in_baseline]
    kinds = (lambda _: True, is_silent, lambda finding: finding.mode in XLA_MODES)
    counts = [len({cause for finding, cause in new if is_of_kind(finding)}) for is_of_kind in kinds]
    false = sum(cause == "false alarm" for _, cause in pairs)
    return [name, f"{cpu / 60:.0f}", f"{graphs:,}", f"{screened:,}", len(pairs), false, len(bugs(pairs)), *counts]


def main():
    folder, seed = Path(sys.argv[1]), (sys.argv[2:] or ["52"])[0]
    folder.mkdir(parents=True, exist_ok=True)
    runs = {"torch": runs_of(folder, seed, "torch", TORCH_MINUTES, workers=2)}
    with ThreadPoolExecutor(2) as pool:
        runs |= zip(MINUTES, pool.map(lambda one: runs_of(folder, seed, *one), MINUTES.items()), strict=True)
    found = {name: labelled(folder / name) for name in runs}
    everything = [pair for pairs in found.values() for pair in pairs]
    print_unread(everything)
    header, old = (
        ["Framework", "CPU minutes", "Graphs", "Only screened", "Buckets", "False alarms"],
        first_release_causes(),
    )
    rows = [row(name, its, found[name], old) for name, its in runs.items()]
    total = row("All", [run for its in runs.values() for run in its], everything, old)
    table([*header, "Bugs", "New, in optimised modes", "Of those silent", "In XLA"], [*rows, total])
    print("Catalogue entries that ran:", [run["entries"] for its in runs.values() for run in its if run["entries"]])


if __name__ == "__main__":
    main()
